import random

import pytest

from roundtable.core.errors import InvalidReply
from roundtable.workflows.team.replies import Plan, validate_plan
from tests.support.team import task


@pytest.mark.parametrize(
    ("tasks", "fault"),
    [
        ([], "the plan has no tasks"),
        ([task("a", after=[2]), task("b", after=[1])], "in a cycle: 1 → 2 → 1"),
        ([task("a", after=[1])], "in a cycle: 1 → 1"),
        ([task("a", after=[0])], "task 1 depends on task 0, but they run from 1 to 1"),
        (
            [task("a"), task("b", "symbol:calc.py#nope")],
            "task 2 names an unknown resource, symbol:calc.py#nope",
        ),
        ([task("a", "file:../outside")], "unknown resource, file:../outside"),
        ([task("a", "function:calc.py#add")], "its type must be one of file, directory"),
        ([task("a", "calc.py")], "is not a resource id"),
        ([task(" ")], "task 1 has no title"),
        ([task("a")] * 201, "the plan has 201 tasks"),
    ],
)
def test_a_plans_faults_are_named(tmp_path, tasks, fault):
    (tmp_path / "calc.py").write_text("def add(): ...\n")
    with pytest.raises(InvalidReply, match=fault):
        validate_plan(Plan(tasks=tasks), tmp_path)


def test_a_plan_is_taken_just_if_its_tasks_have_an_order(tmp_path):
    chance, verdicts = random.Random(7), set()
    for _ in range(200):
        numbers = range(1, chance.randint(2, 7))
        needs = {each: [other for other in numbers if chance.random() < 0.15] for each in numbers}
        done = set()
        for _ in numbers:
            done |= {each for each in numbers if done.issuperset(needs[each])}
        try:
            is_taken = bool(
                validate_plan(Plan(tasks=[task("t", after=needs[each]) for each in numbers]), tmp_path)
            )
        except InvalidReply:
            is_taken = False
        assert is_taken == (len(done) == len(numbers)), needs
        verdicts.add(is_taken)
    assert verdicts == {True, False}


def test_a_bad_plan_goes_back_once_and_then_fails(team, model):
    model.script("chair", {"tasks": [task("a", after=[2]), task("b", after=[1])]}, {"tasks": []})
    result = team.go(expect=1)
    assert model.roles == ["chair", "chair"]
    assert "in a cycle" in model.prompts("chair")[1]
    assert "chair-1 gave no plan that can be used. fake: the plan has no tasks" in result.stderr
    assert (result["status"], result["branch"], team.statuses()) == ("failed", None, {})
    assert "roundtable/" not in team.cli("runs").stdout

    team.plan(task("one"))
    assert team.subjects(team.go("--resume")["branch"]) == ["one"]


def test_what_a_team_lacks_is_named_before_any_call(team, model):
    whole = dict(team.config)
    nowhere = f"unix://{team.root}/no-engine.sock"
    team.env["DOCKER_HOST"] = nowhere
    for change, problem in [
        ({"budget": {"max_rounds": 2}}, "--auto needs at least one cap"),
        ({"agents": {"implementers": {"provider": "fake"}}}, "the team has no chair and no reviewer"),
        (
            {"agents": whole["agents"] | {"chair": {"provider": "fake", "agent": "plan"}}},
            "no agents of its own",
        ),
        ({"sandbox": {}}, nowhere.removeprefix("unix://")),
        ({"setup_command": "echo no such package; false"}, "no such package"),
        ({"test_command": "not-a-program"}, "the tests cannot start"),
    ]:
        team.config = whole | change
        assert problem in team.go(expect=2).stderr
    team.config = whole
    team.policy("approvals_required: 2")
    assert "asks for 2 approvals, and only 1 can vote" in team.go(expect=2).stderr
    assert "--auto needs --goal" in team.cli("run", "--auto", expect=2).stderr
    assert not model.requests
