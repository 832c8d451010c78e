"""Telling a change's tests and test settings from its code, so that either can be put back as it was.

What a file is follows from its path, its contents and the test command, never from what the author says.
"""

from roundtable.checks.test_code.changes import TestChanges
from roundtable.checks.test_code.definitions import Definition

__all__ = ["Definition", "TestChanges"]
