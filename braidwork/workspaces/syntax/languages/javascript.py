"""The tables for JavaScript and TypeScript, each with or without JSX."""

from dataclasses import replace

from braidwork.workspaces.syntax.languages.table import Language, commas

_ROLES = """
    (import_statement "import" . (string)) @positional
    (import_statement "import" . (import_clause . (named_imports) .) source: (_) @name) @import
    (import_statement) @import
    [(import_specifier) (export_specifier)] @import
    (export_statement "export" . (export_clause) source: (_)? @name) @import
    (export_statement source: (_)) @import

    (export_statement "default" @name) @definition
    (export_statement declaration: (_ name: (_) @name)) @definition
    (export_statement declaration: (_ . (variable_declarator name: (_) @name))) @definition
    (program (_ . (variable_declarator name: (identifier) @name)) @definition)
    (_ . (variable_declarator name: (identifier) @name)) @statement
    (declaration name: (_) @name) @definition
    (method_definition name: (_) @name) @definition
    (_ parameters: (_) @part)
    (_ parameters: (_) body: (statement_block) @part)
    (_ name: (_) @part body: (_))
    (_ body: (class_body) @part)
    (method_definition
      name: (_) @_method (#eq? @_method "constructor")
      body: (_ (expression_statement (assignment_expression left: (member_expression) @name)) @key))
    (expression_statement (assignment_expression left: (_) @name)) @statement
    (expression_statement
      (call_expression
        function: (_) @_function (#any-of? @_function "describe" "it" "test")
        arguments: (arguments . (string) @name)) @quiet) @definition

    [(pair key: (_) @name) (pair_pattern key: (_) @name)] @key
    (object_assignment_pattern left: (_) @name) @key
    [(shorthand_property_identifier) (shorthand_property_identifier_pattern)] @name @key
    (new_expression constructor: (_) @_class (#eq? @_class "Set") (arguments (array) @set))
    (array (_) @item)

    ; A case that falls through depends on the one after it.
    (switch_case value: [(string) (number) (member_expression)] @name [
      (return_statement) (throw_statement) (break_statement)
      (statement_block [(return_statement) (throw_statement) (break_statement)] .)] .) @case
    (switch_case body: (_) @statement)
    (program (_) @statement)
    (statement_block (_) @statement)
"""

_NAMES = """
    [(function_declaration) (function_expression) (generator_function_declaration)
     (arrow_function) (method_definition)] @function
    [(statement_block) (for_statement) (for_in_statement) (catch_clause)] @scope
    (class_body) @namespace

    (import_statement (import_clause (identifier) @binds) source: (_) @to)
    (import_statement (import_clause (namespace_import (_) @binds)) source: (_) @to)
    (import_statement
      (import_clause (named_imports (import_specifier (identifier) @binds .) @to)) source: (_) @to)
    (export_statement "default" @binds) @to
    (declaration name: (_) @binds) @to
    (variable_declarator name: (identifier) @binds) @to
    (variable_declarator name: (array_pattern (identifier) @binds)) @to
    (variable_declarator
      name: (object_pattern [(shorthand_property_identifier_pattern) @binds (_ value: (_) @binds)])
      value: (_) @to)
    (class_body (method_definition name: (_) @binds) @to)
    (expression_statement (assignment_expression left: (member_expression) @binds) @to)
    (variable_declarator name: (_) @declares)
    [(arrow_function parameter: (_) @declares) (catch_clause parameter: (_) @declares)]
    (for_in_statement left: (_) @declares)

    [(identifier) (shorthand_property_identifier)] @uses
    [(property_identifier) (private_property_identifier) (string_fragment)] @mentions
    [(shorthand_property_identifier_pattern) @mentions (pair key: (_) @defines)]
    (method_definition name: (_) @defines) @to
    (assignment_expression left: (member_expression property: (_) @defines)) @to
    (assignment_expression left: (member_expression object: (this) property: (_) @takes))
    (import_statement "import" . (string) @enables)
"""

