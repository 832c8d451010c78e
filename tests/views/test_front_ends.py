"""Front ends only present views, and the quick commands import little."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import roundtable

PACKAGE = Path(roundtable.__file__).parent
READING_THE_STORE = re.compile(
    r"sqlite3|\.snapshot\(|\.execute\(|\bmatching\(|\bSELECT\b|\.facts\.get\(|\.facts\["
)


@pytest.mark.parametrize("front_end", ["cli", "tui", "reports"])
def test_a_front_end_does_not_read_the_store_itself(front_end):
    files = [path for pattern in ("*.py", "*.md", "*.html") for path in (PACKAGE / front_end).rglob(pattern)]
    assert files
    assert [
        str(path.relative_to(PACKAGE)) for path in files if READING_THE_STORE.search(path.read_text())
    ] == []


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("cli.claims cli.sessions cli.hook cli.completion views.events", r"pydantic"),
        ("cli.debate_run cli.verdict views.debates", r"roundtable\.(workflows\.team|landing|reports)"),
        ("cli.run cli.history cli.verdict providers.request_factory agents.seat", r"genai_prices"),
        ("reports.pipeline", r"roundtable\.(workflows\.debate|workflows\.team\.results|landing)"),
    ],
)
def test_what_must_start_quickly_imports_only_what_it_needs(modules, unwanted):
    imports = ", ".join(f"roundtable.{name}" for name in modules.split())
    command = [sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)"]
    imported = subprocess.run(command, env={}, capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in imported if re.match(unwanted, name)] == []
