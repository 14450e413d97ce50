"""The tables for JSON, TOML and YAML."""

import tomllib

from braidwork.workspaces.syntax.languages.table import Language, commas


def _is_toml(text: bytes) -> bool:
    """Try to load. The grammar accepts a table or a dotted key that is defined twice."""
    try:
        tomllib.loads(text.decode("utf-8-sig"))
    except ValueError:
        return False
    return True


def _is_yaml(text: bytes) -> bool:
    """Try to load, but build no objects. The grammar accepts an alias with no anchor."""
    import yaml

    try:
        list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.YAMLError:
        return False
    return True


JSON = Language(
    grammar="tree_sitter_json:language",
    query="""
    ; Of the conditions in a package's `exports`, the first that holds is taken.
    (pair key: (string (_) @_map) (#any-of? @_map "exports" "imports") value: (object [
      (pair key: (_) @name) @item
      (pair value: (object (pair key: (_) @name) @item))
      (pair value: (object (pair value: (object (pair key: (_) @name) @item))))])
      (#match? @name "^.[a-z]"))
    (pair key: (_) @name @defines) @key
    (array (_) @item)
    (string) @mentions
    (pair key: (_) @of value: [(number) (string)] @holds)
    """,
    leaves={"string"},
    delimiters=commas("object array"),
    lists={"array"},
    unordered={b"files", b"include", b"exclude", b"required"},
    empty=b"{}",
)

TOML = Language(
    grammar="tree_sitter_toml:language",
    query="""
    (pair . (_) @name @defines) @key
    ; Such a table belongs to the last `[[bin]]` above it.
    ((table . (dotted_key . (_) @_kind)) @positional
      (#any-of? @_kind "bin" "test" "bench" "example"))
    (table . (_) @name) @section
    ((table_array_element . (_) @_kind) @member (#any-of? @_kind "bin" "test" "bench" "example"))
    (table_array_element) @item
    (array (_) @item)
    [(string) (bare_key) (quoted_key)] @mentions
    (pair . (_) @of . [(integer) (string)] @holds)
    """,
    leaves={"string", "quoted_key"},
    delimiters=commas("array inline_table"),
    lists={"array"},
    unordered={b"features", b"members", b"select", b"ignore", b"include", b"exclude"},
    open_ended={"table", "table_array_element", "pair"},
    accepts=_is_toml,
)

YAML = Language(
    grammar="tree_sitter_yaml:language",
    query="""
    [(block_mapping_pair key: (_) @name @defines) (flow_pair key: (_) @name @defines)] @key
    (block_sequence_item) @item
    (flow_sequence (_) @item)
    [(plain_scalar) (single_quote_scalar) (double_quote_scalar)] @mentions
    (anchor (anchor_name) @binds) @to
    (alias_name) @uses
    (block_mapping_pair key: (_) @of
      value: (flow_node [(plain_scalar) (single_quote_scalar) (double_quote_scalar)]) @holds)
    """,
    leaves={"plain_scalar", "single_quote_scalar", "double_quote_scalar", "block_scalar"},
    delimiters=commas("flow_sequence flow_mapping"),
    lists={"flow_sequence", "block_sequence"},
    unordered={b"needs", b"branches", b"enable", b"disable", b"required", b"ports"},
    aligned={"block_mapping", "block_sequence"},
    open_ended={
        *("document", "block_node", "block_scalar", "block_mapping", "block_mapping_pair"),
        *("block_sequence", "block_sequence_item"),
    },
    accepts=_is_yaml,
)
