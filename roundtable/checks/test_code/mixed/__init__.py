"""Files that hold both code and tests, or both dependencies and test settings."""

from typing import Protocol


class Mixed(Protocol):
    """A format of file in which only some parts are for the tests."""

    @property
    def holds_tests(self) -> bool:
        """Whether those parts are tests. Otherwise they are settings."""

    def test_side(self, text: str) -> object:
        """Return a value that is equal for two versions of a file if their parts for the tests are."""

    def combine(self, code: str, tests: str) -> str:
        """Return the version `code` of a file, with the parts for the tests that the version `tests` has."""
