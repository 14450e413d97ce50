"""The package caches that stay writable, and what their tools must be told."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

BY_PROGRAM = {
    "python3": ["{cache}/pip"],
    "uv": ["{cache}/uv"],
    "poetry": ["{cache}/pypoetry"],
    "pdm": ["{cache}/pdm"],
    "pre-commit": ["{cache}/pre-commit"],
    "node": ["{home}/.npm", "{cache}/node", "{cache}/node-gyp", "{cache}/pnpm", "{pnpm}"],
    "yarn": ["{cache}/yarn", "{home}/.yarn/berry"],
    "bun": ["{home}/.bun/install/cache"],
    "deno": ["{cache}/deno"],
    "cargo": ["{cargo}/registry", "{cargo}/git"],
    "go": ["{cache}/go-build", "{go}/pkg"],
    "java": ["{home}/.m2/repository", "{home}/.m2/wrapper", "{home}/.gradle"],
    "composer": ["{cache}/composer"],
    "dotnet": ["{home}/.nuget/packages"],
}
"""A command could not make these, so they are made for it where their program is installed."""
VARIABLES = (
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "npm_config_store_dir",
    "pnpm_config_store_dir",
    "YARN_CACHE_FOLDER",
    "GOCACHE",
    "GOMODCACHE",
    "GRADLE_USER_HOME",
)


def caches(env: Mapping[str, str]) -> Iterator[Path]:
    """The cache folder holds the slots as well, so it is opened entry by entry, never whole."""
    places = _places(env)
    for program, patterns in BY_PROGRAM.items():
        if shutil.which(program, path=env.get("PATH")):
            yield from (Path(pattern.format_map(places)) for pattern in patterns)
    yield from (Path(env[name]) for name in VARIABLES if env.get(name, "").startswith("/"))
    with suppress(OSError):
        yield from (entry for entry in places["cache"].iterdir() if entry.is_dir())


def cache_settings(env: Mapping[str, str], root: Path, command: str) -> dict[str, str]:
    """With hard links, an edit to a package in a slot would change the user's copy too."""
    settings = {"UV_LINK_MODE": "copy"}
    # Unable to link to its store, pnpm would start another, inside the worktree.
    pnpm = {"store_dir": str(_places(env)["pnpm"]), "package_import_method": "clone-or-copy"}
    settings |= {f"pnpm_config_{name}": value for name, value in pnpm.items()}
    # Before version 11 it reads only npm's variables, and npm warns of those it does not know.
    uses_pnpm = "pnpm" in command or (root / "pnpm-lock.yaml").exists()
    uses_npm = re.search(r"\bnp[mx]\b", command) or (root / "package-lock.json").exists()
    if uses_pnpm or not uses_npm:
        settings |= {f"npm_config_{name}": value for name, value in pnpm.items()}
    return settings


def _places(env: Mapping[str, str]) -> dict[str, Path]:
    def place(variable: str, otherwise: Path) -> Path:
        first = env.get(variable, "").partition(":")[0]
        return Path(first) if first.startswith("/") else otherwise

    home = Path.home()
    return {
        "home": home,
        "cache": place("XDG_CACHE_HOME", home / ".cache"),
        "cargo": place("CARGO_HOME", home / ".cargo"),
        "go": place("GOPATH", home / "go"),
        "pnpm": place("PNPM_HOME", place("XDG_DATA_HOME", home / ".local/share") / "pnpm")
        / "store",
    }
