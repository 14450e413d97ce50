"""Pairs of ordinary edits whose combination is wrong, by the principle that refuses them."""

import pytest

from braidwork.workspaces.syntax import CannotMerge, merge_file
from braidwork.workspaces.syntax.accounting import check_nothing_is_lost
from tests.support.merge_cases import cases, versions

GO = "package p\n\n"

NAMES = {
    "an import that a comment names": (
        "a.py",
        "from m import a«, b¦¦, b, c»\n# b is unused\nx = a«¦¦ + b + c»\n",
    ),
    "an import that a string and an attribute name": (
        "a.ts",
        "import { a«, b¦¦, b, c» } from 'm';\nlog('b', a.b);\n«¦¦b(c);\n»",
    ),
    "an import that another function shadows": (
        "a.py",
        "from m import a«, b¦¦, b, c»\ndef f(b): return b\n«¦¦def g(): return b(c)\n»",
    ),
    "a renamed parameter, and a global of its name": (
        "a.py",
        "n = 1\ndef f(«n¦m¦n»):\n  «a = n¦a = m¦a = n»\n«¦¦  b = n\n»",
    ),
    "a renamed local": (
        "a.js",
        "function f() {\n  const «a¦b¦a» = 1;\n  g();\n«¦¦  h(a);\n»  return «a¦b¦a»;\n}\n",
    ),
    "a renamed loop variable": ("a.py", "for «i¦n¦i» in r:\n  a = «i¦n¦i»\n«¦¦  b = i\n»"),
    "a new local that hides a global": (
        "a.py",
        "limit = 1\ndef f():\n«¦  limit = 2\n¦»  g()\n«¦¦  h(limit)\n»",
    ),
    "a renamed attribute": (
        "a.py",
        "class A:\n  def f(self):\n    return self.«old¦new¦old»\n"
        "«¦¦  def g(self):\n    return 2 * self.old\n»",
    ),
    "a deleted method": (
        "a.ts",
        "class A {\n  z() {}\n«  a() {}\n¦¦  a() {}\n  b() { this.a(); }\n»}\n",
    ),
    "a renamed key": (
        "a.py",
        "C = {'«ttl¦age¦ttl»': 1}\n«¦¦def f():\n  return C['ttl']\n»",
    ),
    "a renamed state": (
        "a.ts",
        "const a = s === '«new¦open¦new»';\n«¦¦const b = t !== 'new';\n»",
    ),
    "a deleted function that is exported by name": (
        "a.py",
        "__all__ = ['a'«¦, 'c'¦, 'b'»]\n«def b(): ...\n¦c = 1\n¦def b(): ...\n»",
    ),
    "a type that was replaced throughout": (
        "a.go",
        GO + "var n int\nfunc a(id «int¦ID¦int») {}\nfunc b(id «int¦ID¦int») {}\n"
        "«¦¦func c(id int) {}\n»",
    ),
    "an import from two places": ("a.rs", "«use m::a::B;¦use m::B;¦use m::{a::B, C};»\n"),
    "a module's name, for its class": (
        "a.py",
        "«import time¦from datetime import time¦import time»\n«¦¦T = time.time()\n»",
    ),
    "a method of another file, removed throughout": (
        "a.py",
        "«def f(c): c.old(c.old, c.old)\n¦¦def f(c): c.old(c.old, c.old)\ndef g(c): c.old()\n»",
    ),
    "a copy that the other side's edit misses": (
        "a.go",
        GO + "var a = T{\n\tdo: func(c «m.C¦C¦m.C»)«¦¦ int» {},\n}\n"
        "«¦var b = T{\n\tdo: func(c C) {},\n}\n¦»",
    ),
    "a Go import": (
        "a.go",
        GO + 'import (\n\t"a"\n«\t"net/url"\n¦¦\t"net/url"\n»)\n«¦¦\nvar u url.URL\n»',
    ),
    "a Go import that neither needs any more": (
        "a.go",
        GO + 'import "os"\n\nvar a = «os.A¦1¦os.A»\nvar b = «os.B¦os.B¦2»\n',
    ),
    "a Rust import in a macro": (
        "a.rs",
        "use m::{a«, b¦¦, b, c»};\n«¦¦fn f() { assert!(b(c)); }\n»",
    ),
    "a Rust parameter in a format string": (
        "a.rs",
        'fn f(«a¦b¦a»: u8) {\n«¦¦    println!("{a}");\n»}\n',
    ),
    "a renamed job": ("a.yml", "«build¦make¦build»: 1\n«¦¦test:\n  needs: build\n»"),
    "a removed anchor": ("a.yml", "a: «&x ¦¦&x »1\n«¦¦b: *x\n»"),
    "a removed heading": ("a.md", "- a\n«¦¦- [b](#use)\n»«\n# Use\n¦¦\n# Use\n»"),
}

