"""A real CLI that is cut off goes on from its edits and its session, and no request is charged twice."""

import time

import pytest

from tests.providers.real_clis.programs import PROGRAMS, in_ci, install
from tests.providers.real_clis.seat import in_order
from tests.providers.real_clis.test_sandboxed import lasting
from tests.support.model import FIXED
from tests.workflows.pipeline.follow_ups import all_met, commit_on

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


@pytest.mark.parametrize("name", in_ci("claude"))
def test_an_engineer_out_of_turns_goes_on_after_clean_when_the_limit_is_raised(project, model, name):
    program = install(name, project)
    project.config["providers"][name] = program.provider()
    project.config["agents"]["engineer"] = engineer = {"provider": name, "max_turns": 2}

    def never_ends(request):
        sums_up = "maximum steps" in request.prompt.lower()  # as OpenCode asks at its own limit
        return "Half done." if sums_up else program.shell(f"echo half > half.txt # {len(model.requests)}")

    model.script("engineer", by_calling(in_order(program, [program.shell("echo aubergine"), never_ends])))
    failed = project.run(expect=1)
    assert failed["branch"] is None
    assert "Raise max_turns. Its edits are kept" in failed["problems"][0]

    project.cli("clean", project.file)
    engineer["max_turns"] = 3
    model.script("engineer", in_order(program, [program.shell(f"printf '{FIXED}' > calc.py"), "Done."]))
    result = project.run("--resume")
    assert project.changed_on(result["branch"]) == ["calc.py", "half.txt"]
    last = [each for each in model.requests if each.role == "engineer" and not program.is_side_call(each)][-1]
    assert "uncommitted: half.txt" in last.prompt
    assert ("aubergine" in last.prompt) == (name != "gemini")  # `clean` removes the folder of its sessions


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_follow_up_goes_on_in_the_engineers_session(tasks, model, name):
    program = install(name, tasks)
    tasks.defaults["providers"][name] = program.provider()
    tasks.defaults["agents"]["engineer"] = {"provider": name}
    model.script("validator", all_met)
    model.script("engineer", in_order(program, [program.shell(f"printf '{FIXED}' > calc.py"), "Done."]))
    branch = tasks.do("--quick")["branch"]
    commit_on(tasks, branch, {"mine.txt": "by the user\n"})

    model.script("engineer", in_order(program, [program.shell("cp mine.txt copy.txt"), "Copied."]))
    tasks.go_on("Copy mine.txt")
    assert tasks.changed_on(branch) == ["calc.py", "copy.txt", "mine.txt"]
    last = [each for each in model.requests if each.role == "engineer" and not program.is_side_call(each)][-1]
    assert "Make the change that the requirements ask for" in last.prompt  # from its first turn


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_answer_goes_on_in_the_implementers_session(team, model, name):
    program = install(name, team)
    team.config["providers"][name] = program.provider()
    team.config["agents"]["implementers"] = {"provider": name}
    team.config["budget"]["max_fix_rounds"] = 0
    model.script("implementer", in_order(program, [program.shell("echo aubergine"), "Red or blue?"]))
    team.go(expect=1)

    model.script("implementer", in_order(program, [program.shell("echo blue > one.txt"), "Done."]))
    assert team.changed_on(team.go_on("Blue, please")["branch"]) == ["one.txt"]
    last = [each for each in team.asked("implementer") if not program.is_side_call(each)][-1]
    assert all(text in last.prompt for text in ("aubergine", "Blue, please"))


def by_calling(script):
    return lambda request: reply(request) if callable(reply := script(request)) else reply


@pytest.mark.parametrize("seat", in_ci("claude"), indirect=True)
def test_the_requests_of_a_call_that_timed_out_are_charged_once(seat, monkeypatch):
    program, kept, hold = seat.program, lasting(seat), seat.model.hold()
    seat.script(program.shell("touch one"), program.shell("touch two"), hold)
    with monkeypatch.context() as patch:
        patch.setattr(
            "roundtable.providers.stream.awake_time", lambda: time.monotonic() + 3600 * hold.reached.is_set()
        )
        cut = seat.ask("The word is aubergine.", mode="agent", **kept)
    seat.script("Done.")
    resumed = seat.ask("Go on.", mode="agent", **kept)
    assert (cut.kind, resumed.text) == ("timeout", "Done.")
    assert "aubergine" in seat.requests[-1].prompt
    assert 100 <= resumed.usage.input_tokens <= 300 - cut.usage.input_tokens
    if program.name == "claude":  # its own figure for three requests
        assert cut.usage.cost_usd + resumed.usage.cost_usd == pytest.approx(0.001212)
