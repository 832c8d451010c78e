"""Reads and validates configuration: a project file (`schema`) and a root's config.yaml (`root_schema`)."""