CALLS = {
    "a pattern of the old length": (
        "a.rs",
        "fn f() {\n  match e {\n«¦¦    E::W(K::A) => 1,\n»    E::W(«¦_, ¦»K::B) => 2,\n  }\n}\n",
    ),
    "a method of a trait that is no longer imported": (
        "a.rs",
        "«use t::T as _;\n¦¦use t::T as _;\n»fn f() {}\n«¦¦fn g(a: A) { a.m(); }\n»",
    ),
    "an optional parameter passed by position": (
        "a.py",
        "def f(a«¦, b=0¦, c=0»): ...\n«¦¦def g(): f(1, 2)\n»",
    ),
    "a constructor's": (
        "a.py",
        "class A:\n  def __init__(self«¦, b=0¦, c=0»): ...\n«¦¦X = A(1)\n»",
    ),
    "a field's": ("a.py", "class A:\n  a: T\n«¦  b: T = 0\n¦  c: T = 0\nX = A(1, 2)\n»"),
    "a field with no default": ("a.py", "class A:\n  a: T\n«¦  b: T = 0\n¦  c: T\n»"),
    "a new required parameter": ("a.py", "def f(a«¦, b¦»): ...\n«¦¦def g(): f(1)\n»"),
    "swapped parameters": ("a.js", "function f(«a, b¦b, a¦a, b») {}\n«¦¦f(1, 2);\n»"),
    "a Go context": ("a.go", GO + "func f(«¦c C¦») {}\n«¦¦func g() { f() }\n»"),
    "a Rust field": ("a.rs", "struct S { a: u8«¦, b: u8¦» }\n«¦¦const X: S = S { a: 1 };\n»"),
    "a function made async": ("a.py", "«¦async ¦»def f(): ...\n«¦¦def g(): return f()\n»"),
    "a method made a property": (
        "a.py",
        "class A:\n«¦  @property\n¦»  def n(self): ...\n«¦¦  def m(self): self.n()\n»",
    ),
    "a call that is awaited now": (
        "a.js",
        "async function f() { «¦await ¦»w(a); }\n«¦¦function g() { w(b); }\n»",
    ),
    "a return of the old type": (
        "a.py",
        "def f(a) -> «str¦bytes¦str»:\n«¦¦  if a:\n    return ''\n»  g()\n  return «s¦b¦s»\n",
    ),
}

