"""What is merged, and how. `tests.support.merge_cases` explains the notation."""

from braidwork.workspaces.syntax import merge_file
from tests.support.merge_cases import cases, merged_or_none, versions

GO = "package p\n\n"

SURE = {
    "requirements": ("requirements/dev.txt", "a\n«¦c==1  # Why.\n¦b\n¦c==1  # Why.\nb\n»"),
    "authors": ("AUTHORS", "A a\nB b\n«¦D d\n¦C c\n¦C c\nD d\n»E e\n"),
    "paths to ignore": (".gitignore", "z/\n«¦*.log\n¦.env\n¦*.log\n.env\n»"),
    "embedded interfaces": ("a.go", GO + "type I interface {\n\tZ\n«¦\tB\n¦\tA\n¦\tB\n\tA\n»}\n"),
    "a key, and a group of keys under a comment": (
        "a.toml",
        "a = 1\n«¦\n# For wasm\nw = 2\n¦b = 3\n¦b = 3\n\n# For wasm\nw = 2\n»",
    ),
    "a deleted step among deleted steps": ("a.py", "z()\n«a()\nb()\n¦b()\n¦¦»"),
    "imports, sorted": ("a.py", "import a\n«¦import z\n¦import m\n¦import m\nimport z\n»\nx = 1\n"),
    "imports at the very top": (
        "a.py",
        "«¦import a\n\n¦import b\n\n¦import a\nimport b\n\n»x = 1\n",
    ),
    "an import before a definition": (
        "a.py",
        "import a\n«¦\nX = 1\n¦import b\n¦import b\n\nX = 1\n»",
    ),
    "imported names": ("a.py", "from m import a«¦, c¦, b¦, b, c»\n"),
    "imported names that one side unfolded": (
        "a.py",
        "from m import «a¦(\n    a,\n    b,\n)¦a, c¦(\n    a,\n    b,\n    c,\n)»\n",
    ),
    "two new imports from one module": (
        "a.py",
        "import a\n«¦from m import x, y\n¦from m import x, z\n¦from m import x, y, z\n»",
    ),
    "one new import within the other": (
        "a.py",
        "import a\n«¦from m import x, y\n¦from m import x\n¦from m import x, y\n»",
    ),
    "functions with their comments": (
        "a.py",
        "x = 1\n«¦\n\n# A\ndef a(): ...\n¦\n\n# B\n@d\ndef b(): ...\n"
        "¦\n\n# A\ndef a(): ...\n\n\n# B\n@d\ndef b(): ...\n»",
    ),
    "the same function once": (
        "a.py",
        "x = 1\n«¦# H\ndef h(): ...\na = 1\n¦# H\ndef h(): ...\nb = 1\n"
        "¦# H\ndef h(): ...\na = 1\nb = 1\n»",
    ),
    "a comment stays above its subject": (
        "a.py",
        "a = 1\n«¦# About z.\n¦b = 1\n¦b = 1\n# About z.\n»z = 1\n",
    ),
    "keyword-only parameters": ("a.py", "def f(a«¦, *, x=1¦, *, y=2¦, *, x=1, y=2»): ...\n"),
    "a parameter stays before the star": ("a.py", "def f(a«¦, *, x=1¦, y=2¦, y=2, *, x=1»): ...\n"),
    "arguments with remarks": (
        "a.py",
        "f(\n    a«¦,\n    x=1  # X¦,\n    y=2  # Y¦,\n    x=1,  # X\n    y=2  # Y»\n)\n",
    ),
    "a keyword beside a changed argument": ("a.py", "f(«a¦b¦a, k=1¦b, k=1»)\n"),
    "attributes": (
        "a.py",
        "class A:\n  def __init__(self):\n    self.a = 1\n"
        "«¦    self.b = 2\n¦    self.c = 3\n¦    self.b = 2\n    self.c = 3\n»",
    ),
    "a named tuple of items": ("a.py", "__all__ = ('z',«¦ 'b'¦ 'a'¦ 'b', 'a'»)\n"),
    "docstring parameters before new paragraphs": (
        "a.py",
        '"""Do.\n\n:param a: A\n«¦:param b: B\n\nNew.\n¦:param c: C\n'
        '¦:param b: B\n:param c: C\n\nNew.\n»"""\n',
    ),
    "a one-line docstring that grows one heading": (
        "a.py",
        '"""Do.«¦\n\nArgs:\n  a: A\n¦\n\nArgs:\n  b: B\n¦\n\nArgs:\n  a: A\n  b: B\n»"""\n',
    ),
    "a file that both added": (
        "a.py",
        "«¦# Licence\n\nimport a\n\nA = a\n¦# Licence\n\nimport b\n\nB = b\n"
        "¦# Licence\n\nimport a\nimport b\n\nA = a\n\nB = b\n»",
    ),
    "named imports": ("a.js", "import { a«¦, b¦, c¦, b, c» } from 'm';\n"),
    "two new named imports from one module": (
        "a.ts",
        "«¦import { a } from 'm';\n¦import { b } from 'm';\n¦import { a, b } from 'm';\n»f();\n",
    ),
    "a type import stays apart": (
        "a.ts",
        "«¦import type { A } from 'm';\n¦import { b } from 'm';\n"
        "¦import type { A } from 'm';\nimport { b } from 'm';\n»f();\n",
    ),
    "re-exports": (
        "a.ts",
        "«¦export * from 'a';\n¦export { b } from 'b';\n"
        "¦export * from 'a';\nexport { b } from 'b';\n»f();\n",
    ),
    "exports": (
        "a.mjs",
        "f();\n«¦export const a = 1;\n¦export function b() {}\n"
        "¦export const a = 1;\nexport function b() {}\n»",
    ),
    "options": ("a.js", "function f({ a«¦, b = 1¦, c¦, b = 1, c» }) {}\n"),
    "test cases": (
        "a.js",
        "describe('x', () => {\n«¦  it('a', f);\n¦  it('b', f);\n"
        "¦  it('a', f);\n  it('b', f);\n»});",
    ),
    "decorated methods": (
        "a.ts",
        "class A {\n«¦  @Get() a() {}\n¦  b() {}\n¦  @Get() a() {}\n  b() {}\n»"
        "  @Get() z() {}\n}\n",
    ),
    "interface members": ("a.ts", "interface A { a: 1;«¦ b?: 2;¦ c(): 3;¦ b?: 2; c(): 3;» }\n"),
    "enum members": ("a.ts", "enum E { A = 1«¦, B = 2¦, C = 3¦, B = 2, C = 3» }\n"),
    "props": ("a.tsx", 'x = <A a«¦ b="1"¦ c={2}¦ b="1" c={2}» />;\n'),
    "JSDoc": (
        "a.js",
        "/**\n * Do.\n«¦ * @param a A\n¦ * @param b B\n¦ * @param a A\n * @param b B\n» */\nf();\n",
    ),
    "sorted keys": ("a.json", '{"a": 1, «¦"y": 1, ¦"b": 1, ¦"b": 1, "y": 1, »"z": 1}'),
    "last keys": ("a.json", '{\n  "z": 1«¦,\n  "b": 2¦,\n  "a": 3¦,\n  "b": 2,\n  "a": 3»\n}\n'),
    "JSON that both added": ("a.json", '«¦{"a": 1}\n¦{"b": 2}\n¦{"a": 1, "b": 2}\n»'),
    "entries": ("CHANGELOG.md", "## 1.0\n\n- a\n«¦- b\n  more\n¦- c\n¦- b\n  more\n- c\n»"),
    "an entry once": ("NEWS", "- a\n«¦- b\n- c\n¦- b\n- d\n¦- b\n- c\n- d\n»"),
    "headings once": (
        "docs/changelog.md",
        "# Log\n\n«¦## Unreleased\n\n### Added\n\n- a\n\n"
        "¦## Unreleased\n\n### Added\n\n- b\n\n### Fixed\n\n- c\n\n"
        "¦## Unreleased\n\n### Added\n\n- a\n- b\n\n### Fixed\n\n- c\n\n»## 1.0\n\n- z\n",
    ),
    "underlined headings once": (
        "CHANGES.rst",
        "«¦2.0\n---\n\nUnreleased\n\n- a\n\n¦2.0\n---\n\nUnreleased\n\n- b\n\n"
        "¦2.0\n---\n\nUnreleased\n\n- a\n- b\n\n»1.0\n---\n\n- z\n",
    ),
    "an entry that outlives those above it": (
        "CHANGES.rst",
        "2.0\n---\n\nSoon\n«\n- a\n¦¦\n- a\n- b\n¦\n- b\n»",
    ),
    "first entries under a status line": (
        "CHANGES.rst",
        "2.0\n---\n\nUnreleased\n«¦\n- a\n¦\n- b\n¦\n- a\n- b\n»",
    ),
    "members of a set": ("a.py", "x = {0«¦, 1¦, 2¦, 1, 2»}\n"),
    "a test of membership": ("a.py", "x = a in [0«¦, 1¦, 2¦, 1, 2»]\n"),
    "an edit in what was reformatted": (
        "a.py",
        "x = «f('a', 1)¦f(\n    \"a\",\n    1,\n)¦f('a', 2)¦f(\n    \"a\",\n    2,\n)»\n",
    ),
    "a union": ("a.ts", "type T = 'z'«¦ | 'a'¦ | 'b'¦ | 'a' | 'b'» | 'y';\n"),
    "Go with no last line break": (
        "a.go",
        GO + "var z int«¦\nvar a int¦\ntype B int¦\nvar a int\ntype B int»",
    ),
    "tests with mocks": (
        "a.py",
        "x = 1\n«¦@patch('m')\ndef a(): ...\n¦@mock.patch('m')\ndef b(): ...\n"
        "¦@patch('m')\ndef a(): ...\n@mock.patch('m')\ndef b(): ...\n»",
    ),
    "a call beside a plain constant": ("a.py", "z = 0\n«¦a = f()\n¦b = 1\n¦a = f()\nb = 1\n»"),
    "paths of a package": (
        "package.json",
        '{"exports": {".": "z"«¦, "./a": "a"¦, "./b": "b"¦, "./a": "a", "./b": "b"»}}',
    ),
    "Rust fields under a plain derive": (
        "a.rs",
        "#[derive(Debug, PartialEq)]\nstruct S { z: Z«¦, a: A¦, b: B¦, a: A, b: B» }\n",
    ),
    "one trait for two types": (
        "a.rs",
        "«¦#[derive(x::T)]\nstruct A;\n¦impl T for B {}\n"
        "¦#[derive(x::T)]\nstruct A;\nimpl T for B {}\n»struct B;\n",
    ),
    "Go imports": ("a.go", GO + 'import (\n\t"a"\n«¦\t"c"\n¦\t"b"\n¦\t"b"\n\t"c"\n»)\n'),
    "Go methods of one name": (
        "a.go",
        GO + "var z int\n«¦\nfunc (a *A) F() {}\n¦\nfunc (b B) F() {}\n"
        "¦\nfunc (a *A) F() {}\n\nfunc (b B) F() {}\n»",
    ),
    "a Go table of tests": (
        "a.go",
        GO + "var tests = []T{\n\t{0},\n«¦\t{1},\n¦\t{2},\n¦\t{1},\n\t{2},\n»}\n",
    ),
    "modules": ("go.mod", "require (\n\ta v1\n«¦\tb v1\n¦\tc v1 // x\n¦\tb v1\n\tc v1 // x\n»)\n"),
    "Rust imports": ("a.rs", "use m::{a«¦, c¦, b¦, b, c»};\n"),
    "Rust items with their attributes": (
        "a.rs",
        "«¦/// A\n#[test]\nfn a() {}\n¦#[test]\nfn b() {}\n"
        "¦/// A\n#[test]\nfn a() {}\n#[test]\nfn b() {}\n»#[test]\nfn z() {}\n",
    ),
    "derives": ("a.rs", "#[derive(Z«¦, a::A¦, B¦, a::A, B»)]\nstruct S;\n"),
    "Rust fields": ("a.rs", "struct S { z: Z«¦, #[x] a: A¦, b: B¦, #[x] a: A, b: B» }\n"),
    "TOML keys": ("a.toml", "[t]\nz = 0\n«¦a = 1\n¦b = 2\n¦a = 1\nb = 2\n»\n# U\n[u]\n"),
    "one new TOML table": ("a.toml", "z = 0\n«¦[t]\na = 1\n¦[t]\nb = 2\n¦[t]\na = 1\nb = 2\n»"),
    "dependencies": ("a.toml", 'dependencies = ["z"«¦, "a>1"¦, "b>1"¦, "a>1", "b>1"»]\n'),
    "YAML keys": (
        "a.yml",
        "t:\n  z: 0\n«¦  a: 1\n¦  b:\n    - x\n¦  a: 1\n  b:\n    - x\n»# U\nu: 1\n",
    ),
    "the first keys of a YAML item": ("a.yml", "- z: 0\n«¦  a: 1\n¦  b: 2\n¦  a: 1\n  b: 2\n»"),
    "bullets": ("README.md", "Hi\n\n- z\n«¦- a\n¦- b\n¦- a\n- b\n»"),
    "nested bullets": ("a.md", "- z\n  - y\n«¦  - a\n¦  - b\n¦  - a\n  - b\n»- x\n"),
    "sections": ("a.md", "# Z\n«¦\n## A\n\na\n¦\n## B\n\nb\n¦\n## A\n\na\n\n## B\n\nb\n»"),
    "rows": ("a.md", "| k |\n|---|\n| z |\n«¦| a |\n¦| b |\n¦| a |\n| b |\n»\nEnd\n"),
    "reST sections": ("a.rst", "Z\n===\n«¦\nA\n---\n¦\nB\n---\n¦\nA\n---\n\nB\n---\n»"),
    "a toctree": ("a.rst", ".. toctree::\n\n   z\n«¦   a\n¦   b\n¦   a\n   b\n»"),
    "a simple reST table": ("a.rst", "= =\nk v\n= =\nz 0\n«¦a 1\n¦b 2\n¦a 1\nb 2\n»= =\n"),
    "a grid table": (
        "a.rst",
        "+---+\n| k |\n+===+\n| z |\n+---+\n«¦| a |\n+---+\n¦| b |\n+---+\n"
        "¦| a |\n+---+\n| b |\n+---+\n»",
    ),
    "a list table": (
        "a.rst",
        ".. list-table::\n\n   * - z\n     - 0\n«¦   * - a\n     - 1\n¦   * - b\n     - 2\n"
        "¦   * - a\n     - 1\n   * - b\n     - 2\n»",
    ),
}

