(function_declaration name: (_) @name) @function
(method_declaration
  receiver: (parameter_list (parameter_declaration type: (_) @receiver))
  name: (_) @name) @method

(type_spec name: (_) @name type: (struct_type)) @struct
(type_spec name: (_) @name type: (interface_type)) @interface
(type_spec name: (_) @name) @type
(type_alias name: (_) @name) @type
(type_spec type: (interface_type (method_elem name: (_) @name) @method))

; `var a, b = f()` is one text, so it goes by its first name.
(source_file (const_declaration (const_spec . name: (_) @name) @constant) (#not-eq? @name "_"))
(source_file (var_declaration (var_spec . name: (_) @name) @variable) (#not-eq? @name "_"))
(source_file (var_declaration (var_spec_list (var_spec . name: (_) @name) @variable)) (#not-eq? @name "_"))
