"""Parses YAML without guessing types, and with a limit on what its aliases expand to."""

from collections import Counter
from typing import Any

import yaml

try:
    from yaml import CSafeLoader as SafeLoader  # only the C loader is fast on huge keys
except ImportError:
    from yaml import SafeLoader  # type: ignore[assignment]

MAX_DEPTH = 50
MAX_REPEATED = Counter(values=300_000, characters=64 * 2**20)
"""The most that aliases may add to a document."""


class TooLarge(ValueError):
    pass


class _Loader(SafeLoader):
    """Guesses no types: `command: true` and `id: no` are text until a field says otherwise."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, form) for tag, form in rules if tag.endswith((":null", ":merge"))]
        for first, rules in SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise ValueError(f"the key {repeated[0]!r} is given twice")
        return super().construct_mapping(node, deep)


def parse_yaml(text: str) -> Any:
    """Parse YAML. Raises TooLarge if it would exhaust memory, and ValueError if it is invalid."""
    try:
        _ensure_bounded(text)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<unicode string>", ', "at ")) from None
    except (LookupError, AttributeError, TypeError):  # how PyYAML fails on `!!bool maybe`
        raise ValueError("a value does not fit its !!tag") from None


def _ensure_bounded(text: str) -> None:
    """Add up the sizes from the parser's events, before anything is built."""
    anchors: dict[str | None, Counter[str]] = {}
    unfinished: list[tuple[str | None, Counter[str]]] = [(None, Counter())]
    repeated: Counter[str] = Counter()
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, Counter(values=1)))
            anchors[event.anchor] = MAX_REPEATED + MAX_REPEATED  # a self-reference is infinite
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size = unfinished.pop()
            anchors[anchor] = size
            unfinished[-1][1].update(size)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = size = Counter(values=1, characters=len(event.value))
            unfinished[-1][1].update(size)
        elif isinstance(event, yaml.AliasEvent):
            unfinished[-1][1].update(size := anchors.get(event.anchor, Counter()))
            repeated.update(size)
            for unit in repeated - MAX_REPEATED:
                raise TooLarge(f"its aliases expand to over {MAX_REPEATED[unit]:,} {unit}")
        if len(unfinished) > MAX_DEPTH:
            raise TooLarge(f"it is nested over {MAX_DEPTH} levels deep")
