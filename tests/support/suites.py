"""A test suite for a project that a test makes. unittest is the quickest runner to start."""

import sys

CHECK = f"{sys.executable} -m unittest -q"


def suite(**conditions):
    """Tests run in the order of their names. `has` looks for a file, and `seen` is shared."""
    tests = "".join(
        f"    def test_{name}(self): assert {condition}\n" for name, condition in conditions.items()
    )
    header = "import os, unittest\nhas, seen = os.path.exists, []\nclass T(unittest.TestCase):\n"
    return header + tests
