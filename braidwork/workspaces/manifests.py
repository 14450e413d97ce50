"""The names of the files that say how a project is built, and what it depends on."""

import fnmatch
import re
from collections.abc import Callable, Iterable

MANIFESTS = (
    *("package.json", "pnpm-workspace.yaml", "composer.json", "Cargo.toml", "go.mod", "go.work"),
    *("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "manage.py", "Pipfile"),
    *("*requirements*.txt", "requirements/*.txt", "constraints*.txt"),
    *("pom.xml", "*.gradle", "*.gradle.kts", "Gemfile", "Rakefile", "CMakeLists.txt", "Makefile"),
)
LOCK_FILES = ("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "go.sum")


def matcher(globs: Iterable[str]) -> Callable[[str], object]:
    """Return a test of whether a path matches one of these globs, in any folder."""
    return re.compile(f"(?:.*/)?(?:{'|'.join(map(fnmatch.translate, globs))})").match
