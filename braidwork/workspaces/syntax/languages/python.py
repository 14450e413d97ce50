"""The table for Python."""

import warnings

from braidwork.workspaces.syntax.languages.table import Language, Tail, commas

_ROLES = """
    (expression_statement . (string) .) @docstring

    (import_from_statement (wildcard_import)) @positional
    (import_statement) @import
    (future_import_statement "__future__" @name) @import
    (import_from_statement module_name: (_) @name) @import
    (future_import_statement name: (_) @import)
    (import_from_statement name: (_) @import)

    [(function_definition name: (_) @name) (class_definition name: (_) @name)] @definition
    (type_alias_statement . (type) @name) @definition
    (function_definition [(identifier) (parameters) (type) (block)] @part)
    (function_definition "->" @part)
    (class_definition [(identifier) (argument_list) (block)] @part)
    (parameters
      [(keyword_separator) (list_splat_pattern)]
      [(default_parameter name: (_) @name) (typed_default_parameter name: (_) @name)] @key)
    [(default_parameter name: (_) @name) (typed_default_parameter name: (_) @name)] @slot
    (keyword_separator) @divider
    (keyword_argument name: (_) @name) @key
    (pair key: (_) @name) @key

    (module (expression_statement (assignment left: (identifier) @name)) @key)
    (class_definition (block (expression_statement
      [(assignment left: (_) @name type: (_)) (assignment left: (_) @name right: (call))]) @slot))
    (class_definition (block (expression_statement (assignment left: (_) @name)) @key))
    (function_definition
      name: (_) @_function (#any-of? @_function "__init__" "__post_init__")
      body: (block (expression_statement (assignment left: (attribute) @name)) @key))
    (expression_statement (assignment left: (_) @name)) @statement

    (set) @set
    (comparison_operator ["in" "not in"] . [(list) (tuple)] @set)
    (call function: (_) @_function (#any-of? @_function "set" "frozenset" "isinstance")
      arguments: (argument_list [(list) (tuple)] @set .))
    (call function: (attribute attribute: (_) @_function (#eq? @_function "parametrize"))
      arguments: (argument_list . (_) . (list) @set))
    (except_clause . (tuple) @set)
    (list (_) @item)

    (elif_clause
      condition: (comparison_operator . (_) @name . "==" . [(string) (integer)] @name .)) @case
    (case_clause . (case_pattern [(string) (integer)]) @name . (block)) @case
    (module (_) @statement)
    (block (_) @statement)
"""

_NAMES = """
    [(function_definition) (lambda)] @function
    (class_definition) @namespace
    [(list_comprehension) (set_comprehension) (dictionary_comprehension) (generator_expression)]
      @scope

    (import_statement name: (dotted_name . (_) @declares) @binds @to)
    (import_statement name: (aliased_import name: (_) @to alias: (_) @binds))
    (import_from_statement module_name: (_) @to name: (dotted_name (_) @binds))
    (import_from_statement module_name: (_) @to name: (aliased_import name: (_) @to (_) @binds))
    [(function_definition name: (_) @binds) (class_definition name: (_) @binds)] @to
    (type_alias_statement . (type (identifier) @binds)) @to
    (assignment left: [(identifier) (attribute) (subscript)] @binds) @to
    (assignment left: [(pattern_list (_) @binds) (tuple_pattern (_) @binds)]) @to
    (parameters [(identifier) (list_splat_pattern) (dictionary_splat_pattern)] @declares)
    (lambda_parameters (identifier) @declares)
    (typed_parameter . (_) @declares)
    [(default_parameter name: (_) @declares) (typed_default_parameter name: (_) @declares)]
    [(for_statement left: (_) @declares) (for_in_clause left: (_) @declares)]
    (as_pattern_target) @declares
    (named_expression name: (_) @declares)

    (attribute attribute: (_) @label)
    (keyword_argument name: (_) @label) @named
    (import_from_statement module_name: (dotted_name (_) @label))
    (relative_import (dotted_name (_) @label))
    (identifier) @uses
    (string_content) @mentions
    (class_definition (block [
      (function_definition name: (_) @defines)
      (decorated_definition (function_definition name: (_) @defines))
      (expression_statement (assignment left: (identifier) @defines))] @to))
    (assignment left: (attribute attribute: (_) @defines)) @to
    (assignment left: (attribute object: (_) @_self (#eq? @_self "self") attribute: (_) @takes))
    (import_statement name: (dotted_name (_) (_)) @enables)
    (future_import_statement name: (_) @enables)
    (import_from_statement (wildcard_import)) @enables
    (assignment left: (identifier) @restricts (#eq? @restricts "__slots__"))
    (pair key: (string) @defines)
"""

