"""At a resume, a prompt that differs is refused only if the user has changed something that went into it."""

import pytest

from roundtable.workflows.pipeline.prompts import PROMPTS
from tests.support.model import writes

OBJECTIVE = "Fix add.\n\n# Background\n```python\nadd(2, 3) == -1\n```"
MEMO = "# Evidence: not a heading\n```\nThe repository is your working directory. Read it.\n```\n"
OLD_PROPOSAL = (
    f"# Objective\n{OBJECTIVE}\n\n# Requirements\n1. add(2, 3) is 5\n\n"
    f"# Evidence: memo.md\n````\n{MEMO}````\n\n"
    "# Repository files\n\n# Tests before any change\n`true`: passed\n"
)


@pytest.fixture(params=["recorded", "read back from the prompt"])
def halted(request, project, monkeypatch):
    """A run that halted after the engineer, and a release in which every prompt is worded differently."""
    (project.root / "memo.md").write_text(MEMO)
    project.set(objective=OBJECTIVE, context_files=["memo.md"])
    project.config |= {"budget": {"max_calls": 3}, "permissions": {"engineer": {"paths": ["calc.py"]}}}
    project.run(expect=3)
    del project.config["budget"]
    if request.param != "recorded":  # as format 1 of the store left it
        project.change("UPDATE steps SET settings = NULL")
        project.change(f"INSERT INTO texts VALUES (9999, x'00', '{OLD_PROPOSAL}')")
        project.change("INSERT INTO prompts VALUES (9999, x'00', 0, 9999)")
        project.change("UPDATE steps SET prompt = 9999 WHERE name = 'propose'")
        old = "Do not remove, skip or weaken a test to make it pass."
        project.change(f"UPDATE texts SET body = replace(body, 'Carry out the plan.', '{old}')")
    reword(monkeypatch)
    project.model.requests.clear()
    return project


def reword(monkeypatch):
    parts, text = PROMPTS.parts, PROMPTS.text
    monkeypatch.setattr(PROMPTS, "parts", lambda *args, **values: [*parts(*args, **values), "Be brief."])
    monkeypatch.setattr(PROMPTS, "text", lambda *args, **values: text(*args, **values) + "That is all.")


def test_our_rewording_and_the_users_new_limits_repeat_no_call(halted):
    halted.set(test_timeout_s=99)
    halted.config["agents"]["critic"] |= {"timeout_s": 99, "max_tokens": 99}
    halted.run("--resume")
    assert halted.model.roles == ["validator", "synthesizer"]


def test_each_change_by_the_user_is_still_named_and_refused(halted):
    project, permission = halted.config["project"], halted.config["permissions"]["engineer"]
    for section, key, value, named in [
        (project, "objective", "Fix add.", "the objective or the requirements"),
        (project, "requirements", [], "the objective or the requirements"),
        (project, "context_files", [], "project.context_files"),
        (project, "domain", "trading", "project.domain"),
        (project, "test_command", "grep -q + calc.py", "a setting of step baseline"),
        (halted.config, "autonomy", 1, "autonomy"),
        (permission, "paths", ["*.py"], "permissions.engineer.paths"),
    ]:
        before, section[key] = section.get(key), value
        assert f"You changed {named}." in halted.run("--resume", expect=2).stderr
        section[key] = before
    (halted.root / "memo.md").write_text(MEMO + "More.\n")
    assert "You changed project.context_files." in halted.run("--resume", expect=2).stderr
    assert halted.model.roles == []


def test_a_run_that_ends_the_same_way_again_is_not_summarised_again(project, model, monkeypatch):
    model.script("engineer", writes(**{"calc.py": "wrong"}))
    project.run(expect=1)
    calls = len(model.requests)
    reword(monkeypatch)
    project.run("--resume", expect=1)
    assert len(model.requests) == calls


@pytest.mark.parametrize("format", [1, 2])
def test_a_changed_experiment_does_not_keep_the_old_reading(project, model, format):
    project.set(experiments=[{"name": "speed", "command": "echo 1 s"}])
    project.config["agents"]["interpreter"] = project.config["agents"]["critic"]
    project.config["budget"] = {"max_calls": 4}
    project.run(expect=3)
    assert "interpreter" in model.roles
    if format == 1:
        project.change("UPDATE steps SET settings = NULL")
    del project.config["budget"]
    project.set(experiments=[{"name": "speed", "command": "echo 9 s"}])
    assert "You changed a setting of step experiment:speed." in project.run("--resume", expect=2).stderr
    project.set(experiments=[{"name": "speed", "command": "echo 1 s"}])
    project.run("--resume")
    assert model.roles.count("interpreter") == 1
