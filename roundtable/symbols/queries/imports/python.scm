(import_statement name: [(dotted_name) @module (aliased_import name: (_) @module)])
(import_from_statement
  module_name: (_) @module
  name: [(dotted_name) @member (aliased_import name: (_) @member)])
(import_from_statement module_name: (_) @module (wildcard_import))
