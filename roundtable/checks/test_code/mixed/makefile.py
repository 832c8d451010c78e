"""The rules and variables of a Makefile that the test command's targets use."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from roundtable.checks.test_code.mixed.spans import Span, SpanFormat
from roundtable.checks.test_code.snapshot import to_bytes, to_text

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
# A line with its continuations, and the recipe below it.
_STATEMENT = re.compile(rb"(?m)^[^\s#](?:\\\n|.)*(?:(?:\n(?:#.*)?)*\n[ \t](?:\\\n|.)*)*")
_VARIABLE = re.compile(rb"([\w.-]+)\s*[:+?!]*=")
_RULE = re.compile(rb"([^:=\n]+)::?((?:\\\n|[^\n;])*)")
_REFERENCE = re.compile(rb"\$[({]([\w.-]+)")
_ALWAYS_USED = {b"SHELL", b"MAKEFLAGS", b"PATH", b".SHELLFLAGS", b".DEFAULT_GOAL", b".IGNORE", b".ONESHELL"}
_COMPILES = re.compile(rb"\$@|\$[({](CC|CXX)\b|\s-o\s")


class _Statement(NamedTuple):
    found: re.Match[bytes]
    names: list[bytes]  # the targets or the variable that it defines; none for a directive such as `export`
    needs: list[bytes]


class Makefile(SpanFormat):
    """A Makefile, of which `targets` are run. Rules that compile the code are not test settings."""

    holds_tests = False

    def __init__(self) -> None:
        self.targets: set[str] = set()

    def recipes(self, text: str) -> str:
        """Return the text of the rules and variables that the targets use."""
        return to_text(b"\n".join(span.content for span in self.scan(to_bytes(text))))

    def scan(self, source: bytes) -> Iterator[Span]:
        statements = [_statement(found) for found in _STATEMENT.finditer(source)]
        rules = [each.names for each in statements if each.names and not _VARIABLE.match(each.found[0])]
        wanted = {to_bytes(target) for target in self.targets}
        if not any(wanted.intersection(names) for names in rules):  # make runs the first rule
            wanted.update(next((names for names in rules if not names[0].startswith(b".")), ()))
        wanted |= _ALWAYS_USED
        statements = [
            each for each in statements if wanted & {*each.names} or not _COMPILES.search(each.found[0])
        ]
        while True:
            used = [each for each in statements if not each.names or wanted.intersection(each.names)]
            if not (more := {name for each in used for name in each.needs} - wanted):
                break
            wanted |= more
        for found, names, _ in used:
            yield Span(tuple(names or [found[0]]), *found.span(), found[0])


def _statement(found: re.Match[bytes]) -> _Statement:
    references = _REFERENCE.findall(text := found[0])
    if variable := _VARIABLE.match(text):
        return _Statement(found, [variable[1]], references)
    if (rule := _RULE.match(text)) and not text.startswith((b"export", b"override", b"%")):
        return _Statement(found, rule[1].split(), rule[2].split() + references)
    return _Statement(found, [], references)
