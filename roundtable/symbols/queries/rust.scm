(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @function
(macro_definition name: (_) @name) @macro

(struct_item name: (_) @name) @struct
(union_item name: (_) @name) @union
(enum_item name: (_) @name) @enum
(trait_item name: (_) @name) @trait
(type_item name: (_) @name) @type
(associated_type name: (_) @name) @type
(impl_item type: (_) @receiver) @impl
(mod_item name: (_) @name) @module

(const_item name: (_) @name (#not-eq? @name "_")) @constant
(static_item name: (_) @name) @variable
