"""The test settings in the build files of Maven and Gradle."""

import re
from collections.abc import Iterator

from roundtable.checks.test_code.mixed.spans import Span, SpanFormat, without_layout
from roundtable.checks.test_code.snapshot import to_bytes, to_text
from roundtable.checks.test_code.syntax import block_end

_MAVEN_SETTING = re.compile(
    rb"(?s)<!--.*?-->"
    rb"|(?P<plugin><plugin>(?:(?!</plugin>).)*?maven-(?:surefire|failsafe)-plugin.*?</plugin>)"
    rb"|<(?P<tag>skipTests|skipITs|test|groups|excludedGroups|argLine|testFailureIgnore|testSourceDirectory"
    rb"|testResources|testExcludes|testIncludes|(?:maven\.test|surefire|failsafe)\.[\w.]+)\s*>.*?</(?P=tag)\s*>"
)
_MAVEN_DEPENDENCIES = re.compile(rb"(?s)<plugin>.*?</plugin>|(<dependencies>.*?</dependencies>)")
# A statement about the task or the source set `test`, but not a dependency such as `testImplementation`.
_GRADLE_SETTING = re.compile(
    rb"""(?m)^[ \t]*(?:(?:tasks\.|sourceSets\.)?(?:test|testing|compileTest\w+)\b"""
    rb"""|(?:tasks|sourceSets|gradle)\b[^\n{]*(?:\bTest\b|["']test["']|[tT]askNames|taskGraph)).*"""
)


class _Maven(SpanFormat):
    holds_tests = False

    def scan(self, source: bytes) -> Iterator[Span]:
        for found in _MAVEN_SETTING.finditer(source):
            if found["plugin"] or found["tag"]:
                content = re.sub(rb"<version>.*?</version>", b"", without_layout(found[0]))
                yield Span((found["tag"] or b"plugin",), *found.span(), content, None)

    def combine(self, code: str, tests: str) -> str:
        combined = super().combine(code, tests)
        if self.test_side(combined) == self.test_side(tests):
            return combined
        # A setting was removed, perhaps with the elements around it. Carry over the dependencies instead.
        ours, theirs = (_dependencies(to_bytes(text)) for text in (code, tests))
        if not (ours and theirs):
            return tests
        return to_text(theirs.string[: theirs.start()] + ours[0] + theirs.string[theirs.end() :])


def _dependencies(pom: bytes) -> re.Match[bytes] | None:
    """Find a project's own list of dependencies, which comes after any managed ones."""
    found = [each for each in _MAVEN_DEPENDENCIES.finditer(pom) if each[1]]
    return found[-1] if found else None


class _Gradle(SpanFormat):
    holds_tests = False

    def scan(self, source: bytes) -> Iterator[Span]:
        end = 0
        while found := _GRADLE_SETTING.search(source, end):
            end = block_end(source, found.start()) if b"{" in found[0] else found.end()
            content = without_layout(source[found.start() : end])
            yield Span((content.partition(b"{")[0],), found.start(), end, content)


def format_of(name: str) -> SpanFormat | None:
    """Return the format of a build file with this name, or None if it is not one."""
    if name == "pom.xml":
        return _Maven()
    return _Gradle() if name.endswith((".gradle", ".gradle.kts")) else None
