"""What a person should look at in a change's tests, apart from the changed tests that need acceptance."""

from collections.abc import Collection, Iterator, Sequence

from roundtable.checks.attention import Attention, about_files
from roundtable.checks.changed_tests import ChangedTest
from roundtable.checks.suite import Location, SuiteRun
from roundtable.checks.test_code import TestChanges
from roundtable.core.text import listing


def about_tests(
    code: TestChanges, before: SuiteRun, changed: Sequence[ChangedTest], flaky: Collection[str]
) -> list[Attention]:
    """Return the items about removed, shortened and flaky tests, and about the tests' settings."""
    listed = {(test.file, test.name) for test in changed}
    shortened = [at for at in code.shortened() if at not in listed]
    items = [
        *_removed(code, before),
        *_by_file("Lines were removed or rewritten in existing tests of", shortened),
    ]
    if code.settings:
        text = f"The change alters how the tests are run: {listing(code.settings)}."
        items.append(Attention(code="test_settings_changed", text=text, paths=tuple(code.settings)))
    if flaky:
        text = f"These gave different results on the same code: {listing(sorted(flaky), 10)}."
        items.append(Attention(code="flaky", text=text))
    return items


def _removed(code: TestChanges, before: SuiteRun) -> Iterator[Attention]:
    """Report the tests that were removed from files for which the runner lists no tests."""
    reported = {at.file for at in before.locations.values()}
    if not set(code.edited) - reported:
        return
    removed = [at for at in code.removed() if at.file not in reported]
    yield from _by_file("Tests were removed from", [at for at in removed if at.name])
    if before.outcomes is None:
        files = [at.file for at in removed if not at.name]
        yield from about_files("test_changed", "These files of the tests were deleted", files)


def _by_file(remark: str, tests: Sequence[Location]) -> Iterator[Attention]:
    for file in dict.fromkeys(at.file for at in tests):
        names = listing((at.name for at in tests if at.file == file), 10)
        yield Attention(code="test_changed", text=f"{remark} {file}: {names}.", paths=(file,))
