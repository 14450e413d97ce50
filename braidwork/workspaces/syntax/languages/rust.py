"""The table for Rust."""

from braidwork.workspaces.syntax.languages.table import Language, commas

_ROLES = """
    [(attribute_item) (line_comment outer: (_))] @prefix
    (attribute_item (attribute (identifier) @name (#eq? @name "derive") (token_tree) @set)) @import
    (attribute (identifier) @_lints (#any-of? @_lints "allow" "warn" "deny") (token_tree) @set)
    (attribute_item) @positional
    (inner_attribute_item) @member

    (use_declaration (visibility_modifier)? @name argument: (scoped_use_list path: (_) @name))
      @import
    (use_list (scoped_use_list path: (_) @name) @import)
    [(use_declaration) (extern_crate_declaration) (mod_item !body)] @import
    (use_list (_) @import)

    [(function_item name: (_) @name) (function_signature_item name: (_) @name)
     (struct_item name: (_) @name) (enum_item name: (_) @name) (union_item name: (_) @name)
     (trait_item name: (_) @name) (type_item name: (_) @name) (associated_type name: (_) @name)
     (mod_item name: (_) @name) (macro_definition name: (_) @name)] @definition
    (impl_item "impl" @name trait: (_)? @name type: (_) @name) @definition
    [(const_item name: (_) @name) (static_item name: (_) @name)] @key
    (function_item [(visibility_modifier) (identifier) (parameters) (block) "->"] @part)
    (function_item return_type: (_) @part)
    [(declaration_list) (field_declaration_list) (enum_variant_list)] @part
    (enum_variant name: (_) @name) @slot
    ; Any other attribute may give the order of the fields a meaning, as `Ord` and `repr(C)` do.
    ((attribute_item (attribute) @_attribute)
      . [(attribute_item) (line_comment)]*
      . (struct_item body: (_ (field_declaration name: (_) @name) @slot))
      (#not-match? @_attribute
        "^(allow|doc|non_exh|derive.(Clone|Copy|Debug|Default|(Partial)?Eq|Hash|[, ])*.$)"))
    [(field_declaration name: (_) @name) (field_initializer field: (_) @name)
     (shorthand_field_initializer (identifier) @name) (field_pattern name: (_) @name)] @key
    (trait_bounds) @set
    (array_expression !length (_) @item)

    (match_arm pattern: (match_pattern . [
      (scoped_identifier) @name (string_literal) @name (integer_literal) @name
      (tuple_struct_pattern type: (scoped_identifier) @name)
      (struct_pattern type: (scoped_type_identifier) @name)] .)) @case
    (let_declaration pattern: (_) @name) @statement
    [(block (_) @statement) (source_file (_) @statement) (declaration_list (_) @statement)]
"""

