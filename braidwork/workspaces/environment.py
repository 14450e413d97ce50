"""The environment of child processes, and the location of braidwork's cache."""

from pathlib import Path

import platformdirs

from braidwork.core.providers import environment_without_keys

# Inherited from a hook or an alias, these would point a worker's git at the user's checkout.
GIT_LOCATION = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
NON_INTERACTIVE = {
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_EDITOR": "true",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
}


def child_environment() -> dict[str, str]:
    """Return the user's environment without model keys, git locations, editors or prompts."""
    return {
        name: value
        for name, value in environment_without_keys().items()
        if name not in GIT_LOCATION and name != "BRAIDWORK_TASK"
    } | NON_INTERACTIVE


def slots_folder() -> Path:
    """Return the cache folder that holds the slot pools of all repositories."""
    return platformdirs.user_cache_path("braidwork").resolve()
