"""What must hold for every file: exact bytes, no exceptions, bounded time."""

import ast
import cProfile
import json
import pstats
import random
import subprocess
import sys

import pytest

from braidwork.workspaces.syntax import MAX_BYTES
from tests.support.merge_cases import merged_or_none

SAMPLES = {
    "a.py": b'"""Doc."""\nfrom m import (a, b)\n\n@d\nclass A:  # c\n    # e\n    x = [1, 2]\n\n'
    b"    def f(self, k=1):\n        if k:\n            g(k, z={'a': 1})\n        return k\n",
    "a.tsx": b"import { a } from 'm';\n// c\nclass A {\n  @d\n  f(x) { return <b c='1'>t</b>; }\n"
    b"  y = [1, 2];\n}\nenum E { A, B }\nconst o = { a, b: 1 };\n",
    "a.go": b'package p\n\nimport (\n\t"a" // c\n)\n\ntype T struct {\n\tx int\n}\n\n'
    b"func f(k int) T {\n\ta.G(k, 1)\n\treturn T{x: 1}\n}\n",
    "a.rs": b"use m::{a, b};\n/// c\n#[derive(A, B)]\nstruct S<T: A + B> {\n    #[x]\n"
    b"    y: T,\n}\nfn f(k: u8) {\n    g!(k); // d\n}\n",
    "go.mod": b"module m\n\ngo 1.22\n\nrequire (\n\ta v1 // indirect\n\t// c\n\tb v2\n)\n",
    "requirements.txt": b"# c\n-r a.txt\nb==1 \\\n  --hash=x\n\nc[d]>=2; e == 'f'  # g\nh\n",
    "a.toml": b'a = 1 # c\n\n[t]\nb = [1, "x"]\nc = { d = 1 }\n# e\n[[u]]\nf = 2\n',
    "a.yml": b"# c\na: &x 1\nb:\n  - k: [1, 2]\n    j: *x\n  # d\n  - 2\nc: |\n  t\n",
    "a.rst": b"T\n===\n\n.. toctree::\n\n   a\n\n- b\n  - c\n\n"
    b"= =\nk v\n= =\nx y\n= =\n\n| k |\n|---|\n",
    "a.json": b'{\n  "a": [1, 2],\n  "b": {"c": null},\n  "d": "e"\n}\n',
    "CHANGES.md": b"# Log\n\n## 1.0\n\nHi\n\n- a\n  b\n- c\n\nOld\n---\n\n```\n- x\n```\n[1]: u\n",
}
SCRAPS = [b"\n", b" ", b",", b"x", b", y", b"#", b"//", b"\\\n", b"\xff", b"\r", b";", b"()", b""]


def mutate(text, rng):
    if rng.random() < 0.5:
        at = rng.randrange(len(text))
        return text[:at] + rng.choice(SCRAPS) + text[at + rng.randrange(2) :]
    lines = text.splitlines(keepends=True)
    at = rng.randrange(len(lines))
    lines[at : at + rng.randrange(2)] = rng.sample(lines, rng.randrange(2))
    return b"".join(lines)


@pytest.mark.parametrize("path", SAMPLES)
def test_random_damage_never_raises_and_never_gives_broken_text(path):
    rng, base = random.Random(1), SAMPLES[path]
    results = [merged_or_none(path, base, mutate(base, rng), mutate(base, rng)) for _ in range(200)]
    assert any(results)
    for merged in filter(None, results):
        if path == "a.py":
            ast.parse(merged.decode(errors="replace"))


def test_json_agrees_with_a_merge_of_the_values():
    rng = random.Random(2)

    def edit(value):
        changed = {**value, rng.choice("abcdefgh"): rng.randrange(3)}
        changed.pop(rng.choice("abcdefgh"), None)
        return changed

    merges = 0
    for _ in range(300):
        base = dict.fromkeys("abcd", 0)
        ours, theirs = edit(base), edit(base)
        texts = [json.dumps(v, indent=rng.choice([None, 2])).encode() for v in (base, ours, theirs)]
        if merged := merged_or_none("a.json", *texts):
            merges += 1
            expected = []
            for key in "abcdefgh":
                changes = {ours.get(key), theirs.get(key)} - {base.get(key)}
                (value,) = changes or {base.get(key)}
                expected += [(key, value)] * (value is not None)
            assert sorted(json.loads(merged, object_pairs_hook=list)) == expected
    assert merges > 200


@pytest.mark.parametrize(
    "start",
    [b"\xef\xbb\xbf", b"# coding: latin-1\ns = '\xe9'  # \xff\n", b"\n\x0c\nq  =  ( 1, )\t\n"],
)
def test_bytes_that_were_not_merged_are_untouched(start):
    base = start + b"a = 1"
    merged = merged_or_none("a.py", base, base + b"\nb = 1", base + b"\nc = 1")
    assert merged == base + b"\nb = 1\nc = 1"


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("a.py", b"def f%d(a, b=1): return g(a, k=[b])\n"),
        ("a.ts", b"export const f%d = (a: A) => g(a, { k: [1] });\n"),
        ("CHANGES.md", b"- Entry %d.\n"),
    ],
)
def test_the_work_grows_in_step_with_the_file(path, line):
    def calls_for(lines):
        base = b"".join(line % n for n in range(lines))
        ours, theirs = line % 10_001, line % 10_002
        with cProfile.Profile() as profile:
            merged = merged_or_none(path, base, base + ours, base + theirs)
        assert merged == base + ours + theirs
        return pstats.Stats(profile).total_calls

    calls_for(10)  # which loads the grammar
    assert calls_for(2_000) < 11 * calls_for(200)


def test_names_are_resolved_across_a_long_file():
    middle = b"".join(b"def f%d(): return %d\n" % (n, n) for n in range(500))
    base, use = b"import a\n" + middle, b"def g(): return a\n"
    assert merged_or_none("a.py", base, middle, base + use) is None
    assert merged_or_none("a.py", base, b"import b\n" + base, base + use) == (
        b"import b\n" + base + use
    )


def test_a_huge_file_stays_a_conflict():
    base = b"- " + b"a" * MAX_BYTES + b"\n"
    assert merged_or_none("NEWS", base, base + b"- b\n", base + b"- c\n") is None


def test_tree_sitter_is_not_loaded_until_it_is_needed():
    code = "import sys, braidwork.workspaces.syntax; sys.exit('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
