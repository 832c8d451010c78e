"""How an error becomes a line of `doctor`'s report."""

import pytest

from roundtable.core.errors import ConfigError
from roundtable.doctor.finding import Finding
from roundtable.doctor.programs import examine_sandbox
from roundtable.sandbox import SandboxConfig


def test_a_finding_takes_the_cause_and_the_fix_from_the_errors_fields():
    error = ConfigError("it said `no; never`", fix="ask again")
    assert str(error) == "it said `no; never`; ask again"
    assert Finding.from_error("x", error) == Finding("x", "problem", "it said `no; never`", "ask again")


@pytest.mark.parametrize("kind", [ConfigError, OSError])
def test_an_error_without_a_fix_is_shown_whole(kind):
    assert Finding.from_error("x", kind("one; two")) == Finding("x", "problem", "one; two")


def test_a_sandbox_that_is_not_ready_is_reported_with_its_fix(tmp_path):
    no_bwrap = examine_sandbox(SandboxConfig(kind="bubblewrap"))
    assert no_bwrap.detail == "bwrap is not on PATH"
    assert no_bwrap.fix.startswith("install the package `bubblewrap`")

    engine = f"unix://{tmp_path}/missing.sock"
    no_engine = examine_sandbox(SandboxConfig(kind="container", engine=engine))
    assert no_engine.detail == f"the container engine at {engine} is not running"
    assert no_engine.fix.startswith("start it (")