ORDER = {
    "the lines of a doctest": ("a.py", '"""Do.\n\n>>> x = []\n«¦>>> x.pop()\n¦>>> x\n[]\n»"""\n'),
    "bullets that are steps": ("a.md", "Do these in order:\n\n- Tag\n«¦- Publish\n¦- Test\n»"),
    "a version in a tuple": ("a.py", "V = (1, «2, 0¦2, 1¦3, 0»)\n"),
    "a version in a list": ("a.ts", "const V = [1, «2, 0¦2, 1¦3, 0»];\n"),
    "a version in JSON": ("a.json", "[\n«1¦2¦1»,\n5,\n«0¦0¦7»\n]"),
    "a version in keys": ("a.json", '{"minor": «2¦2¦3»,\n"patch": «0¦1¦0»}'),
    "a version in constants": ("a.py", "MINOR = «2¦2¦3»\nPATCH = «0¦1¦0»\n"),
    "two bounds": ("a.toml", "min_size = «1¦8¦1»\nmax_size = «9¦9¦4»\n"),
    "two halves of a condition": ("a.py", "ok = (\n  «a¦c¦a»\n  and «b¦b¦d»\n)\n"),
    "one off-by-one, fixed twice": (
        "a.py",
        "for i in range(«n¦1, n + 1¦n»):\n  show(«i¦i¦i + 1»)\n",
    ),
    "middleware": ("a.py", "MIDDLEWARE = [\n  'a',\n«¦  'cache',\n¦  'auth',\n»]\n"),
    "middleware, by call": ("a.js", "app.use(a);\n«¦app.get('/x', x);\n¦app.use(auth);\n»"),
    "steps of a job": ("a.yml", "steps:\n  - run: a\n«¦  - run: deploy\n¦  - run: test\n»"),
    "numbered steps": ("a.md", "1. a\n«¦2. b\n¦2. c\n»"),
    "two paragraphs": ("a.md", "a\n«¦\nIt is on.\n¦\nIt is off.\n»"),
    "an index into a list": ("a.py", "C = [«¦'z', ¦»'a'«¦¦, 'b'»]\n«¦¦B = C[1]\n»"),
    "parallel sorted lists": (
        "a.py",
        "A = [a, b, c, d, e«¦, f¦, g»]\nB = [h, i, j, k, l«¦, n¦, m»]\n",
    ),
    "one argument, at two positions": ("a.py", "f(a«¦, 1¦, 0, 1»)\n"),
    "decorators": ("a.py", "«¦@login\n¦@cache\n»def f(): ...\n"),
    "decorators of a method": ("a.ts", "class A {\n«¦  @Auth()\n¦  @Cache()\n»  f() {}\n}\n"),
    "routes by decorator": (
        "a.py",
        "x = 1\n«¦@app.get('/u/{id}')\ndef a(): ...\n¦@app.get('/u/me')\ndef b(): ...\n»",
    ),
    "routes in JSX": ("a.jsx", 'x = <R>\n«¦<A path="*" />\n¦<A path="/b" />\n»</R>;\n'),
    "except clauses, apart": (
        "a.py",
        "try: f()\n«¦except OSError: a()\n¦»except K: b()\n«¦¦except TimeoutError: c()\n»",
    ),
    "overlapping branches": ("a.py", "if a: f()\n«¦elif n > 1: g()\n¦elif n > 9: h()\n»"),
    "branches on two subjects": ("a.py", "if a: f()\n«¦elif x == 1: g()\n¦elif y == 2: h()\n»"),
    "a case that another falls into": (
        "a.js",
        "switch (x) {\ncase 0:\n«¦case 1: return a;\n¦case 2: return b;\n»}",
    ),
    "a catch-all arm": ("a.rs", "fn f() { match x {\n0 => a,\n«¦_ => b,\n¦1 => c,\n»} }\n"),
    "conditions of a Go switch": (
        "a.go",
        GO + "func f() {\n\tswitch {\n«¦\tcase a:\n\t\tg()\n¦\tcase b:\n\t\th()\n»\t}\n}\n",
    ),
    "imports for their effect": ("a.js", "import 'a';\n«¦import 'b.css';\n¦import 'c.css';\n»"),
    "an effect before a guard": ("a.py", "def f():\n«¦  send()\n¦  if a:\n    raise E\n»  g()\n"),
    "an effect before a call that guards": (
        "a.py",
        "def f():\n«¦  wipe()\n¦  authorize()\n»  g()\n",
    ),
    "a call's result before a guard": ("a.py", "«¦t = issue()\n¦assert paid\n»g()\n"),
    "a catch-all key": ("a.py", "R = {\n«¦  r'.*': a,\n¦  r'^x$': b,\n»}\n"),
    "a negated pattern": ("a.json", '{"files": ["a"«¦, "!b/c"¦, "b"»]}'),
    "a return before an audit": ("a.py", "def f():\n«¦  if a:\n    return\n¦  audit()\n»  g()\n"),
    "a return before a Go guard": (
        "a.go",
        GO + "func f() error {\n«¦\tif hit {\n\t\treturn nil\n\t}\n"
        "¦\tif !may {\n\t\treturn denied\n\t}\n»\treturn g()\n}\n",
    ),
    "a value before its guard": (
        "a.py",
        "def f(p):\n«¦  p = decode(p)\n¦  if '..' in p:\n    raise E\n»  g(p)\n",
    ),
    "two reads of one stream": ("a.py", "def f(s):\n«¦  a = s.read(4)\n¦  b = s.read(2)\n»  g()\n"),
    "a new step beside a new lock": (
        "a.py",
        "def f():\n  «n.add(1)¦with lock:\n    n.add(1)¦n.add(1)\n  m.add(1)»\n",
    ),
    "one wrapper, twice": (
        "a.py",
        "«if a:\n  g(1)¦if free:\n  if a:\n    g(1)¦if free:\n  h()\n  if b:\n    g(1)»\n",
    ),
    "a use of what changed its kind": (
        "a.py",
        "def f():\n  d = «loads¦Model.parse¦loads»(x)\n«¦¦  k = d['k']\n»",
    ),
    "a use beside a removed guard": (
        "a.py",
        "def f(u):\n«  if not u:\n    return\n¦¦  if not u:\n    return\n  n = u.name\n»  g()\n",
    ),
    "one fix, in two statements": (
        "a.js",
        "function f() {\n  let t = s«¦ * 1000¦»;\n  wait(t«¦¦ * 1000»);\n}\n",
    ),
    "one fix, by sorting and by index": (
        "a.py",
        "def f(a):\n«¦  a.reverse()\n¦»  return a[«0¦0¦-1»]\n",
    ),
    "one fix, around and inside": ("a.py", "t = «c.secs¦ms(c.secs)¦c.millis»\n"),
    "an argument for another callee": ("a.py", "x = «f(a)¦g(a)¦f(a, k=1)»\n"),
    "a row under other columns": (
        "a.md",
        "| a |«¦ b |¦»\n|---|«¦---|¦»\n| 1x |«¦ 2 |¦»\n«¦¦| 3x |\n»",
    ),
}

