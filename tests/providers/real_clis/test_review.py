"""`roundtable review`, with two real CLIs as its reviewers."""

import pytest

from tests.providers.real_clis.programs import call, install
from tests.providers.real_clis.seat import in_order
from tests.workflows.review.helpers import IMAGINED, MEAN, PYTEST, REAL, found, plant, review

pytestmark = [pytest.mark.slow, pytest.mark.real_processes]


def test_two_vendors_read_the_repository_and_their_findings_are_tested(tasks, model):
    claude, codex = programs = [install(name, tasks) for name in ("claude", "codex")]
    plant(tasks, {"stats.py": MEAN})
    tasks.defaults = {"providers": {each.name: each.provider() for each in programs}, "test_command": PYTEST}
    claudes = in_order(claude, [claude.read("calc.py"), call("StructuredOutput", **found(REAL))])
    codexs = in_order(codex, [codex.read("calc.py"), found(IMAGINED)])
    model.script("reviewer", lambda request: (claudes if "/messages" in request.path else codexs)(request))

    result = review(tasks, expect=1)

    verdicts = [(each["agents"], each["status"]) for each in result["findings"]]
    assert verdicts == [(["claude"], "confirmed"), (["codex"], "refuted")]
    readers = {request.path for request in model.requests if "return a - b" in str(request.body)}
    assert len(readers) == 2
    assert tasks.git("status", "--porcelain") == ""
