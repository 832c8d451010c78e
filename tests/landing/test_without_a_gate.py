"""Each gate's test fails when the gate is removed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from roundtable.landing.gates import GATES

pytestmark = pytest.mark.long

# A pytest plugin. The gate's test runs its table in process, and so without the gate.
WITHOUT = """
import roundtable.landing.gates as gates
gates.GATES = tuple(gate for gate in gates.GATES if gate.__name__ != {name!r})
"""


@pytest.mark.parametrize("name", [gate.__name__ for gate in GATES])
def test_its_test_fails(tmp_path, name):
    (tmp_path / "sabotage.py").write_text(WITHOUT.format(name=name))
    top = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "sabotage", "-x", f"tests/landing/test_gates.py::test_{name}"],
        cwd=top,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stdout
    assert any(
        words in done.stdout
        for words in (
            "DID NOT RAISE",
            "did not match",
            "assert ['human_approval']",
            "assert ['security_review']",
        )
    ), done.stdout
