(class_definition name: (_) @name) @class
(function_definition name: (_) @name) @function
(module (type_alias_statement . (type [(identifier) @name (generic_type . (identifier) @name)])) @type)

(module (assignment left: (identifier) @name) @constant (#match? @name "^_*[A-Z][A-Z0-9_]*$"))
(module (assignment left: [(identifier) @name (tuple_pattern . (identifier) @name .)]) @variable)