VALUES = {
    "a value in the old shape": (
        "a.py",
        "D = {\n  'a': «1¦(1, 0)¦1»,\n  'b': «2¦(2, 0)¦2»,\n«¦¦  'c': 3,\n»}\n",
    ),
    "a test case of the old length": (
        "a.py",
        "cases = [\n  (a, «0, 1¦1¦0, 1»),\n  (b, «0, 2¦2¦0, 2»),\n«¦¦  (c, 0, 3),\n»]\n",
    ),
    "a number with its type": ("a.rs", "«¦const B: u8 = 0b10;\n¦const C: u8 = 2u8;\n»fn f() {}\n"),
    "two services on one port": (
        "a.yml",
        "z: 1\n«¦a:\n  ports:\n    - 8080:80\n¦b:\n  ports: ['8080:90']\n»",
    ),
    "one number, written two ways": ("a.py", "class F:\n  A = 1\n«¦  B = 1 << 1\n¦  C = 0x2\n»"),
    "one count for two additions": ("a.py", "N = «1¦2¦2»\nS = {a«¦, b¦, c»}\n"),
    "one number that an unrelated constant has": ("a.py", "TRIES = 3\n«¦E_A = 3\n¦E_B = 3\n»"),
    "one string": ("a.ts", "enum E {\n  A = 'a',\n«¦  B = 'x',\n¦  C = \"x\",\n»}\n"),
    "one code in a table": ("a.py", "C = {\n  'a': 1,\n«¦  'b': 2,\n¦  'c': 2,\n»}\n"),
    "one code in two classes": ("a.py", "x = 1\n«¦class A:\n  code = 7\n¦class B:\n  code = 7\n»"),
    "a counted and a numbered member": ("a.rs", "enum E {\n  A,\n«¦  B,\n¦  C = 1,\n»}\n"),
    "one Go constant": ("a.go", GO + "const (\n\tA = 1\n«¦\tB = 2\n¦\tC = 2\n»)\n"),
    "one Go tag": (
        "a.go",
        GO + 'type T struct {\n«¦\tA int `json:"n"`\n¦\tB int `json:"n"`\n»}\n',
    ),
    "one port": ("a.yml", "z: 1\n«¦a:\n  port: 80\n¦b:\n  port: 80\n»"),
    "one route": ("a.py", "x = 1\n«¦@route('/a')\ndef a(): ...\n¦@route('/a')\ndef b(): ...\n»"),
    "one requirement": ("a.toml", 'dependencies = [\n«¦"a_b<2",\n¦"A-b>=2",\n»]\n'),
    "one module": ("go.mod", "require (\n\tz v1.0.0\n«¦\ta v1.0.0\n¦\ta v1.1.0\n»)\n"),
    "one module, in two blocks": (
        "go.mod",
        "require (\n\tz v1.0.0\n«¦\ta v1.0.0\n¦»)\n«¦¦require a v1.1.0\n»",
    ),
    "one row": ("a.md", "| k | v |\n|---|---|\n«¦| a | 1 |\n¦| a | 2 |\n»"),
    "one comment, replaced twice": ("a.py", "# «Unknown¦In seconds¦Milliseconds»\nt = 1\n"),
    "one comment, in two places": (
        "a.py",
        "«¦# Each step has its own transaction.\n¦»a = 1\n"
        "«¦¦# Each step has its own transaction.\n»",
    ),
    "one flag explained twice": ("a.md", "- `-z`: z\n«¦- `-f`: force\n¦- `-f`: format\n»"),
}

