"""Finding the text of each test in a file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from roundtable.checks.test_code.mixed.rust import TEST_ATTRIBUTE, doc_tests
from roundtable.checks.test_code.snapshot import to_bytes
from roundtable.checks.test_code.syntax import block_end, text_of, walk
from roundtable.symbols import symbols_in
from roundtable.symbols.languages import JAVASCRIPT, Language, language_of

_JS_TEST = re.compile(rb"([xf]?it|x?test|specify)\b")
_PLACEHOLDER = re.compile(r"%[sdifjoOp#$]|\$\{[^}]*\}|\$[\w.]+")
_KOTLIN_TEST = re.compile(rb"(?:@[\w.]++(?:\(.*\))?\s++){1,20}(?:\w++ ){0,5}fun\s+(?:`([^`\n]+)`|(\w+))")
_COMMENT = re.compile(r"//|# |#$|/?\*")


class Definition(NamedTuple):
    """A test as it is written."""

    text: str
    body: str  # without its name and layout, so that it stays the same when the test is renamed or moved


class Definitions:
    """The functions in one version of a file, or its tests by title. Those that share a name are joined."""

    def __init__(self, path: str, text: str) -> None:
        self._texts: dict[str, list[str]] = defaultdict(list)
        self.tests: list[str] = []  # the names that belong to tests, and not to helpers
        for name, written, is_test in _functions(path, to_bytes(text)):
            if is_test and name not in self._texts:
                self.tests.append(name)
            self._texts[name].append(written.decode(errors="replace"))

    def get(self, name: str) -> Definition | None:
        """Return the test of this name, or the one whose title gives this name when it is filled in."""
        if name.endswith(" (doc)"):
            name = name.rpartition("::")[2]
        written = name if name in self._texts else next((t for t in self.tests if _fills(name, t)), None)
        if written is None:
            return None
        texts = self._texts[written]
        bodies = (
            re.sub(r"\s", "", re.sub(rf"(?<!\w){re.escape(written)}(?!\w)", "", t, count=1)) for t in texts
        )
        return Definition("\n\n".join(texts), "".join(bodies))


def lost_lines(old: Definition, new: Definition) -> bool:
    """Return whether a line of code is gone from a test, other than by a change of layout."""

    def lines(test: Definition) -> Counter[str]:
        return Counter(
            line for line in map(str.strip, test.text.split("\n")) if line and not _COMMENT.match(line)
        )

    def tokens(test: Definition) -> str:
        return re.sub(r"""[,;"']""", "", test.body)  # formatters add and swap these

    return tokens(old) != tokens(new) and bool(lines(old) - lines(new))


def _fills(name: str, title: str) -> bool:
    """Return whether a name is a title such as `adds %i and %i` with values for its placeholders."""
    first, *others = _PLACEHOLDER.split(title)
    if not (others and name.startswith(first) and name.endswith(others[-1])):
        return False
    at = len(first)
    for part in others:
        if (at := name.find(part, at)) < 0:
            return False
        at += len(part)
    return True


def _functions(path: str, source: bytes) -> Iterator[tuple[str, bytes, bool]]:
    """Yield the name and text of each function, and whether it is a test."""
    language = language_of(path)
    if language and language.family == JAVASCRIPT.family:
        yield from _titled_tests(language, source)
    elif path.endswith(".kt"):
        for found in _KOTLIN_TEST.finditer(source):
            name = (found[1] or found[2]).decode(errors="replace")
            yield name, source[found.start() : block_end(source, found.end())], b"Test" in found[0]
    else:
        if path.endswith(".rs"):
            yield from ((name, written, True) for name, written in doc_tests(source))
        for symbol in symbols_in(path, source):
            name, written = symbol.name.rpartition(".")[2], source[symbol.start_byte : symbol.end_byte]
            if symbol.kind not in ("function", "method"):
                continue
            if not path.endswith(".rs"):
                yield (
                    name,
                    written,
                    name.startswith(("test", "Test", "Example", "Fuzz")) or _is_annotated(written),
                )
            elif TEST_ATTRIBUTE.search(written):  # the function under test may have the same name
                yield name, written, True


def _is_annotated(method: bytes) -> bool:
    return bool(re.search(rb"@[\w.]*Test\b", method))


def _titled_tests(language: Language, source: bytes) -> Iterator[tuple[str, bytes, bool]]:
    for node in walk(language, source):
        if node.type == "call_expression" and _JS_TEST.match(source, node.start_byte):
            arguments = node.child_by_field_name("arguments")
            title = arguments.named_child(0) if arguments and arguments.named_child_count else None
            if title and title.type in ("string", "template_string"):
                name = re.sub(rb"\\(.)", rb"\1", text_of(title, source)[1:-1])
                yield name.decode(errors="replace"), text_of(node, source), True
