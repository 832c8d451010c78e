"""Two commands on one store: the first owns the supervisor, and the second is its guest."""

import signal

import psutil
import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.real_processes


@pytest.fixture
def owner_and_guest(project, model):
    """Two commands with a run each, both held at the critic, under the first one's supervisor."""
    holds = [model.hold(), model.hold()]
    model.script("critic", *holds, None)
    commands = []
    for hold in holds:
        commands.append(project.start(save=not commands))
        hold.wait()
    assert not psutil.Process(commands[1].pid).children()
    return *commands, holds


def test_an_owner_stays_for_its_guest(owner_and_guest):
    owner, guest, holds = owner_and_guest
    holds[0].released.set()
    until(lambda: "staying to supervise" in owner.progress)
    holds[1].released.set()
    assert [command.finish(0)["calls"] for command in (owner, guest)] == [5, 5]


@pytest.mark.parametrize("how", ["SIGKILL", pytest.param("Ctrl-C twice", marks=pytest.mark.slow)])
def test_a_guest_takes_over_when_the_owner_goes(owner_and_guest, model, how):
    owner, guest, _ = owner_and_guest
    if how == "SIGKILL":
        owner.kill()
    else:
        owner.send_signal(signal.SIGINT)
        until(lambda: "staying to supervise" in owner.progress)
        owner.send_signal(signal.SIGINT)
    assert guest.finish(0)["status"] == "succeeded"
    assert model.roles.count("proposer") == 2


def test_a_run_stops_when_its_command_is_killed_under_anothers_supervisor(project, owner_and_guest, model):
    owner, guest, holds = owner_and_guest
    guest.kill()
    until(lambda: ("interrupted",) in project.query("SELECT status FROM runs"))
    for hold in holds:
        hold.released.set()
    owner.finish(0)
    assert model.roles.count("engineer") == 1
