"""Each kind of run sends prompts that start alike, and marks what will be read again."""

import pytest

from tests.support.model import ACCEPT, FIXED, PLAN, REVISE, writes
from tests.support.prompt_cache import by_marks, by_prefix, marked, read_share
from tests.support.table import speaker
from tests.support.team import makes, task, title_of
from tests.workflows.acceptance.helpers import MARK, RIGHT, with_a_test_writer
from tests.workflows.pipeline.follow_ups import all_met
from tests.workflows.review.helpers import finding, found, plant, review

LIBRARY = {
    f"lib/part{part}.py": "".join(
        f"def add_{part}_{n}(a, b):\n    return a + b + {n}\n\n\n" for n in range(60)
    )
    for part in range(30)
}
TOPIC = "Tabs or spaces? " * 300


def on_claude(project):
    project.commit(LIBRARY)
    getattr(project, "defaults", project.config)["providers"]["fake"]["sdk"] = "anthropic"


def reads(model):
    """Return each request's role, and the kilobytes that it reads from Claude's cache."""
    return [(role, use.read // 1000) for role, use in zip(model.roles, by_marks(model.requests), strict=True)]


def shows_the_fixed_file(prompt):
    return f"calc.py:\n```\n{FIXED}```" in prompt and "before this change" not in prompt


def test_a_pipelines_roles_and_its_follow_up_read_what_the_proposer_has_cached(project, model):
    on_claude(project)
    model.script("critic", REVISE, ACCEPT)
    model.script("engineer", None, writes(**{"calc.py": f"{FIXED}# commutes\n"}))
    model.script("validator", all_met)
    project.run()
    assert read_share(by_marks(model.requests)) > 0.6
    assert "as they were before this change" in model.prompts("validator")[0]
    project.cli("continue", "Say that it commutes", "--json")
    for role, kilobytes in reads(model)[1:]:
        assert kilobytes >= {"synthesizer": 0, "validator": 10}.get(role, 40), role
    assert f"not the one above):\n```\n{FIXED}```" in model.prompts("engineer")[1]


def test_a_plan_whose_files_push_out_the_proposers_has_its_own_cached(project, model):
    on_claude(project)
    others = {f"{name}.txt": f"{name} lorem ipsum\n" * 900 for name in ("north", "south", "west")}
    project.commit(others)
    model.script("proposer", PLAN | {"steps": [f"Follow {path}" for path in others]})
    project.run()
    assert dict(reads(model))["engineer"] > 45
    assert not any(text in model.prompts("proposer")[0] for text in others.values())
    assert all(text in model.prompts("engineer")[0] for text in others.values())


def test_a_repair_extends_the_prompt_and_is_held_to_the_schema(project, model):
    on_claude(project)
    model.script("critic", "It looks fine.", ACCEPT)
    project.run()
    first, repair = (request for request in model.requests if request.role == "critic")
    assert repair.prompt.startswith(first.prompt)
    assert ["output_config" in each.body for each in (first, repair)] == [False, True]
    assert not marked(repair)


def test_a_seat_that_is_alone_on_its_model_pays_for_no_write_and_keeps_its_schema(project, model):
    on_claude(project)
    project.config["agents"]["validator"]["model"] = "another"
    project.run()
    assert [each.role for each in model.requests if marked(each)] == ["proposer", "critic", "engineer"]
    assert "output_config" in model.requests[3].body
    assert shows_the_fixed_file(model.prompts("validator")[0])


def test_a_validator_is_shown_the_files_as_they_are_now_if_too_little_would_be_cached(project, model):
    project.run()
    assert shows_the_fixed_file(model.prompts("validator")[0])


def test_a_run_that_only_plans_marks_nothing_for_its_engineer(project, model):
    on_claude(project)
    project.config["autonomy"] = 1
    project.config["agents"]["critic"]["model"] = "another"
    project.run()
    assert "proposer" in model.roles
    assert not any(map(marked, model.requests))


def test_the_test_writer_reads_the_cache_and_never_sees_the_change(tasks, model):
    with_a_test_writer(tasks)
    on_claude(tasks)
    for agent in tasks.defaults["agents"].values():
        agent["model"] = "m"
    model.script("engineer", RIGHT | {"files": [*RIGHT["files"], {"path": "a.txt", "content": "the patch"}]})
    tasks.do()
    (writer,), (engineer,) = (
        [it for it in model.requests if it.role == role] for role in ("test writer", "engineer")
    )
    assert marked(writer) == marked(engineer) != []
    assert "the patch" not in writer.prompt
    assert MARK not in engineer.prompt


def test_a_teams_seats_read_what_the_chair_has_cached_after_tasks_have_landed(team, model):
    on_claude(team)
    team.plan(task("one", "file:calc.py"), task("two", "file:calc.py", after=[1]))
    model.script("implementer", lambda request: makes(**{"calc.py": f"{FIXED}# {title_of(request)}\n"}))
    team.go(goal="Fix add in calc.py")
    assert [role for role, kilobytes in reads(model) if kilobytes < 25] == ["chair"]
    assert f"not the one above):\n```\n{FIXED}# one\n```" in team.asked("implementer", "two")[0].prompt


def test_a_reviewer_that_mends_a_test_is_sent_the_same_change_first(tasks, model):
    plant(tasks)
    model.script("reviewer", found(finding("It is broken", "assert (")), found())
    review(tasks, "--agents", "ann")
    assert by_prefix(model.requests)[1].read >= model.requests[0].prompt.index("# Your task")


@pytest.mark.parametrize("models", [("m", "m", "m"), ("a", "b", "c")])
def test_a_debate_reads_all_that_its_model_was_last_sent_and_writes_nothing_unread(table, model, models):
    table.config["providers"]["fake"]["sdk"] = "anthropic"
    for (name, agent), each in zip(table.config["agents"].items(), models, strict=True):
        agent |= {"model": each, "prompt": f"Speak as {name} would."}
    model.script(None, lambda _: f"{len(model.requests)} " * 50)
    table.debate("--rounds", "3", prompt=TOPIC, agents="ann,bob,cat")
    cached = dict.fromkeys(models, 0)
    for request, use in zip(model.requests, by_marks(model.requests), strict=True):
        assert use.read == cached[request.body["model"]]
        cached[request.body["model"]] += use.written
        assert use.read + use.written > len(TOPIC)
    for each in cached:
        assert by_marks([it for it in model.requests if it.body["model"] == each])[-1].written == 0
    assert speaker(model.requests[-1]) == "observer"