_NAMES = """
    [(function_item) (function_signature_item) (closure_expression)] @function
    [(block) (match_arm) (if_expression) (while_expression) (for_expression)] @scope
    (mod_item body: (_) @scope)
    [(impl_item body: (_) @namespace) (trait_item body: (_) @namespace)]

    (use_declaration argument: [(identifier) @binds (scoped_identifier name: (_) @binds)] @to)
    (use_as_clause path: (_) @to alias: (_) @binds)
    (scoped_use_list path: (_) @to
      list: (use_list [(identifier) @binds (scoped_identifier name: (_) @binds)]))
    (scoped_use_list path: [(identifier) @binds (scoped_identifier name: (_) @binds)] @to
      list: (use_list (self)))
    [(function_item name: (_) @binds) (struct_item name: (_) @binds) (enum_item name: (_) @binds)
     (trait_item name: (_) @binds) (type_item name: (_) @binds) (mod_item name: (_) @binds)
     (const_item name: (_) @binds) (static_item name: (_) @binds)
     (macro_definition name: (_) @binds)] @to
    (let_declaration pattern: (identifier) @binds) @to
    [(let_declaration pattern: (_) @declares) (let_condition pattern: (_) @declares)
     (parameter pattern: (_) @declares) (for_expression pattern: (_) @declares)
     (match_pattern . (_) @declares) (closure_parameters (_) @declares)]

    (scoped_identifier name: (_) @label)
    (scoped_type_identifier name: (_) @label)
    (enum_variant name: (_) @label @defines)
    ; In a pattern, a path or a capital letter marks a name that is used, and not bound.
    [(scoped_identifier path: (identifier) @constant)
     (scoped_type_identifier path: (identifier) @constant)]
    ((identifier) @constant (#match? @constant "^[A-Z]"))
    (token_tree ["." "::"] . (identifier) @label)
    [(identifier) (type_identifier)] @uses
    [(field_identifier) (shorthand_field_identifier) (string_content)] @mentions
    (token_tree (string_literal) @interpolates)
    (field_declaration name: (_) @defines) @to
    (declaration_list (_ name: (_) @defines) @to)

    ; Any name with a capital letter may be a trait, whose methods need it to be imported.
    ([(use_declaration argument: (scoped_identifier name: (_) @enables))
      (use_list [(identifier) @enables (scoped_identifier name: (_) @enables)])]
      (#match? @enables "^[A-Z]"))
    [(use_wildcard) (use_as_clause)] @enables
    (impl_item trait: [(type_identifier) @takes (scoped_type_identifier name: (_) @takes)]
      type: [(type_identifier) @takes (generic_type type: (_) @takes)]) @to
    ((attribute_item (attribute (identifier) @_derive (token_tree (identifier) @takes)))
      . [(attribute_item) (line_comment)]*
      . [(struct_item name: (_) @takes) (enum_item name: (_) @takes)]
      (#eq? @_derive "derive") (#match? @takes "^[A-Z]"))
"""

_EFFECTS = r"""
    [(let_declaration pattern: (_) @writes) (assignment_expression left: (_) @writes)
     (compound_assignment_expr left: (_) @writes)] @step
    (expression_statement (call_expression function: (field_expression value: (_) @mutates)) @step)
    (expression_statement [(call_expression) (macro_invocation) (try_expression)] @acts @step)
    (block [(call_expression) (macro_invocation)] @acts @step)
    (await_expression) @acts
    [(return_expression) (break_expression) (continue_expression)] @exits
    (try_expression) @raises
    (macro_invocation macro: (_) @_macro
      (#match? @_macro "^(debug_)?assert|^(panic|bail|ensure|unreachable)$")) @raises @quiet
    (macro_invocation macro: (_) @_macro
      (#match? @_macro "(^|::)(e?println|trace|debug|info|warn|error)$")) @quiet

    (call_expression
      function: [(identifier) @calls (field_expression field: (_) @calls)
        (scoped_identifier name: (_) @calls)]
      arguments: (_) @arguments) @step
    (struct_expression name: (type_identifier) @calls body: (_) @arguments) @step
    (tuple_struct_pattern
      type: [(identifier) @calls (scoped_identifier name: (_) @calls)] @named) @arguments @step
    (field_initializer_list (_) @named)
    [(await_expression (call_expression) @awaited) (try_expression (call_expression) @awaited)]
    (index_expression (integer_literal) .) @indexes

    (function_item name: (_) @of parameters: (_ (parameter type: (_) @required)))
    (function_item (function_modifiers) @promises name: (_) @of)
    (function_item name: (_) @of return_type: (_) @returns)
    (struct_item name: (_) @of body: (_ (field_declaration name: (_) @required)))
    [(const_item name: (_) @of value: (_) @holds) (enum_variant name: (_) @of value: (_) @holds)]
    (enum_variant name: (_) @of @holds !value)
    (attribute (_) @of (token_tree [(string_literal) (char_literal)] @registers))
"""

RUST = Language(
    grammar="tree_sitter_rust:language",
    query=_ROLES + _NAMES + _EFFECTS,
    leaves={"string_literal", "raw_string_literal", "token_tree"},
    delimiters={
        **commas("arguments parameters array_expression use_list set"),
        **commas("enum_variant_list field_declaration_list field_initializer_list"),
        "trait_bounds": " +",
    },
    lists={"array_expression"},
    standalone={"function_item", "impl_item"},
    comments={"line_comment", "block_comment"},
    variables={"identifier", "shorthand_field_identifier"},
)
