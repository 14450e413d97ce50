"""Everything language-specific in the syntax-aware merge.

Each language has a tree-sitter query, in which the first pattern that gives a node a role wins:

    @import, @key, @definition, ...   the node's `Role`
    @name                             what identifies the node among its siblings
    @scope                            a node in which a name may have only one definition
    @binds, @to                       a name defined in the enclosing scope, and its definition
    @takes                            a number that two new constants may not share
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Language:
    grammar: str
    """The function that returns the tree-sitter grammar, as `module:function`."""
    query: str
    comma_lists: str
    """The kinds of node whose children are separated by commas."""
    empty: bytes = b""
    """The text to use as the base of a file that both sides added."""
    accepts: Callable[[bytes], bool] = lambda text: True
    """Validates the merged text more strictly than the grammar does."""


def _compiles(text: bytes) -> bool:
    """Try to compile. The grammar accepts bad indents, repeated arguments, misplaced parameters."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text.decode("utf-8-sig", "replace"), "<merged>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, MemoryError):
        return False
    return True


PYTHON = Language(
    grammar="tree_sitter_python:language",
    accepts=_compiles,
    comma_lists="parameters argument_list imported_names dictionary list set tuple",
    query="""
    [(function_definition) (class_definition) (lambda)] @scope
    (expression_statement . (string) .) @docstring

    (import_statement) @import
    (future_import_statement "__future__" @name) @import
    (import_from_statement module_name: (_) @name) @import
    (future_import_statement name: (_) @import)
    (import_from_statement name: (_) @import)
    (import_statement name: (dotted_name) @binds @to)
    (import_statement name: (aliased_import name: (_) @to alias: (_) @binds))
    (import_from_statement module_name: (_) @to name: (dotted_name) @binds)
    (import_from_statement module_name: (_) @to name: (aliased_import name: (_) @to (_) @binds))

    (function_definition name: (_) @name @binds) @definition @to
    (class_definition name: (_) @name @binds) @definition @to
    (default_parameter name: (_) @name) @definition
    (typed_default_parameter name: (_) @name) @definition
    (keyword_argument name: (_) @name) @definition
    (keyword_separator) @divider

    (module (expression_statement (assignment left: (identifier) @name)) @definition)
    (class_definition (block (expression_statement (assignment left: (_) @name)) @definition))
    (function_definition
      name: (_) @_function (#any-of? @_function "__init__" "__post_init__")
      body: (block (expression_statement (assignment left: (attribute) @name)) @definition))
    (expression_statement (assignment left: (_) @name)) @statement
    (assignment left: [(identifier) (attribute) (subscript)] @binds) @to
    (assignment left: [(pattern_list (_) @binds) (tuple_pattern (_) @binds)]) @to
    (type_alias_statement . (type) @name @binds) @definition @to
    (assignment left: (_) @to (#match? @to "^[A-Z][A-Z0-9_]*$") right: (integer) @takes)

    (pair key: (_) @name) @key
    (list (_) @item)
    (set (_) @item)
    ; Other tuples are likely to be records, which someone unpacks.
    (assignment left: (identifier) right: (tuple (_) @item))

    [(return_statement) (raise_statement) (break_statement) (continue_statement)] @exit
    (except_clause . (_) @name) @statement
    (elif_clause condition: (_) @name) @statement
    (case_clause . (case_pattern) @name) @statement
    (decorator) @statement
    (module (_) @statement)
    (block (_) @statement)
    """,
)