_EFFECTS = r"""
    [(assignment left: (_) @writes) (augmented_assignment left: (_) @writes)] @step
    (delete_statement (_) @writes) @step
    (expression_statement (call function: (attribute object: (_) @mutates)) @step)
    (expression_statement [(call) (await) (yield)] @acts @step)
    (assignment right: [(await) (yield)] @acts)
    [(with_item) (delete_statement) (global_statement) (nonlocal_statement)] @acts
    [(return_statement) (break_statement) (continue_statement)] @exits
    [(raise_statement) (assert_statement)] @raises
    (call function: (_) @_function
      (#match? @_function "^(self\\.)?_?(assert|validate|verify|require|check)")) @raises @quiet
    (call function: (_) @_function
      (#match? @_function "^(print$|(self\\.)?_?(log|logger|logging|warnings)\\.)")) @quiet

    (call function: [(identifier) @calls (attribute attribute: (_) @calls)]
      arguments: (_) @arguments) @step
    (await (call) @awaited)
    (dictionary_splat) @named
    (subscript subscript: [(integer) (unary_operator) (slice)]) @indexes
    (assignment left: [(pattern_list) (tuple_pattern)] right: (identifier)) @indexes
    (call function: (_) @_function (#eq? @_function "zip")) @indexes
    (for_statement right: [(identifier) @iterates (attribute attribute: (_) @iterates)
      (call function: (attribute
        object: [(identifier) @iterates (attribute attribute: (_) @iterates)]))])
"""

_PARAMETERS = """
    parameters: (parameters [
      (identifier) @required
      (typed_parameter . (identifier) @required)
      (default_parameter name: (_) @optional)
      (typed_default_parameter name: (_) @optional)])
    (#not-match? @required "^(self|cls)$")
"""

_INTERFACES = f"""
    (function_definition name: (_) @of {_PARAMETERS})
    (class_definition name: (_) @of (block
      (function_definition name: (_) @_function (#eq? @_function "__init__") {_PARAMETERS})))
    (class_definition name: (_) @of (block (expression_statement
      (assignment left: (_) @required type: (_) .))))
    (class_definition name: (_) @of (block (expression_statement
      (assignment left: (_) @optional type: (_) right: (_)))))
    (function_definition "async" @promises name: (_) @of)
    (function_definition name: (_) @of return_type: (_) @returns)
    (decorated_definition (decorator (_) @promises) (function_definition name: (_) @of)
      (#match? @promises "(property|method|contextmanager)$"))

    (assignment left: (identifier) @of right: (_) @holds (#match? @of "^_?[A-Z][A-Z0-9_]*$"))
    (class_definition (block (expression_statement
      (assignment left: (_) @of !type right: [(integer) (string)] @holds))))
    (pair key: (_) @of value: [(integer) (string)] @holds)
    (decorator (call function: (_) @of arguments: (argument_list . (string) @registers)))
    (decorator (call function: (_) @of arguments: (argument_list (keyword_argument
      name: (_) @_key (#any-of? @_key "path" "rule") value: (string) @registers))))
    (decorator [(identifier) @decorates (attribute) @decorates (call function: (_) @decorates)])
    (class_definition superclasses: (_) @_bases (#match? @_bases "(Enum|Flag|Choices)[,)]")
      body: (block (expression_statement (assignment left: (_) @of right: [
        (string) @claims (integer) @claims (float) @claims
        (expression_list . (_) @claims) (tuple . (_) @claims)]))))
"""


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
    query=_ROLES + _NAMES + _EFFECTS + _INTERFACES,
    leaves={"string"},
    delimiters=commas("parameters argument_list imported_names dictionary list set tuple"),
    lists={"list", "tuple"},
    blank={"line_continuation"},
    wrappers={"decorated_definition"},
    standalone={"function_definition", "class_definition", "decorated_definition"},
    indented={"block"},
    tails=dict.fromkeys(
        ["import_from_statement", "future_import_statement"], Tail("import", "imported_names")
    ),
    accepts=_compiles,
)