DELETIONS = {
    "a comment on a field that moved": (
        "a.go",
        GO + "type T struct {\n«\ta A\n¦\t// Of a.\n\ta A\n¦»\tb B\n\tc C\n«¦¦\ta A\n»}\n",
    ),
    "a step for a block that became two branches": (
        "a.py",
        "«a = f(1)\nb = f(2)¦if p:\n  a = f(1)\n  b = f(2)\nelse:\n  a = 3\n  b = 4"
        "¦a = f(1)\nc = f(5)\nb = f(2)»\n",
    ),
    "each guard": ("a.js", "function f() {\n«a();\nb();¦b();¦a();»\nc();\n}\n"),
    "each condition": ("a.py", "if «a and b and ¦b and ¦a and »c: f()\n"),
    "each decorator": ("a.py", "«@a\n@b¦@b¦@a»\ndef f(): ...\n"),
    "each owner": ("a.json", '{"maintainers": [«"a", "b"¦"b"¦"a"»]}'),
    "each key": ("a.yml", "auth: {«a: 1, b: 2¦b: 2¦a: 1»}\n"),
    "each check in a list": ("a.py", "C = [«a, b¦b¦a», log]\n"),
    "each copy of one check": (
        "a.py",
        "def f():\n«  auth()\n¦¦  auth()\n»  g()\ndef g():\n«  auth()\n¦  auth()\n¦»  h()\n",
    ),
    "what the other side wrapped": ("a.py", "z()\n«a()\n¦¦if x:\n  a()\n»"),
    "what the other side moved away": (
        "a.py",
        "def f():\n  z()\n«  send(a, b, c, d)\n¦¦»def g():\n  y()\n«¦¦  send(a, b, c, d)\n»",
    ),
}


def routes(first, second):
    return "a.py", f"app = App()\n«¦@app.{first}\ndef a(): ...\n¦@app.{second}\ndef b(): ...\n»"