_EFFECTS = r"""
    [(assignment_expression left: (_) @writes) (augmented_assignment_expression left: (_) @writes)
     (update_expression argument: (_) @writes)] @step
    (_ (variable_declarator name: (_) @writes)) @step
    (expression_statement
      (call_expression function: (member_expression object: (_) @mutates)) @step)
    (expression_statement [(call_expression) (new_expression) (unary_expression)] @acts @step)
    [(await_expression) (yield_expression)] @acts
    [(return_statement) (break_statement) (continue_statement)] @exits
    (throw_statement) @raises
    (call_expression function: (_) @_function (#match? @_function "^(expect|assert)\\b"))
      @raises @quiet
    (call_expression function: (_) @_function
      (#match? @_function "^(this\\.)?(console|log|logger)\\.")) @quiet

    (call_expression function: [(identifier) @calls (member_expression property: (_) @calls)]
      arguments: (arguments) @arguments) @step
    (await_expression (call_expression) @awaited)
    [(subscript_expression index: (number)) (variable_declarator name: (array_pattern))] @indexes
    (for_in_statement right: (identifier) @iterates)
    (call_expression function: (_) @_function arguments: (arguments (identifier) @iterates)
      (#any-of? @_function "Object.entries" "Object.keys" "Object.values"))

    (_ "async" @promises name: (_) @of)
    (method_definition ["get" "static"] @promises name: (_) @of)
    (variable_declarator name: (_) @of value: (_ "async" @promises))
    (variable_declarator name: (identifier) @of value: (_) @holds (#match? @of "^[A-Z][A-Z0-9_]*$"))
    (export_statement
      (_ (variable_declarator name: (_) @of value: [(number) (string) (binary_expression)] @holds)))
    (pair key: (_) @of value: [(number) (string) (binary_expression)] @holds)
    (decorator (call_expression function: (_) @of arguments: (arguments . (string) @registers)))
    (decorator
      [(identifier) @decorates (member_expression) @decorates (_ function: (_) @decorates)])
"""

_JSX = """
    (jsx_attribute . (_) @name) @key
    (jsx_element [(jsx_element) (jsx_self_closing_element) (jsx_expression)] @item)
"""


def _signatures(parameter: str) -> str:
    parameters = f"parameters: (formal_parameters {parameter})"
    return f"""
    (_ name: (_) @of {parameters})
    (variable_declarator name: (_) @of value: (_ {parameters}))
    """


_UNTYPED = """
    (field_definition property: (_) @name @defines) @key @to
    (field_definition "static" property: (_) @of value: (_) @holds)
    (formal_parameters [(identifier) (object_pattern) (array_pattern) (rest_pattern)] @declares)
    (formal_parameters (assignment_pattern left: (_) @declares))
""" + _signatures("[(identifier) @required (assignment_pattern left: (_) @optional)]")

_TYPED = """
    (import_statement "type" @name (import_clause . (named_imports) .) source: (_) @name) @import
    [(public_field_definition name: (_) @name @defines)
     (property_signature name: (_) @name @defines)] @key @to
    [(method_signature name: (_) @name @defines)
     (abstract_method_signature name: (_) @name @defines)] @definition @to
    (enum_body (property_identifier) @name @slot @defines @of @holds)
    (enum_assignment name: (_) @name @defines @of value: (_) @holds) @key
    (public_field_definition "static" name: (_) @of value: (_) @holds)
    (union_type) @set
    (class_body (decorator) @prefix)
    (_ return_type: (_) @part)
    (_ name: (_) @of return_type: (_) @returns)
    [(required_parameter pattern: (_) @declares) (optional_parameter pattern: (_) @declares)]
    (type_parameter name: (_) @declares)
    (type_identifier) @uses
""" + _signatures("""[
      (required_parameter pattern: (identifier) @required !value)
      (required_parameter pattern: (identifier) @optional value: (_))
      (optional_parameter pattern: (identifier) @optional)]""")

_COMMON = _ROLES + _NAMES + _EFFECTS

JAVASCRIPT = Language(
    grammar="tree_sitter_javascript:language",
    query=_UNTYPED + _COMMON + _JSX,
    leaves={"string", "template_string", "regex"},
    delimiters={
        **commas("arguments array enum_body export_clause formal_parameters named_imports"),
        **commas("object object_pattern"),
        "union_type": " |",
    },
    lists={"array"},
    variables={"identifier", "shorthand_property_identifier_pattern", "type_identifier"},
    optional_separators={"class_body", "interface_body", "object_type"},
    standalone={"function_declaration", "export_statement", "expression_statement"},
    chains={"union_type"},
)
TYPESCRIPT = replace(
    JAVASCRIPT, grammar="tree_sitter_typescript:language_typescript", query=_TYPED + _COMMON
)
TSX = replace(
    JAVASCRIPT, grammar="tree_sitter_typescript:language_tsx", query=TYPESCRIPT.query + _JSX
)
