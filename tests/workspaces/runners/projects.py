"""A small project for each test runner. `two` and `three` are functions, with a test each."""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

RUSTUP_HOME = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"


@dataclass(frozen=True)
class Project:
    program: str
    check: str
    code_file: str
    function: str
    """A template for a function that returns a number."""
    test_file: str
    test: str
    """A template for a test of one."""
    skipped: str
    name: str
    """A template for the test's name in the results."""
    code_around: str = "%s"
    tests_around: str = "%s"
    other_files: dict = field(default_factory=dict)

    def code(self, two=2, three=3):
        values = {"two": two, "three": three}
        body = "".join(self.function % {"f": f, "n": n} for f, n in values.items())
        return {self.code_file: self.code_around % body}

    def tests(self, **tests):
        """By title, the function to call and the number to expect. No number skips the test."""
        tests = {"test_two": ("two", 2), "test_three": ("three", 3)} | tests
        body = "".join(
            (self.test if call[1] else self.skipped) % {"t": title, "f": call[0], "n": call[1]}
            for title, call in tests.items()
            if call
        )
        return {self.test_file: self.tests_around % body}

    def files(self):
        return self.other_files | self.code() | self.tests()


def _npm(script):
    package = json.dumps({"scripts": {"test": script}})
    return {"package.json": package, ".npmrc": "update-notifier=false\n"}


def _javascript(program, script, imports=""):
    return Project(
        program,
        "npm test",
        "lib.js",
        "exports.%(f)s = () => %(n)s;\n",
        "lib.test.js",
        '  test("%(t)s", () => assert.equal(lib.%(f)s(), %(n)s));\n',
        '  test.skip("%(t)s", () => {});\n',
        "lib.test.js > lib (a+) > %s",
        tests_around=imports + 'const assert = require("assert"), lib = require("./lib.js");\n'
        'describe("lib (a+)", () => {\n%s});\n',
        other_files=_npm(script),
    )


PROJECTS = {
    "pytest": Project(
        sys.executable,
        f"PYTHONPATH=src {PYTEST}",
        "src/lib.py",
        "def %(f)s():\n    return %(n)s\n",
        "tests/test_lib.py",
        "def %(t)s():\n    assert lib.%(f)s() == %(n)s\n",
        "def %(t)s():\n    pytest.skip()\n",
        "tests/test_lib.py::%s",
        tests_around="import lib, pytest\n%s",
    ),
    "unittest": Project(
        "make",
        "make test",
        "src/lib.py",
        "def %(f)s():\n    return %(n)s\n",
        "test_lib.py",
        "    def %(t)s(self):\n        self.assertEqual(lib.%(f)s(), %(n)s)\n",
        "    def %(t)s(self):\n        self.skipTest('')\n",
        "test_lib.Lib.%s",
        tests_around="import lib, unittest\nclass Lib(unittest.TestCase):\n%s",
        other_files={"Makefile": "test:\n\tPYTHONPATH=src python3 -m unittest\n"},
    ),
    "jest": _javascript("jest", "NODE_OPTIONS=--no-warnings jest"),
    "vitest": _javascript("vitest", "vitest run --globals"),
    "node": _javascript("npm", "node --test", 'const { describe, test } = require("node:test");\n'),
    "go": Project(
        "go",
        "make",
        "lib.go",
        "func %(f)s() int { return %(n)s }\n",
        "lib_test.go",
        'func Test_%(t)s(t *testing.T) {\n\tif %(f)s() != %(n)s {\n\t\tt.Fatal("wrong")\n\t}\n}\n',
        "func Test_%(t)s(t *testing.T) { t.Skip() }\n",
        "example.test/lib.Test_%s",
        code_around="package lib\n%s",
        tests_around='package lib\nimport "testing"\n%s',
        other_files={
            "go.mod": "module example.test/lib\ngo 1.19\n",
            "Makefile": "test:\n\tgo test -vet=off ./...\n",
        },
    ),
    "cargo": Project(
        "cargo",
        f"RUSTUP_HOME={RUSTUP_HOME} cargo test -q --offline",
        "src/numbers.rs",
        "pub fn %(f)s() -> i32 { %(n)s }\n",
        "src/lib.rs",
        "    #[test]\n    fn %(t)s() { assert_eq!(crate::numbers::%(f)s(), %(n)s); }\n",
        "    #[test]\n    #[ignore]\n    fn %(t)s() {}\n",
        "lib::tests::%s",
        tests_around="pub mod numbers;\n#[cfg(test)]\nmod tests {\n%s}\n",
        other_files={
            "Cargo.toml": '[package]\nname = "lib"\nversion = "0.1.0"\nedition = "2021"\n'
        },
    ),
    "ctest": Project(
        "ctest",
        "cmake -B build && ctest --test-dir build",
        "lib.sh",
        "%(f)s=%(n)s\n",
        "tests/CMakeLists.txt",
        'add_test(NAME %(t)s COMMAND sh -c ". ../../lib.sh; echo is $%(f)s; [ $%(f)s = %(n)s ]")\n',
        "add_test(NAME %(t)s COMMAND true)\nset_tests_properties(%(t)s PROPERTIES DISABLED 1)\n",
        "%s",
        other_files={
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.21)\nproject(lib NONE)\n"
            "enable_testing()\nadd_subdirectory(tests)\n"
        },
    ),
}
