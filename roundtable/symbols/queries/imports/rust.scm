; A `use` is a tree. These are its leaves.
(use_declaration argument: [(identifier) (scoped_identifier) (use_wildcard)] @module)
(use_list [(identifier) (scoped_identifier) (use_wildcard) (self)] @module)
(use_as_clause path: (_) @module)

(extern_crate_declaration name: (_) @module)
(mod_item name: (_) @submodule !body)