REGISTRATIONS = {
    "one route to patch": routes("patch('/u/{id}')", "patch('/u/{id}')"),
    "a route to patch that shadows": routes("patch('/u/{id}')", "patch('/u/me')"),
    "a route by keyword": routes("get(path='/u/{id}')", "get(path='/u/me')"),
    "routes that each have a wildcard": routes("get('/u/{id}/raw')", "get('/u/me/{x}')"),
    "two hooks": routes("before_request", "before_request"),
    "a TypeScript route to patch": (
        "a.ts",
        "class A {\n  z() {}\n«¦  @Patch(':id') a() {}\n¦  @Patch('me') b() {}\n»}\n",
    ),
    "the conditions of an export": (
        "package.json",
        '{"exports": {".": {"import": "z"«¦, "default": "a"¦, "require": "b"»}}}',
    ),
}

MEMBERS = {
    "a constant that a counted one would repeat": (
        "a.go",
        GO + "const (\n\tA = iota\n\tB\n«¦\tDefault = B\n¦\tC\n»)\n",
    ),
    "an attribute and a property": (
        "a.py",
        "class A:\n  def f(self): ...\n"
        "«¦  def g(self):\n    self.n = 0\n¦  @property\n  def n(self): ...\n»",
    ),
    "an attribute and a getter": (
        "a.js",
        "class A {\n  f() {}\n«¦  g() { this.n = 0; }\n¦  get n() {}\n»}\n",
    ),
    "a derive and an impl": (
        "a.rs",
        "#[derive(Debug«¦, Default¦»)]\n#[x]\nstruct S;\n«¦¦impl Default for S {}\n»",
    ),
    "one trait by two paths": (
        "a.rs",
        "struct S;\n«¦impl Debug for S {}\n¦impl fmt::Debug for S {}\n»",
    ),
    "a removed submodule": (
        "a.py",
        "import m.a\n«import m.b\n¦¦import m.b\n»x = m.a.f\n«¦¦def g(): m.b.h()\n»",
    ),
    "a feature of a removed dependency": (
        "a.toml",
        "[features]\nz = []\n«¦¦a = ['b/std']\n»[dependencies]\nc = '1'\n«b = '1'\n¦¦b = '1'\n»",
    ),
    "a table of the last binary": (
        "a.toml",
        "[[bin]]\nname = 'z'\n«¦[[bin]]\nname = 'a'\n¦[bin.meta]\nb = 1\n»",
    ),
    "one port of the host": ("a.yml", "ports:\n  - 1:1\n«¦  - 80:2\n¦  - 80:3\n»"),
    "one number with two labels": (
        "a.py",
        "class E(IntegerChoices):\n  A = 1, 'a'\n«¦  B = 2, 'b'\n¦  C = 2, 'c'\n»",
    ),
    "one version in an enum": (
        "a.py",
        "class E(Enum):\n  A = 'a'\n«¦  B = '1.0'\n¦  C = '1.0'\n»",
    ),
    "versions in brackets": ("a.toml", "dependencies = ['z'«¦, 'a (>=2)'¦, 'a (<1)'»]\n"),
    "two spellings of a package": ("a.toml", "dependencies = ['z'«¦, 'a.b>2'¦, 'a-b<1'»]\n"),
    "one short flag": (
        "a.rs",
        "struct S { z: Z«¦, #[arg(short = 'v')] a: A¦, #[arg(short = 'v')] b: B» }\n",
    ),
    "one number for two steps": ("a.md", "# Step 1: Z\n«¦\n# Step 2: A\n¦\n# Step 2: B\n»"),
    "an entry for a version whose status changed": (
        "CHANGES.md",
        "## 1.1\n\n«*Not yet released*¦Released today¦*Not yet released*»\n\n- a\n«¦¦- b\n»",
    ),
}

