"""Each real CLI, as a team's implementer, while its model server is down."""

import contextlib

import pytest

from tests.providers.real_clis.programs import PROGRAMS, install
from tests.support.model import Error
from tests.support.team import Team, task
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.real_processes]

CASES = [
    pytest.param(name, failure, marks=[] if (name, failure) == ("claude", 503) else [pytest.mark.long])
    for name in PROGRAMS
    for failure in (503, 401, "gone")
]


@pytest.mark.parametrize(("name", "failure"), CASES)
def test_the_run_pauses_and_counts_no_call_that_got_no_reply(tmp_path, model, name, failure):
    with contextlib.closing(Team(tmp_path, model)) as team:
        program = install(name, team)
        team.config["providers"][name] = program.provider()
        team.config["agents"]["implementers"] = {"provider": name, "retries": 0, "timeout_s": 45}
        model.script("chair", plan := model.hold({"tasks": [task("one")]}))
        model.script("implementer", Error(failure))
        running = team.begin()
        plan.wait()
        with model.gone() if failure == "gone" else contextlib.nullcontext():
            plan.released.set()
            until(lambda: running.poll() is not None or team.events("run.paused"), "the pause", timeout=90)
            model.script("implementer", program.shell("echo done > one.txt"), "Done.")
        result = running.finish(0)

        assert team.events("run.paused")[0]["code"] == (
            "login_expired" if failure == 401 else "provider_down"
        )
        assert (result["calls"], team.changed_on(result["branch"])) == (3, ["one.txt"])
