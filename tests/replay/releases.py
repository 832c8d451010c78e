"""The published releases that are replayed. Each version is a change to the one before it."""

from typing import NamedTuple


class Package(NamedTuple):
    language: str
    name: str
    versions: str
    tooling: dict | None = None  # in place of detection, where the archive lacks what its own scripts need


_JEST_WITHOUT_LINT = {
    "setup_command": "npm install --no-package-lock --legacy-peer-deps",
    "test_command": "npx jest",
}

PACKAGES = [
    Package("python", "cachetools", "4.2.4 5.0.0 5.3.3 5.4.0 5.5.0"),
    Package("python", "colorama", "0.4.5 0.4.6"),
    Package("python", "inflection", "0.4.0 0.5.1"),
    Package("python", "pathspec", "0.11.1 0.11.2 0.12.1"),
    Package("python", "sqlparse", "0.4.4 0.5.0 0.5.1 0.5.3"),
    Package("python", "toolz", "0.12.0 0.12.1 1.0.0"),
    Package("python", "xmltodict", "0.13.0 0.14.2"),
    Package("javascript", "@fastify/error", "4.0.0 4.1.0 4.2.0"),
    Package("javascript", "fastq", "1.17.1 1.18.0 1.19.1"),
    Package("javascript", "minimist", "1.2.3 1.2.5 1.2.6"),
    Package("javascript", "ts-dedent", "2.0.0 2.1.1 2.2.0", _JEST_WITHOUT_LINT),
    # The versions of Go and Rust code are those of Debian's packages.
    Package("go", "dustin/go-humanize", "1.0.0-3 1.0.1-1"),
    Package("go", "google/uuid", "1.2.0-1 1.3.0-1 1.6.0-1"),
    Package("go", "gorilla/mux", "1.7.4-1 1.8.0-1 1.8.1-1"),
    Package("go", "hashicorp/go-version", "1.2.0-1 1.3.0-1 1.6.0-1"),
    Package("go", "mattn/go-shellwords", "1.0.10-2 1.0.12-1"),
    Package("rust", "shell-words", "1.0.0-1 1.1.0-1"),
    Package("rust", "shlex", "0.1.1-1+b1 1.1.0-1 1.3.0-1"),
    Package("rust", "strsim", "0.9.3-1 0.10.0-1 0.11.1-1"),
    Package("rust", "version-check", "0.9.2-1 0.9.4-1 0.9.5-1"),
    Package("rust", "xmlparser", "0.11.0-1 0.13.5-1 0.13.6-1"),
]

# The tests that fail in a release and are gone from the next. As the rules require, the plan names them.
FAILING_AND_REMOVED = {("xmlparser", "0.11.0-1"): ["src/lib.rs::map_err_at (doc)"]}