PLAUSIBLE = {
    "two new releases, newest first": (
        "CHANGES.md",
        "«¦## 1.9\n- a\n\n¦## 1.10\n- b\n\n¦## 1.10\n- b\n\n## 1.9\n- a\n\n»## 1.0\n- z\n",
    ),
    "a rewrite within a larger one": ("a.md", "- «a¦x¦a¦x»\n- «b¦y¦y¦y»\n"),
    "neighbouring requirements": ("requirements.txt", "a==«1¦2¦1¦2»\nb==«1¦1¦3¦3»\n"),
    "keyword parameters": ("a.py", "def f(a«¦, x=1¦, y: int = 2¦, x=1, y: int = 2», **k): ...\n"),
    "fields with docstrings": (
        "a.py",
        'class A:\n  z: T\n«¦  a: T\n  "A"\n¦  b: T\n  "B"\n¦  a: T\n  "A"\n  b: T\n  "B"\n»',
    ),
    "neighbouring lines": ("a.py", "a = «1¦2¦1¦2»\nb = «1¦1¦3¦3»\n"),
    "an edit in a long function that was renamed": (
        "a.py",
        "def «f¦g¦f¦g»():\n  «a¦a¦z¦z»()\n  b()\n  c()\n  d()\n  e()\n",
    ),
    "two guards": (
        "a.py",
        "def f():\n«¦  assert a\n¦  assert b\n¦  assert a\n  assert b\n»  g()\n",
    ),
    "writes to different fields": (
        "a.go",
        GO + "func f() {\n«¦\tx.a = 1\n¦\tx.b = 2\n¦\tx.a = 1\n\tx.b = 2\n»\tg()\n}\n",
    ),
    "branches on constants": (
        "a.py",
        "if a == 0: f()\n«¦elif a == 1: g()\n¦elif a == 2: h()\n"
        "¦elif a == 1: g()\nelif a == 2: h()\n»",
    ),
    "cases": (
        "a.js",
        "switch (x) {\n«¦case 1: return a;\n¦case 2: return b;\n"
        "¦case 1: return a;\ncase 2: return b;\n»}",
    ),
    "match arms": (
        "a.rs",
        "fn f() { match x {\n«¦E::A => a,\n¦E::B(n) => n,\n"
        "¦E::A => a,\nE::B(n) => n,\n»_ => z,\n} }",
    ),
    "Go fields": ("a.go", GO + "type T struct {\n\tz int\n«¦\ta A\n¦\tb B\n¦\ta A\n\tb B\n»}\n"),
    "counted constants": ("a.go", GO + "const (\n\tZ = iota\n«¦\tA\n¦\tB\n¦\tA\n\tB\n»)\n"),
    "variants": ("a.rs", "enum E { Z«¦, A¦, B(u8)¦, A, B(u8)» }\n"),
    "the same step, and one more": ("a.py", "z()\n«¦a()\n¦a()\nb()\n¦a()\nb()\n»"),
    "a new use of a changed constant": ("a.py", "T = «1¦2¦1¦2»\n«¦¦def f(): T\n¦def f(): T\n»"),
    "both ends of a list": ("a.json", "[«¦0, ¦¦0, »1, 2«¦¦, 3¦, 3»]"),
    "a sorted list": ("a.py", "x = [a, b, c, d, e«¦, g¦, f¦, f, g»]\n"),
    "a parameter and a return type": (
        "a.py",
        "def f(a«¦, b=1¦¦, b=1») -> «int¦int¦int | None¦int | None»: ...\n",
    ),
    "a Rust parameter and a return type": ("a.rs", "fn f(«¦a: A¦¦a: A») -> «B¦B¦C¦C» {}\n"),
    "a Go parameter and a result": ("a.go", GO + "func f(«¦a A¦¦a A») «B¦B¦C¦C» {}\n"),
    "a TypeScript parameter and a return type": (
        "a.ts",
        "function f(«¦a?: A¦¦a?: A»): «B¦B¦C¦C» {}",
    ),
    "an edit in what was wrapped": (
        "a.py",
        "def f():\n  «g(a, 1)¦with lock:\n    g(a, 1)¦g(a, 2)¦with lock:\n    g(a, 2)»\n",
    ),
    "an edit in a block that was wrapped in its like": (
        "a.py",
        "«if a:\n  g(1)¦if z:\n  if a:\n    g(1)¦if a:\n  g(2)¦if z:\n  if a:\n    g(2)»\n",
    ),
    "a step between two that were wrapped": (
        "a.js",
        "«a();\nb();¦try {\n  a();\n  b();\n} finally {}¦a();\nc();\nb();"
        "¦try {\n  a();\n  c();\n  b();\n} finally {}»\n",
    ),
    "an argument of a call that was wrapped": (
        "a.py",
        "x = «f(a)¦g(f(a))¦f(a, k=1)¦g(f(a, k=1))»\n",
    ),
    "an edit in what was extracted": (
        "a.py",
        "def f():\n  «send(a, b, c, 1)¦g()\ndef g():\n  send(a, b, c, 1)¦send(a, b, c, 2)"
        "¦g()\ndef g():\n  send(a, b, c, 2)»\n",
    ),
    "an edit in a function that was moved and changed": (
        "a.py",
        "«def f(): 1\n¦¦def f(): 2\n¦»a = 1\nb = 1\n«¦def f(k=0): 1\n¦¦def f(k=0): 2\n»",
    ),
    "a key that was nested": (
        "a.yml",
        "«a:\n  b: 1¦z:\n  a:\n    b: 1¦a:\n  b: 2¦z:\n  a:\n    b: 2»\n",
    ),
    "locals": ("a.py", "def f():\n«¦  b = 1\n¦  c = 2\n¦  b = 1\n  c = 2\n»  a()\n"),
}

