"""Getting the result of each test from the runners that a test command starts.

The command may start a runner through a script or a Makefile, so we do not guess from its text. Every runner
is prepared for each run, through environment variables and the programs in `hooks/`. Afterwards each is asked
what it has to report. To add one, subclass `base.Runner` and list it here.
"""

from roundtable.checks.runners.base import Runner
from roundtable.checks.runners.cargo import Cargo
from roundtable.checks.runners.go import Go
from roundtable.checks.runners.jvm import MavenAndGradle
from roundtable.checks.runners.node import Node
from roundtable.checks.runners.pytest import Pytest
from roundtable.checks.runners.unittest import Unittest

RUNNERS: tuple[type[Runner], ...] = (Pytest, Unittest, Node, Go, Cargo, MavenAndGradle)
