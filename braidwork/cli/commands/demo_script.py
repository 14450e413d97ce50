"""The demo's sample repository, and what its scripted planner and coders say."""

from braidwork.testing import Reply, call

GOAL = "Add a readability report to textstats"
PACKAGE = '"""Small facts about a text."""\n'
TEST = """\
import unittest

import textstats


class Test(unittest.TestCase):
    def test_{name}(self):
        self.assertEqual(textstats.{name}("One two three. Four five!"), {expected!r})
"""
FILES = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# textstats\n\nSmall facts about a text.\n",
    "textstats/__init__.py": PACKAGE + "\nfrom textstats.lines import count_lines\n",
    "textstats/lines.py": "def count_lines(text):\n    return len(text.splitlines())\n",
    "tests/__init__.py": "",
    "tests/test_lines.py": TEST.format(name="count_lines", expected=1),
}
WORDS = "def count_words(text):\n    return len(text.split())\n"
SENTENCES = """\
import re


def count_sentences(text):
    return len(re.findall(r"[^.!?]+[.!?]", text))
"""
REPORT = """\
from textstats.sentences import count_sentences
from textstats.words import count_words


def readability(text):
    return f"{count_words(text) / max(count_sentences(text), 1):.1f} words a sentence"
"""
EVIDENCE = ["readability(text) works: its test passes.", "The README describes it."]
TASKS = [
    {"id": "words", "prompt": "Add count_words(text), with a test"},
    {"id": "sentences", "prompt": "Add count_sentences(text), with a test"},
    {"id": "readme", "prompt": "Describe readability(text) in the README"},
    {
        "id": "report",
        "prompt": "Add readability(text), with a test",
        "needs": ["words", "sentences"],
    },
]


def turns(check: str) -> dict[str, list[Reply]]:
    """For the planner, the verifier and each task, the model's replies in order."""

    def adding(module: str, name: str, code: str, expected: object) -> list[Reply]:
        # Every coder adds its import at the same place, so git alone could not merge them.
        last = "import count_lines\n"
        export = f"{last}from textstats.{module} import {name}\n"
        return [
            call("read", path="textstats/__init__.py"),
            [
                call("write", path=f"textstats/{module}.py", content=code),
                call(
                    "write",
                    path=f"tests/test_{module}.py",
                    content=TEST.format(name=name, expected=expected),
                ),
                call("edit", path="textstats/__init__.py", old=last, new=export),
            ],
            call("bash", command=check),
            f"Added textstats.{name}(text), with a test.",
        ]

    usage = "text.\n\n`readability(text)` says how many words a sentence has on average.\n"
    return {
        "planner": [
            [call("read", path="README.md"), call("search", pattern="def ")],
            call("run_plan", tasks=TASKS),
            "textstats now has readability(text), built on two new counters.",
        ],
        "verifier": [
            call("bash", command=check),
            call("read", path="README.md"),
            call("verdict", met=True, missing=[], evidence=EVIDENCE),
        ],
        "words": adding("words", "count_words", WORDS, 5),
        "sentences": adding("sentences", "count_sentences", SENTENCES, 2),
        "report": adding("report", "readability", REPORT, "2.5 words a sentence"),
        "readme": [
            call("edit", path="README.md", old="text.\n", new=usage),
            "The README describes readability(text).",
        ],
    }