CONFLICTS = {
    "one function, two bodies": ("a.py", "«¦def f(): 1\n¦»x = 1\n«¦¦def f(): 2\n»"),
    "a function and a variable": ("a.py", "«¦def f(): 1\n¦»x = 1\n«¦¦if x:\n  f = 2\n»"),
    "one local, two values": ("a.py", "def f():\n«¦  v = 1\n¦»  if a:\n    b()\n«¦¦    v = 2\n»"),
    "one name from two modules": ("a.py", "import z\n«¦from a import x\n¦from b import x\n»"),
    "one parameter, two defaults": ("a.py", "def f(«¦x=1, ¦»a=0«¦¦, x=2»): ...\n"),
    "one key, quoted two ways": ("a.py", "d = {«¦'k': 1, ¦»'a': 0«¦¦, \"k\": 2»}\n"),
    "one number for two constants": ("a.py", "class E:\n  A = 1\n«¦  B = 2\n¦  C = 2\n»"),
    "positional parameters": ("a.py", "def f(a«¦, b¦, c»): ...\n"),
    "positional arguments, apart": ("a.py", "f(\n«¦  b,\n¦»  a,\n«¦¦  c,\n»)\n"),
    "a record": ("a.py", "def f():\n  return (a, b«¦, c¦, d»)\n"),
    "two halves of an expression": ("a.py", "x = «a¦c¦a» + «b¦b¦d»\n"),
    "one item replaced twice": ("a.py", "x = [«'a'¦'b'¦'c'»]\n"),
    "a shared flag": ("a.py", "x = ['cc'«¦, '-I', 'a'¦, '-I', 'b'»]\n"),
    "deleted and changed": ("a.py", "a = 1\n«def f(): 1\n¦¦def f(): 2\n»"),
    "replaced and changed": ("a.py", "def «f¦g¦f»():\n  return «1¦1¦2»\n"),
    "two docstrings": ("a.py", 'def f():\n«¦  "A"\n¦  "B"\n»  g()\n'),
    "deleted and moved": ("a.py", "«f()\n¦¦»a()\nb()\n«¦¦f()\n»"),
    "removed and newly used": ("a.py", "«import os\n¦¦import os\n»a = 1\n«¦b = 1\n¦c = os.sep\n»"),
    "two returns": ("a.py", "def f():\n  a()\n«¦  return 1\n¦  return 2\n»"),
    "after a new return": ("a.py", "def f():\n  a()\n  «b()¦return b()¦b()\n  c()»\n"),
    "inside what was deleted": ("a.py", "z()\n«a()\nb()\n¦¦a()\nnew()\nb()\n»"),
    "an import on both sides of a statement": ("a.py", "«¦import a\n¦»f()\n«¦¦import a\n»"),
    "another indent": ("a.py", "if a:\n«  b()\n¦    b()\n¦  b()\n  c()\n»"),
    "one docstring line": ("a.py", '"""«a b¦c b¦a d»"""\n'),
    "one parameter documented twice": ("a.py", '"""Do.\n«¦:param a: A\n¦:param a: B\n»"""\n'),
    "lines in a string that is data": ("a.py", 'x = """\na\n«¦b\n¦c\n»"""\n'),
    "parameters with defaults": ("a.js", "function f(a«¦, b = 1¦, c = 2») {}\n"),
    "one constant, exported or not": ("a.ts", "«¦const a = 1;\n¦»f();\n«¦¦export let a = 2;\n»"),
    "two default exports": ("a.js", "f();\n«¦export default a;\n¦export default b;\n»"),
    "a key beside a spread": ("a.js", "x = { a«¦, ...b¦, c» };\n"),
    "statements that would run together": ("a.js", "a();\n«¦(b)()\n¦[1].map(c)\n»"),
    "one key, two objects": ("a.json", '{"a": 1«¦, "k": {"x": 1}¦, "k": {"y": 1}»}'),
    "two versions": ("package.json", '{"version": "«1¦2¦3»"}'),
    "one release on two days": ("NEWS", "«¦## 1.1 (May)\n- a\n\n¦## v1.1.0\n- b\n\n»## 1.0\n"),
    "two next releases": ("NEWS", "«¦## Unreleased\n\n¦## 1.1 (unreleased)\n\n»## 1.0\n"),
    "two releases, oldest first": ("NEWS", "## 1.0\n- z\n«¦\n## 1.1\n- a\n¦\n## 2.0\n- b\n»"),
    "one package, required twice": ("requirements.txt", "«¦a_b==1\n¦»m\n«¦¦A.B>=2\n»"),
    "two indexes": ("requirements.txt", "«¦-i https://a\n¦-i https://b\n»m\n"),
    "an exception to what is ignored": (".gitignore", "a\n«¦*.log\n¦!keep.log\n»"),
    "a step that was deleted, and replaced with its neighbour": (
        "a.py",
        "z()\n«a()\nb()\n¦b()\n¦x = 1\n»",
    ),
    "an entry for what was released": (
        "CHANGES.md",
        "## «Unreleased¦1.0¦Unreleased»\n- a\n«¦¦- b\n»",
    ),
    "an entry for what was dated": (
        "NEWS",
        "1.0\n---\n\n«Unreleased¦Today¦Unreleased»\n\n«¦¦- b\n»",
    ),
    "one entry in two sections": ("CHANGES.md", "# A\n- a\n«¦- x\n¦»# B\n- b\n«¦¦- x\n»"),
    "one entry reworded twice": ("HISTORY.txt", "- «a¦b¦c»\n"),
    "an unknown language": ("a.rb", "a = 1\n«¦b = 1\n¦c = 1\n»"),
    "a side that does not parse": ("a.py", "a = 1\n«¦b = (\n¦c = 1\n»"),
    "binary": ("NEWS", "- \0\n«¦- b\n¦- c\n»"),
    "changed line endings": ("a.py", "a = 1«\n¦\r\nb = 1\r\n¦\nc = 1\n»"),
    "nesting without end": ("a.json", "[" * 2000 + "«¦1¦2»" + "]" * 2000),
}


@cases(SURE)
def test_a_sure_merge_has_no_doubts(path, case):
    *sides, expected = versions(case)
    merged = merge_file(path, *sides)
    assert (merged.text, merged.doubts) == (expected, ())


@cases(PLAUSIBLE)
def test_a_plausible_merge_says_why(path, case):
    *sides, expected = versions(case)
    merged = merge_file(path, *sides)
    assert merged.text == expected
    assert merged.doubts


@cases(SURE | PLAUSIBLE)
def test_windows_line_endings_are_kept(path, case):
    *sides, merged = versions(case.replace("\n", "\r\n"))
    assert merge_file(path, *sides).text == merged


@cases(CONFLICTS)
def test_it_stays_a_conflict_whichever_side_landed(path, case):
    base, ours, theirs, _ = versions(case)
    assert merged_or_none(path, base, ours, theirs) is None
    assert merged_or_none(path, base, theirs, ours) is None
