"""The table for Go."""

from braidwork.workspaces.syntax.languages.table import Language, commas

_ROLES = """
    (package_clause "package" @name) @docstring
    (import_declaration "import" @name (import_spec_list)) @import
    [(import_declaration) (import_spec)] @import

    (function_declaration name: (_) @name) @definition
    (method_declaration receiver: (_ (_ type: [(pointer_type (_) @name) (type_identifier) @name
      (generic_type) @name])) name: (_) @name) @definition
    (source_file (type_declaration . (_ name: (_) @name)) @definition)
    (source_file (_ ["const" "var"] . [(const_spec . (_) @name) (var_spec . (_) @name)]) @key)
    (source_file [(const_declaration) (var_declaration) (type_declaration)] @definition)
    [(type_spec name: (_) @name) (method_elem name: (_) @name)] @definition
    (const_spec . (_) @name !value) @slot
    [(const_spec . (_) @name) (var_spec . (_) @name)] @key
    (field_declaration . (_) @name) @slot
    (keyed_element . (_) @name) @key
    (interface_type (type_elem) @member)
    (_ parameters: (_) @part)
    (_ result: (_) @part)
    (_ parameters: (_) body: (_) @part)
    (_ name: (_) @part parameters: (_))

    (composite_literal type: [(slice_type) (implicit_length_array_type)]
      body: (_ (literal_element) @item))
    (expression_switch_statement !value (expression_case) @positional)
    (expression_case
      value: (expression_list . [(interpreted_string_literal) (int_literal) (identifier)
        (selector_expression)] .) @name) @case
    (expression_statement (call_expression
      function: (_) @_function (#eq? @_function "t.Run")
      arguments: (_ . (interpreted_string_literal) @name)) @quiet) @definition
    (statement_list [(short_var_declaration left: (_) @name) (assignment_statement left: (_) @name)]
      @statement)
    (statement_list (_) @statement)
"""

_NAMES = """
    [(function_declaration) (method_declaration) (func_literal)] @function
    [(block) (if_statement) (for_statement) (expression_switch_statement) (type_switch_statement)
     (expression_case) (type_case) (default_case) (communication_case) (function_type)
     (method_elem)] @scope

    (import_spec name: (package_identifier) @binds path: (_) @to)
    (import_spec !name path: (_ (_) @binds @module) @to)
    (function_declaration name: (_) @binds) @to
    [(type_spec name: (_) @binds) (type_alias name: (_) @binds)] @to
    [(const_spec (identifier) @binds) (var_spec (identifier) @binds)] @to
    (short_var_declaration
      left: (_ (identifier) @binds (#not-match? @binds "^(err|ok)$"))) @to
    [(short_var_declaration left: (_) @declares) (range_clause left: (_) @declares)
     (type_switch_statement alias: (_) @declares) (receive_statement left: (_) @declares)]
    [(parameter_declaration (identifier) @declares)
     (variadic_parameter_declaration (identifier) @declares)]

    (keyed_element . (literal_element (identifier) @label))
    [(identifier) (type_identifier) (package_identifier)] @uses
    [(field_identifier) (interpreted_string_literal_content)] @mentions
    [(field_declaration (field_identifier) @defines) (method_declaration name: (_) @defines)
     (method_elem name: (_) @defines)] @to
    (import_spec name: [(blank_identifier) (dot)] path: (_) @enables)
"""

_EFFECTS = r"""
    [(short_var_declaration left: (_ (_) @writes)) (assignment_statement left: (_ (_) @writes))
     (inc_statement (_) @writes) (dec_statement (_) @writes)] @step
    (statement_list (var_declaration (var_spec (identifier) @writes) @step))
    (expression_statement
      (call_expression function: (selector_expression operand: (_) @mutates)) @step)
    (expression_statement (_) @acts @step)
    [(go_statement) (defer_statement) (send_statement)] @acts
    [(return_statement) (break_statement) (continue_statement) (goto_statement)
     (fallthrough_statement)] @exits
    (call_expression function: (_) @_function
      (#match? @_function "^(panic$|t\\.(Fatal|Error)|(require|assert)\\.)")) @raises @quiet
    (call_expression function: (_) @_function
      (#match? @_function "^(log|slog|logger)\\.(Print|Debug|Info|Warn|Error)")) @quiet

    (call_expression function: [(identifier) @calls (selector_expression field: (_) @calls)]
      arguments: (_) @arguments) @step
    (composite_literal type: (type_identifier) @calls body: (_) @arguments) @step
    (keyed_element) @named
    (index_expression index: (int_literal)) @indexes

    (_ name: (_) @of parameters: (_ (parameter_declaration) @required))
    (_ name: (_) @of result: (_) @returns)
    (type_spec name: (_) @of (struct_type (_ (field_declaration . (_) @optional))))
    (const_spec . (_) @of value: (_) @holds)
    (const_spec . (_) @of @holds !value)
    (keyed_element . (_) @of . (_ [(int_literal) (interpreted_string_literal)]) @holds)
    (field_declaration tag: (_ (_) @registers @of))
"""

GO = Language(
    grammar="tree_sitter_go:language",
    query=_ROLES + _NAMES + _EFFECTS,
    leaves={"interpreted_string_literal", "raw_string_literal"},
    delimiters=commas("argument_list parameter_list literal_value"),
    lists={"literal_value"},
    standalone={"function_declaration", "method_declaration"},
    inlined={"statement_list"},
)
