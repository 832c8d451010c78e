(import_statement source: (string) @module)
(import_statement (_ (string) @module)) ; TypeScript's `import a = require("a")`
(export_statement source: (string) @module)
(call_expression function: (import) arguments: (arguments . (string) @module))
(call_expression
  function: (identifier) @callee
  arguments: (arguments . (string) @module)
  (#eq? @callee "require"))
