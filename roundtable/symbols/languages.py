"""The supported languages and their parsing settings. Their tree-sitter queries are in queries/."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath


@dataclass(frozen=True)
class Language:
    """How to parse one language and find the extent of its definitions."""

    grammar: str
    queries: tuple[str, ...]  # files in queries/. Where two patterns match one node, the earlier counts
    keywords: str  # a pattern for the words that start a definition
    wrappers: tuple[str, ...] = ()  # nodes around a definition that are part of its text
    prefixes: tuple[str, ...] = ()  # nodes before a definition that are part of its text

    @property
    def family(self) -> str:
        """The name shared by languages that import each other's files, such as JavaScript and TypeScript."""
        return self.queries[0]


PYTHON = Language("python", ("python",), "async|class|def", wrappers=("decorated_definition",))
GO = Language(
    "go",
    ("go",),
    "const|func|type|var",
    wrappers=("type_declaration", "const_declaration", "var_declaration"),
)
RUST = Language(
    "rust",
    ("rust",),
    r"async|const|enum|fn|impl\S*|mod|pub\S*|static|struct|trait|type|unsafe",
    prefixes=("attribute_item",),
)
JAVA = Language(
    "java",
    ("java",),
    "abstract|class|enum|final|interface|public|record",
    wrappers=("field_declaration", "constant_declaration"),
)
JAVASCRIPT = Language(
    "javascript",
    ("ecmascript", "javascript"),
    "abstract|async|class|const|declare|enum|export|function|interface|let|namespace|type|var",
    wrappers=(
        "lexical_declaration",
        "variable_declaration",
        "expression_statement",
        "ambient_declaration",
        "export_statement",
    ),
    prefixes=("decorator",),
)
TYPESCRIPT = replace(JAVASCRIPT, grammar="typescript", queries=("ecmascript", "typescript"))
TSX = replace(TYPESCRIPT, grammar="tsx")

_BY_EXTENSION = {
    **dict.fromkeys((".py", ".pyi"), PYTHON),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), JAVASCRIPT),
    **dict.fromkeys((".ts", ".mts", ".cts"), TYPESCRIPT),
    ".tsx": TSX,
    ".go": GO,
    ".rs": RUST,
    ".java": JAVA,
}


def language_of(path: str) -> Language | None:
    """Return a file's language by its extension, or None if it is not supported."""
    return _BY_EXTENSION.get(PurePosixPath(path).suffix.lower())


def is_supported(path: str) -> bool:
    return language_of(path) is not None
