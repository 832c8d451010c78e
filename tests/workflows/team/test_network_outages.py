"""A team pauses while `setup_command` lacks the network, unless a patch has caused its network error."""

import pytest

from roundtable.journal import pauses
from tests.support.team import APPROVE, makes, task
from tests.support.waiting import until

OFFLINE = "npm error request to https://registry.example/left-pad failed, reason: getaddrinfo EAI_AGAIN"


@pytest.fixture
def offline(team, monkeypatch):
    """A file that makes set-up fail with a network error while it exists. So does a file `typo.lock`."""
    monkeypatch.setattr(pauses, "MIN_BACKOFF_S", 0.05)
    file = team.root / "offline"
    team.config["setup_command"] = f"if test -e {file} -o -e typo.lock; then echo '{OFFLINE}'; exit 1; fi"
    team.plan(task("one"))
    return file


@pytest.mark.parametrize(
    "when",
    [
        "landing",
        pytest.param("tests before review", marks=pytest.mark.slow),
        pytest.param("author's workspace", marks=pytest.mark.slow),
    ],
)
def test_a_task_loses_no_round_to_a_set_up_without_a_network(team, model, offline, when):
    team.config["budget"]["max_fix_rounds"] = 0
    team.implement(one=[makes(**{"one.lock": "1\n"})])
    if when == "landing":
        model.script("reviewer", hold := model.hold(APPROVE))
    elif when == "tests before review":
        team.seat("tester")
        model.script("tester", APPROVE)
        team.implement(one=[hold := model.hold(makes(**{"one.lock": "1\n"}))])
    else:
        team.seat_program("implementers", "sh", "-c", "echo 1 > one.lock; echo Made it.", mode="agent")
        model.script("chair", hold := model.hold({"tasks": [task("one")]}))
    run = team.begin()
    hold.wait()
    offline.touch()
    hold.released.set()
    until(lambda: team.events("run.paused") or run.poll() is not None, "the pause")
    offline.unlink()

    assert team.changed_on(run.finish(0)["branch"]) == ["one.lock"]
    (pause,) = team.events("run.paused")
    assert pause["code"] == "network_down"
    assert OFFLINE in pause["text"]


@pytest.mark.slow
def test_a_patch_that_names_a_host_which_does_not_exist_goes_back_to_its_author(team, offline):
    team.implement(
        one=[makes(**{"typo.lock": "1\n"}), makes(**{"one.lock": "1\n"}) | {"delete": ["typo.lock"]}]
    )
    team.go()
    assert OFFLINE in team.asked("implementer")[1].prompt
    assert not team.events("run.paused")


def test_a_set_up_that_has_never_had_a_network_ends_the_run(team, offline):
    offline.touch()
    assert OFFLINE in team.go(expect=2).stderr
    assert not team.events("run.paused")
