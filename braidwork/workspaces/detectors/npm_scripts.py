"""Follows the scripts of a package.json as they call each other, and takes watch mode out."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

ARGUMENTS = r"""(?:"[^"]*"|'[^']*'|\d?>&\d|[^&|;()"'])*?(?= *(?:[&|;)]|$))"""
"""The rest of one command of a shell line."""
CALL = re.compile(
    r"(?:^|(?<=[&|;(]))(?P<space> *)(?:cross-env )?(?P<variables>(?:\w+=[^\s&|;]* +)*)"
    r"(?:npm|pnpm|yarn|bun|node(?= --run))(?: (?:run|run-script|--run|-s|--silent))* "
    rf"(?P<name>[\w:.@/-]+)(?: -s| --silent)?(?: --(?= ))?(?P<arguments>{ARGUMENTS})"
)
STARTS_SCRIPTS = re.compile(
    r"\b(?:npm|pnpm|yarn|bun|node --run|run-[sp]|npm-run-all2?|concurrently)\b[^&|;]*"
)
WITHOUT_WATCHING = (
    (r" --watch(All)?([= ]true)?(?=[ &|;)]|$)(?! false)", ""),
    (r"\b((?:mocha|vitest|ava|tap|tsc)\b[^&|;]*?) -w(?=[ &|;)]|$)", r"\1"),
    (r"\bvitest (watch|dev)\b", "vitest run"),
    (r"\bng (test|t)\b(?![^&|;]*-watch)", "ng test --watch=false"),
    (r" --(no-single-run|single-run[= ]false)\b", ""),
    (rf"\b(karma start\b(?![^&|;]*single-run){ARGUMENTS})", r"\1 --single-run"),
)
"""Rewrites a command that watches even if CI is set."""
ONLY_WATCHES = re.compile(
    r"\b(nodemon|onchange|chokidar|watchexec|npm-watch|tsc-watch|tsx watch)\b"
)


@dataclass(frozen=True)
class Scripts:
    texts: Mapping[str, str]

    def reached_from(self, name: str) -> str:
        """Return the text of this script and of all that it may start."""
        reached = [name]
        for one in reached:
            wanted = [f"pre{one}", f"post{one}", *self._named_in(self.texts.get(one, ""))]
            reached += [s for s in dict.fromkeys(wanted) if s in self.texts and s not in reached]
        return " ; ".join(self.texts.get(one, "") for one in reached)

    def watches(self, name: str) -> bool:
        text = self.reached_from(name)
        return bool(ONLY_WATCHES.search(text)) or _once(text) != text

    def without_watching(self, name: str) -> str | None:
        """Return a command line that does the script's work once, or None if we know of none."""
        line = self._written_out(name, "", frozenset())
        if ONLY_WATCHES.search(line) or any(map(self.watches, self._named_in(line))):
            return None
        return _once(line)

    def _written_out(self, name: str, arguments: str, callers: frozenset[str]) -> str:
        """Return what npm runs for a script, with each watching script that it calls inlined."""

        def replace(call: re.Match[str]) -> str:
            called = call["name"]
            if called in callers | {name} or called not in self.texts or not self.watches(called):
                return call[0]
            export = call["variables"] and f"export {call['variables']}&& "
            text = self._written_out(called, call["arguments"], callers | {name})
            return f"{call['space']}({export}{text})"

        own = self.texts[name] + arguments
        steps = [s for s in (self.texts.get(f"pre{name}"), own, self.texts.get(f"post{name}")) if s]
        steps = [CALL.sub(replace, step) for step in steps]
        return steps[0] if len(steps) == 1 else " && ".join(f"({step})" for step in steps)

    def _named_in(self, text: str) -> Iterator[str]:
        """Find the scripts that a line may start, also through a glob such as `run-s test:*`."""
        for command in STARTS_SCRIPTS.findall(text):
            for word in re.findall(r"[\w:.@/*-]+", command):
                glob = re.sub(r"^(npm|pnpm|yarn|bun):", "", word)
                yield from (name for name in self.texts if fnmatchcase(name, glob))


def _once(line: str) -> str:
    for pattern, replacement in WITHOUT_WATCHING:
        line = re.sub(pattern, replacement, line)
    return line
