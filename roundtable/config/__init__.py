"""Configuration: the keys of a project file (`schema`) and of a root (`root_schema`), and reading them."""
