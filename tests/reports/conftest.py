"""One finished run of each kind, shared by the tests that only read it. Every agent in them is hostile."""

import contextlib
from contextlib import closing

import pytest

from tests.reports.pages import HOSTILE, HOSTILE_NAME, LEAKED_TOKEN
from tests.support.model import FIXED, PLAN, Error, FakeModel, writes
from tests.support.project import Project
from tests.support.table import Table
from tests.support.team import APPROVE, Team, makes, task


@contextlib.contextmanager
def _opened(kind, tmp_path_factory):
    place = tmp_path_factory.mktemp("report")
    with (
        closing(FakeModel()) as model,
        closing(kind(place, model, in_process=True)) as project,
    ):
        yield project


@pytest.fixture(scope="package")
def pipeline(tmp_path_factory):
    with _opened(Project, tmp_path_factory) as project:
        project.set(objective=f"Fix add {HOSTILE}", test_command="cat calc.py; env; grep -q 'a + b' calc.py")
        project.set(secrets_allowed_in=["*txt.py"])
        project.config["budget"] = {"max_calls": 14}
        files = {"calc.py": FIXED, HOSTILE_NAME: f"{HOSTILE}\ntoken = '{LEAKED_TOKEN}'\n"}
        check = {"requirement": 1, "met": True, "evidence": HOSTILE}
        project.model.script("proposer", Error(500, HOSTILE), PLAN | {"summary": HOSTILE, HOSTILE: [HOSTILE]})
        project.model.script("engineer", writes(**files))
        project.model.script("validator", {"checks": [check]})
        project.model.script(
            "synthesizer", {"summary": f"See {project.repo}/calc.py and {project.home}/notes"}
        )
        project.run()
        yield project


@pytest.fixture(scope="package")
def debate(tmp_path_factory):
    with _opened(Table, tmp_path_factory) as table:
        table.script(
            ann=[HOSTILE, {"ranking": [1, 2], "reason": HOSTILE}],
            bob=["Tabs."],
            cat=["Spaces.", {"ranking": [2, 1], "reason": "It is long."}],
            observer=f"They differ. {HOSTILE}",
        )
        table.debate("--vote", "--title", HOSTILE, agents="ann,bob,cat")
        # 5 MB, which is more than a seat would take of plain ASCII.
        table.change(
            "UPDATE texts SET body = replace(hex(zeroblob(1000000)), '00', 'word ') WHERE body = 'Tabs.'"
        )
        yield table


@pytest.fixture(scope="package")
def team(tmp_path_factory):
    with _opened(Team, tmp_path_factory) as team:
        team.policy("high_risk_paths: [auth.txt]")
        team.plan(
            task("one", "file:one.txt") | {"body_md": HOSTILE}, task("auth", "file:auth.txt", after=[1])
        )
        team.implement(one=[makes(**{"one.txt": "draft\n"}), makes(**{"one.txt": f"{HOSTILE}\n"})])
        team.model.script("reviewer", {"vote": "revise", "reason_md": HOSTILE}, APPROVE)
        team.go(expect=1)
        yield team