UNKNOWABLE = {
    "keys that a loop applies": (
        "a.py",
        "E = {«¦'>': 1, ¦'&': 2, »'<': 3}\nfor a, b in E.items():\n  f(a, b)\n",
    ),
    "the same loop in TypeScript": (
        "a.ts",
        "const e = { «¦b: 1, ¦c: 2, »a: 3 };\nObject.entries(e).forEach(f);\n",
    ),
    "a key and its opposite": ("a.yml", "z: 1\n«¦paths: [a]\n¦paths-ignore: [b]\n»"),
    "two registered functions": routes("command()", "command()"),
    "an attribute of another type": (
        "a.py",
        "class A:\n  def __init__(self):\n    self.a = «[]¦set()¦[]»\n"
        "«¦¦  def f(self):\n    return self.a[0]\n»",
    ),
    "a field of another type": (
        "a.ts",
        "class A {\n  a = «[]¦new Set()¦[]»;\n«¦¦  f() { return this.a[0]; }\n»}\n",
    ),
    "a method with another unit": (
        "a.py",
        "class A:\n  def f(self): return «1¦1000¦1»\n«¦¦  def g(self): return self.f() > 60\n»",
    ),
    "a removed trait": (
        "a.rs",
        "use a::B;\n«use io::Write;\n¦¦use io::Write;\n»«¦¦fn f(b: B) { b.flush(); }\n»",
    ),
    "a removed future": (
        "a.py",
        "«from __future__ import annotations\n¦¦from __future__ import annotations\n»"
        "class A:\n  x = 1\n«¦¦  def f(self) -> A: ...\n»",
    ),
    "a setting, and what loads it": ("a.py", "import os\n«¦A = os.environ['A']\n¦B = load()\n»"),
    "the same in TypeScript": ("a.ts", "f();\n«¦const a = process.env.A;\n¦const b = load();\n»"),
    "an import and a step": ("a.py", "import os\n«¦import a\n¦os.environ['A'] = '0'\n»"),
    "a copy of a registry": ("a.py", "R = {}\n«¦N = sorted(R)\n¦@register\nclass B: ...\n»"),
    "fields that are compared": (
        "a.rs",
        "#[derive(Ord)]\n#[derive(Debug)]\nstruct S { z: Z«¦, a: A¦, b: B» }\n",
    ),
    "fields with a layout": ("a.rs", "#[repr(C)]\nstruct S { z: Z«¦, a: A¦, b: B» }\n"),
    "a derive and a field": ("a.rs", "#[derive(Debug«¦, Copy¦»)]\nstruct S { z: Z«¦¦, a: A» }\n"),
    "a value in the old unit": (
        "a.py",
        "D = {\n  'a': «1¦1000¦1»,\n  'b': «2¦2000¦2»,\n«¦¦  'c': 3,\n»}\n",
    ),
    "an attribute with no slot": (
        "a.py",
        "class A:\n«¦  __slots__ = ('a',)\n¦»  def __init__(self):\n    self.a = 1\n"
        "«¦¦    self.b = 2\n»",
    ),
}


@cases(UNKNOWABLE)
def test_what_may_be_wrong_is_only_plausible(path, case):
    base, ours, theirs, _ = versions(case)
    assert merge_file(path, base, ours, theirs).doubts
    assert merge_file(path, base, theirs, ours).doubts


@cases(NAMES | CALLS | ORDER | VALUES | DELETIONS | REGISTRATIONS | MEMBERS)
def test_it_stays_a_conflict_whichever_side_landed(path, case):
    base, ours, theirs, _ = versions(case)
    for side in (ours, theirs):  # so that it is not a slip in the case that makes the conflict
        assert merge_file(path, base, base, side).text == side
    for sides in (ours, theirs), (theirs, ours):
        with pytest.raises(CannotMerge):
            merge_file(path, base, *sides)


@pytest.mark.parametrize(
    "merged", [b"a\nb\nc\n", b"a\nb\nc\nd\n", b"b\nc\n", b"b\nc\nc\nd\n", b"b\nc\nd\ne\n"]
)
def test_a_result_that_lacks_or_invents_an_edit_is_refused(merged):
    versions = b"a\nb\n", b"b\nc\n", b"a\nb\nd\n"
    check_nothing_is_lost(*versions, b"b\nd\nc\n")
    with pytest.raises(CannotMerge):
        check_nothing_is_lost(*versions, merged)
