"""What holds for random edits in each language, judged by parsers that the merge does not use."""

import ast
import json
import pkgutil
import random
import re
import tomllib
from itertools import count
from pathlib import PurePosixPath
from typing import NamedTuple

import pytest
import tree_sitter
import yaml
from markdown_it import MarkdownIt

from braidwork.workspaces.syntax.languages import LANGUAGES
from tests.support.merge_cases import merged_or_none


class Place(NamedTuple):
    """A list in a file. Each member has a name `k` and a value `v` of its own."""

    before: str
    member: str
    after: str = ""
    between: str = ""


SCRIPT = [
    Place("import {\n", "  k{k} as v{v},\n", "} from 'm';\n"),
    Place("", "function k{k}() {{\n  return v{v};\n}}\n"),
    Place("const o = { ", "k{k}: 'v{v}'", " };\n", ", "),
    Place("function f() {\n", "  const k{k} = g('v{v}');\n", "}\n"),
]
FILES = {
    "a.py": [
        Place("", "import k{k} as v{v}\n"),
        Place("class A:\n", "    def k{k}(self):\n        return v{v}\n\n"),
        Place("def f(*, ", "k{k}=v{v}", "):\n", ", "),
        Place("", "    k{k} = g('v{v}')  # c\n"),
        Place("x = [\n", "    (k{k}, v{v}),\n", "]\n"),
    ],
    "a.js": SCRIPT,
    "a.ts": [*SCRIPT, Place("interface I {\n", "  k{k}: v{v};\n", "}\n")],
    "a.tsx": [*SCRIPT, Place("const e = <A", ' k{k}="v{v}"', " />;\n")],
    "a.go": [
        Place("package p\n\nimport (\n", '\tk{k} "v{v}"\n', ")\n"),
        Place("type T struct {\n", "\tk{k} v{v} // c\n", "}\n"),
        Place("", "\n// c\nfunc k{k}() int {{\n\treturn v{v}\n}}\n"),
        Place("var t = T{\n", "\tk{k}: v{v},\n", "}\n"),
    ],
    "a.rs": [
        Place("use m::{", "k{k} as v{v}", "};\n", ", "),
        Place("struct S {\n", "    /// c\n    k{k}: v{v},\n", "}\n"),
        Place("impl S {\n", "    #[inline]\n    fn k{k}() {{ v{v}(); }}\n", "}\n"),
        Place("enum E {\n", "    k{k}(v{v}),\n", "}\n"),
    ],
    "go.mod": [
        Place("module m\n\nrequire (\n", "\tk{k} v{v}\n", ")\n"),
        Place("", "\nreplace k{k} => ./v{v}\n"),
    ],
    "requirements.txt": [Place("# c\n", "k{k}==v{v}  # c\n")],
    "a.json": [
        Place('{"o": {\n', '  "k{k}": "v{v}"', "\n},\n", ",\n"),
        Place('"a": [', '{{"k{k}": "v{v}"}}', "]}\n", ", "),
    ],
    "a.toml": [
        Place("", 'k{k} = "v{v}" # c\n'),
        Place("[t]\ndependencies = [\n", '  "k{k}==v{v}",\n', "]\n"),
        Place("", '\n# c\n[k{k}]\nx = "v{v}"\n'),
    ],
    "a.yml": [
        Place("o:\n", "  k{k}: v{v} # c\n"),
        Place("a:\n", "  - k{k}: v{v}\n    x: 1\n"),
        Place("", "# c\nk{k}:\n  x: v{v}\n"),
    ],
    "a.md": [
        Place("# T\n\n", "- `k{k}`: v{v}\n"),
        Place("\n| a | b |\n|---|---|\n", "| k{k} | v{v} |\n"),
        Place("", "\n## k{k}\n\nv{v}\n"),
    ],
    "a.rst": [
        Place("T\n===\n\n", "- ``k{k}``: v{v}\n"),
        Place("\n===== =====\na     b\n===== =====\n", "k{k}  v{v}\n", "===== =====\n"),
        Place("", "\nk{k}\n----\n\nv{v}\n"),
    ],
}
PARSERS = {".py": ast.parse, ".json": json.loads, ".toml": tomllib.loads, ".yml": yaml.safe_load}


def render(places, members):
    return "".join(
        place.before
        + place.between.join(place.member.format(k=k, v=v) for k, v in own)
        + place.after
        for place, own in zip(places, members, strict=True)
    ).encode()


def edit(members, rng, numbers):
    members = [list(own) for own in members]
    for _ in range(rng.randint(1, 3)):
        own = rng.choice(members)
        at, action = rng.randrange(len(own)), rng.random()
        if action < 0.5:
            own.insert(rng.choice([at, len(own)]), (next(numbers), next(numbers)))
        elif action < 0.75:
            own[at] = own[at][0], next(numbers)
        elif action < 0.9 and len(own) > 1:
            del own[at]
        else:
            own.insert(0, own.pop(at))
    return members


def check_syntax(path, text):
    suffix = PurePosixPath(path).suffix
    if suffix in PARSERS:
        PARSERS[suffix](text.decode())
    elif suffix in LANGUAGES:
        grammar = tree_sitter.Language(pkgutil.resolve_name(LANGUAGES[suffix].grammar)())
        assert not tree_sitter.Parser(grammar).parse(text).root_node.has_error
    elif suffix == ".md":
        html = MarkdownIt().enable("table").render(text.decode())
        assert html.count("<td>k") == text.count(b"| k") and html.count("<li>") == text.count(
            b"- `"
        )


def members_of(text):
    return sorted((int(k), int(v)) for k, v in re.findall(rb"(?s)k(\d+).*?v(\d+)", text))


def layout_of(text):
    """The lines that there are, whatever their names and values."""
    return set(re.sub(rb"\d+|,?[ ]*[kv]\d+", b"", text).splitlines())


@pytest.mark.parametrize("path", FILES)
def test_the_result_parses_has_every_edit_and_is_the_same_either_way(path):
    rng, places, merges = random.Random(path), FILES[path], 0
    for _ in range(40):
        numbers = count(100)
        base = [[(next(numbers), next(numbers)) for _ in range(3)] for _ in places]
        versions = base, edit(base, rng, numbers), edit(base, rng, numbers)
        old, our, their = (render(places, members) for members in versions)
        merged, swapped = (merged_or_none(path, old, *s) for s in ((our, their), (their, our)))
        assert (merged is None) == (swapped is None)
        if merged is None:
            continue
        merges += 1
        before, ours, theirs = (dict(members_of(text)) for text in (old, our, their))
        imports = dict(base[0]) if places[0].member.count(" as ") or path == "a.go" else {}
        expected = []
        for key in sorted({*before, *ours, *theirs}):
            changed = {ours.get(key), theirs.get(key)} - {before.get(key)}
            # Two imports can stand in place of one. Nothing else can be changed in two ways.
            assert len(changed) <= 1 or key in imports
            expected += sorted((key, value) for value in changed or {before[key]} if value)
        for text in (merged, swapped):
            check_syntax(path, text)
            assert members_of(text) == expected
            if path in ("go.mod", "a.rst"):  # No parser for these is installed.
                assert layout_of(text) == layout_of(old)
    assert merges >= 12
