"""The limits of pipelines, debates and teams, at and just past each, and ten times their usual input."""

import json
import sys

import pytest

from tests.support.model import FIXED, PLAN, writes
from tests.support.project import QUICK_TEST
from tests.support.team import task

pytestmark = [pytest.mark.long, pytest.mark.real_processes]
MIB = 2**20


def prints(expression):
    return f'{sys.executable} -c "import sys; sys.stdout.write({expression})"'


def test_a_project_file_of_one_mib(project):
    project.save()
    text = project.file.read_text()
    for size, status in ((MIB, 0), (MIB + 1, 2)):
        project.file.write_text(f"{text}#".ljust(size, "x"))
        result = project.start(save=False).finish(status)
    assert "over the limit of 1 MiB" in result.stderr


def test_a_project_file_past_20000_values(project):
    def values(data):
        inner = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
        return 1 + sum(map(values, inner))

    project.set(env={})
    project.set(env={f"V{n}": "a" for n in range(20_001 - values(project.config))})
    assert "past the limit of 20,000 values" in project.run(expect=2).stderr


def test_context_files_and_instructions(project, model):
    project.commit({"AGENTS.md": "Q" * 20_001})
    project.write({"at": "W" * 20_000, "past": "Y" * 20_001, "most": "Z" * 16 * MIB}, project.root)
    project.set(context_files=["at", "past", "most"])
    said, prompt = project.run().stderr, model.prompts("proposer")[0]
    assert [f"characters of {name} are" in said for name in ("at", "past", "most")] == [False, True, True]
    assert all(letter * 20_000 in prompt and letter * 20_001 not in prompt for letter in "QWYZ")
    project.write({"most": "Z" * (16 * MIB + 1)}, project.root)
    assert "over the limit of 16 MiB" in project.run(expect=2).stderr


def test_a_reply_of_two_million_characters(project, model):
    model.script("proposer", *(json.dumps(PLAN).rjust(size, "é") for size in (2_000_001, 2_000_000)))
    assert "over the limit of 2,000,000 characters" in project.run().report
    assert model.roles.count("proposer") == 2


@pytest.mark.parametrize(("size", "status"), [(64 * MIB, 0), (64 * MIB + 1, 1)])
def test_64_mib_of_test_output(project, size, status):
    project.set(test_command=f"{QUICK_TEST} && {prints(f'{size} * chr(10)')}")
    project.config["budget"] = {"max_fix_rounds": 0}
    assert ("stopped after 64 MiB" in project.run(expect=status).report) == bool(status)


@pytest.mark.parametrize(("size", "is_read"), [(64 * MIB, True), (64 * MIB + 1, False)])
def test_a_junit_report_of_64_mib(project, size, is_read):
    cases = "".join(f'<testcase classname="tests.test_calc" name="test_{n}"/>' for n in range(50_000))
    project.write({"junit.xml": f"<testsuite>{cases}</testsuite>".ljust(size)}, project.root)
    project.set(test_command=f"cp {project.root}/junit.xml .; {QUICK_TEST}", test_report="junit.xml")
    assert ("50000 passed" in project.run().report) == is_read


def test_a_pipeline_with_ten_times_of_everything(project, model):
    numbers, prose = range(1, 101), "Words of some length. " * 100
    project.commit({f"src/{n // 100}/m{n}.py": f"def add_{n}():\n    return {n}\n" for n in range(5000)})
    project.set(objective=prose * 10, requirements=[f"{n}. {prose[:300]}" for n in numbers])
    criteria = [{"requirement": n, "text": prose[:300]} for n in numbers]
    model.script("proposer", PLAN | {"steps": [prose] * 100, "acceptance_criteria": criteria})
    model.script("engineer", writes(**{"calc.py": FIXED}, **{f"new/{n}.txt": prose * 5 for n in numbers}))
    model.script("validator", {"checks": [{"requirement": n, "met": True, "evidence": "e"} for n in numbers]})
    assert len(project.changed_on(project.run()["branch"])) == 101


def test_26_agents_and_50_rounds(table):
    names = [f"agent{n}" for n in range(27)]
    table.config["agents"] = {name: {"provider": "fake", "model": name} for name in names}
    table.config["debate"] = {"maxRounds": 50}
    assert "at most 26" in table.debate(agents=",".join(names), expect=2).stderr
    table.debate(agents=",".join(names[:26]))
    assert "ceiling is 50" in table.debate("--rounds", "51", agents="agent0,agent1", expect=2).stderr
    table.model.requests.clear()
    table.debate("--rounds", "50", agents="agent0,agent1")
    assert len(table.model.requests) == 101


def test_a_prompt_of_a_million_characters(table):
    def debate(prompt, expect):
        (file := table.root / "prompt").write_text(prompt)
        with file.open() as stdin:
            return table.launch("debate", "-", "--agents", "ann,bob", stdin=stdin).finish(expect)

    prompt = ("word 🙂 " * 10**6)[: 10**6 - 1] + "?"
    debate(prompt, 0)
    assert "over the limit of 1,000,000 characters" in debate(f"{prompt}?", 2).stderr


def test_a_plan_of_200_tasks_and_a_long_goal(team):
    tasks = [task(f"t{n}", f"file:t{n}.txt", after=[n] if n else []) for n in range(201)]
    tasks[0]["resources"] = [f"file:t{n}.txt" for n in range(200)]
    team.model.script("chair", {"tasks": tasks}, {"tasks": tasks[:200]})
    team.config["budget"] = {"max_calls": 6}
    team.go(goal="Finish the project. " * 5000, expect=3)
    assert "201 tasks; give 1 to 200" in team.asked("chair")[1].prompt
    statuses = list(team.statuses().values())
    assert (len(statuses), "done" in statuses) == (200, True)
