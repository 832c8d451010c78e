(class_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @record
(enum_declaration name: (_) @name) @enum
(interface_declaration name: (_) @name) @interface
(annotation_type_declaration name: (_) @name) @interface

(method_declaration name: (_) @name) @method
(annotation_type_element_declaration name: (_) @name) @method
(constructor_declaration name: (_) @name) @constructor
(compact_constructor_declaration name: (_) @name) @constructor

(enum_constant name: (_) @name) @constant
(constant_declaration (variable_declarator name: (_) @name) @constant)
(field_declaration (modifiers "static" "final") (variable_declarator name: (_) @name) @constant)
(field_declaration (modifiers "final" "static") (variable_declarator name: (_) @name) @constant)