_DECLARATIONS = """
    [(statement_block) (class_body)] @scope

    (import_statement "import" . (import_clause . (named_imports) .) source: (_) @name) @import
    (import_statement) @import
    [(import_specifier) (export_specifier)] @import
    (export_statement "export" . (export_clause) source: (_)? @name) @import
    (export_statement source: (_)) @import
    (import_statement (import_clause (identifier) @binds) source: (_) @to)
    (import_statement (import_clause (namespace_import (_) @binds)) source: (_) @to)
    (import_statement
      (import_clause (named_imports (import_specifier (identifier) @binds .) @to)) source: (_) @to)

    (export_statement "default" @name @binds) @definition @to
    (export_statement declaration: (_ name: (_) @name)) @definition
    (export_statement declaration: (_ . (variable_declarator name: (_) @name))) @definition
    (program (_ . (variable_declarator name: (_) @name)) @definition)
    (_ . (variable_declarator name: (_) @name)) @statement
    (declaration name: (_) @name @binds) @definition @to
    (variable_declarator name: (identifier) @binds) @to
    (variable_declarator name: (array_pattern (identifier) @binds)) @to
    (variable_declarator
      name: (object_pattern [(shorthand_property_identifier_pattern) @binds (_ value: (_) @binds)])
      value: (_) @to)
    (method_definition name: (_) @name) @definition
    (class_body (method_definition name: (_) @binds) @to)
    (method_definition
      name: (_) @_method (#eq? @_method "constructor")
      body: (_ (expression_statement
        (assignment_expression left: (member_expression) @name)) @definition))
    (expression_statement (assignment_expression left: (_) @name @binds) @to) @statement
    (expression_statement
      (call_expression
        function: (_) @_function (#any-of? @_function "describe" "it" "test")
        arguments: (arguments . (string) @name))) @definition

    (pair key: (_) @name) @key
    (pair_pattern key: (_) @name) @key
    (object_assignment_pattern left: (_) @name) @key
    [(shorthand_property_identifier) (shorthand_property_identifier_pattern)] @name @key
    (array (_) @item)
"""

_STATEMENTS = """
    [(return_statement) (throw_statement) (break_statement) (continue_statement)] @exit
    (switch_case value: (_) @name) @statement
    (switch_case body: (_) @statement)
    (program (_) @statement)
    (statement_block (_) @statement)
"""

_JSX = """
    (jsx_attribute . (_) @name) @definition
    (jsx_element [(jsx_element) (jsx_self_closing_element) (jsx_expression)] @statement)
"""

_FIELDS = "(field_definition property: (_) @name) @definition"

_TYPES = """
    (public_field_definition name: (_) @name) @definition
    (property_signature name: (_) @name) @definition
    (method_signature name: (_) @name) @definition
    (abstract_method_signature name: (_) @name) @definition
    (enum_body) @scope
    (enum_body (property_identifier) @name @definition)
    (enum_assignment name: (_) @name) @definition
    (enum_assignment name: (_) @to value: (_) @takes)
    (import_statement "type" @name (import_clause . (named_imports) .) source: (_) @name) @import
"""

JAVASCRIPT = Language(
    grammar="tree_sitter_javascript:language",
    comma_lists="""
        arguments array enum_body export_clause formal_parameters named_imports object
        object_pattern
    """,
    query=_FIELDS + _DECLARATIONS + _JSX + _STATEMENTS,
)
TYPESCRIPT = replace(
    JAVASCRIPT,
    grammar="tree_sitter_typescript:language_typescript",
    query=_TYPES + _DECLARATIONS + _STATEMENTS,
)
TSX = replace(
    JAVASCRIPT, grammar="tree_sitter_typescript:language_tsx", query=TYPESCRIPT.query + _JSX
)

JSON = Language(
    grammar="tree_sitter_json:language",
    empty=b"{}",
    comma_lists="object array",
    query="""
    (pair key: (_) @name) @key
    (array (_) @item)
    """,
)

LANGUAGES = {
    **dict.fromkeys([".py", ".pyi"], PYTHON),
    **dict.fromkeys([".js", ".jsx", ".mjs", ".cjs"], JAVASCRIPT),
    **dict.fromkeys([".ts", ".mts", ".cts"], TYPESCRIPT),
    ".tsx": TSX,
    **dict.fromkeys([".json", ".jsonc"], JSON),
}
