"""The languages that have a tree-sitter grammar, by file extension. `table` says how to add one."""

from braidwork.workspaces.syntax.languages.data import JSON, TOML, YAML
from braidwork.workspaces.syntax.languages.go import GO
from braidwork.workspaces.syntax.languages.javascript import JAVASCRIPT, TSX, TYPESCRIPT
from braidwork.workspaces.syntax.languages.python import PYTHON
from braidwork.workspaces.syntax.languages.rust import RUST

LANGUAGES = {
    **dict.fromkeys([".py", ".pyi"], PYTHON),
    **dict.fromkeys([".js", ".jsx", ".mjs", ".cjs"], JAVASCRIPT),
    **dict.fromkeys([".ts", ".mts", ".cts"], TYPESCRIPT),
    ".tsx": TSX,
    ".go": GO,
    ".rs": RUST,
    **dict.fromkeys([".json", ".jsonc"], JSON),
    ".toml": TOML,
    **dict.fromkeys([".yaml", ".yml"], YAML),
}
