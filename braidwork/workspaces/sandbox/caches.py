"""The package caches that stay writable in the sandbox, and the settings that their tools need."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

BY_PROGRAM = {
    "python3": ["{cache}/pip"],
    "uv": ["{cache}/uv"],
    "poetry": ["{cache}/pypoetry"],
    "pdm": ["{cache}/pdm", "{state}/pdm"],
    "pre-commit": ["{cache}/pre-commit"],
    "node": [
        *("{home}/.npm", "{cache}/node", "{cache}/node-gyp", "{cache}/yarn", "{home}/.yarn/berry"),
        # pnpm puts the version of itself that a project pins in `.tools`.
        *("{cache}/pnpm", "{pnpm}/store", "{pnpm}/.tools", "{state}/pnpm"),
    ],
    "bun": ["{home}/.bun/install/cache"],
    "deno": ["{cache}/deno"],
    "cargo": ["{cargo}/registry", "{cargo}/git"],
    "go": ["{cache}/go-build", "{go}/pkg"],
    "java": ["{home}/.m2/repository", "{home}/.m2/wrapper", "{home}/.gradle"],
    "composer": ["{cache}/composer"],
    "dotnet": ["{home}/.nuget/packages"],
}
"""A sandboxed command cannot create these folders, so we do if the program is installed."""
VARIABLES = (
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "npm_config_store_dir",
    "pnpm_config_store_dir",
    "COREPACK_HOME",
    "YARN_CACHE_FOLDER",
    "GOCACHE",
    "GOMODCACHE",
    "GRADLE_USER_HOME",
)


def caches(env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the writable caches. The cache folder also holds slots, so only its entries count."""
    folders = _base_folders(env)
    for program, patterns in BY_PROGRAM.items():
        if shutil.which(program, path=env.get("PATH")):
            yield from (Path(pattern.format_map(folders)) for pattern in patterns)
    yield from (Path(env[name]) for name in VARIABLES if env.get(name, "").startswith("/"))
    with suppress(OSError):
        yield from (entry for entry in folders["cache"].iterdir() if entry.is_dir())


def cache_settings(env: Mapping[str, str], root: Path, command: str) -> dict[str, str]:
    """Make tools copy packages. With hard links, an edit in a slot would reach the user's copy."""
    settings = {"UV_LINK_MODE": "copy"}
    # If pnpm cannot link to its store, it creates a second store inside the worktree.
    store = _base_folders(env)["pnpm"] / "store"
    pnpm = {"store_dir": str(store), "package_import_method": "clone-or-copy"}
    settings |= {f"pnpm_config_{name}": value for name, value in pnpm.items()}
    # Before version 11, pnpm reads only npm's variables, but npm warns about unknown ones.
    uses_pnpm = "pnpm" in command or (root / "pnpm-lock.yaml").exists()
    uses_npm = re.search(r"\bnp[mx]\b", command) or (root / "package-lock.json").exists()
    if uses_pnpm or not uses_npm:
        settings |= {f"npm_config_{name}": value for name, value in pnpm.items()}
    return settings


def _base_folders(env: Mapping[str, str]) -> dict[str, Path]:
    def from_env(variable: str, default: Path) -> Path:
        first = env.get(variable, "").partition(":")[0]
        return Path(first) if first.startswith("/") else default

    home = Path.home()
    return {
        "home": home,
        "cache": from_env("XDG_CACHE_HOME", home / ".cache"),
        "state": from_env("XDG_STATE_HOME", home / ".local/state"),
        "cargo": from_env("CARGO_HOME", home / ".cargo"),
        "go": from_env("GOPATH", home / "go"),
        "pnpm": from_env("PNPM_HOME", from_env("XDG_DATA_HOME", home / ".local/share") / "pnpm"),
    }
