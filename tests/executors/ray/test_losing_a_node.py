"""A head and two workers, each with its own folders, and one of them dies."""

import contextlib
import os
import signal

import httpx
import psutil
import pytest

from tests.support.cluster import CLIENTS, HEAD, a_cluster
from tests.support.model import FIXED
from tests.support.project import KEY
from tests.support.team import SHAPES, its_own_file, replaces, task
from tests.support.waiting import until

pytestmark = [pytest.mark.long, pytest.mark.real_processes]
OPEN_CALLS = "SELECT 1 FROM steps WHERE status = 'open' AND provider IS NOT NULL"


@pytest.fixture(autouse=True)
def cluster(tmp_path_factory):
    with a_cluster(tmp_path_factory.getbasetemp()) as cluster:
        cluster.add()
        cluster.add()
        yield cluster


def callers_of(model, node):
    """The node's workers that have a call to the model in flight."""
    found = []
    for process in node.running("ray::Worker"):
        with contextlib.suppress(psutil.Error):
            ports = [each.raddr.port for each in process.net_connections() if each.raddr]
            found += [process] * (model.server_port in ports)
    return found


def test_a_team_finishes_with_no_patch_lost_or_doubled(team, model, cluster):
    cluster.take(team)
    team.commit({"shapes.py": SHAPES})
    team.config["agents"]["implementers"]["retries"] = 0  # a lost node is not the provider's failure
    team.config["setup_command"] = "true"
    team.plan(
        task("area", "symbol:shapes.py#area"),
        task("perimeter", "symbol:shapes.py#perimeter"),
        task("three", "file:three.txt"),
        task("four", "file:four.txt", after=[1]),
    )
    area = replaces("shapes.py", "area(w, h):\n    return 0", "area(w, h):\n    return w * h")
    perimeter = replaces(
        "shapes.py", "perimeter(w, h):\n    return 0", "perimeter(w, h):\n    return 2 * (w + h)"
    )
    late = model.hold(replaces("shapes.py", "area(w, h):\n    return 0", "area(w, h):\n    return 'late'"))
    team.implement(area=[late, area], perimeter=[perimeter] * 2, three=[its_own_file])
    running = team.begin()
    late.wait()
    until(lambda: team.asked("reviewer", "perimeter") and len(team.query(OPEN_CALLS)) == 1, "the others", 240)
    until(lambda: sum(len(callers_of(model, node)) for node in cluster.workers) == 1, "one call to be left")
    next(node for node in cluster.workers if callers_of(model, node)).kill()
    late.released.set()

    result = running.finish(0)
    assert sorted(team.subjects(result["branch"])) == ["area", "four", "perimeter", "three"]
    shapes = team.git("show", f"{result['branch']}:shapes.py")
    assert shapes == SHAPES.replace("return 0", "return w * h", 1).replace("return 0", "return 2 * (w + h)")
    lost = team.query("SELECT input_tokens FROM steps WHERE status = 'lost'")
    assert lost
    assert max(lost) > (0,)
    assert result["calls"] == len(team.query("SELECT 1 FROM steps WHERE provider IS NOT NULL"))
    assert len(team.asked("implementer", "area")) == 2
    assert "was lost" in result.stderr


def test_tests_run_again_elsewhere_and_a_seat_that_comes_back_late_is_fenced_out(team, cluster):
    cluster.take(team)
    notes = cluster.folder / "notes"
    notes.mkdir()
    first_time = f"mkdir {notes}/$0 2>/dev/null"
    seat = f'if {first_time}; then echo "$ROUNDTABLE_MCP_URL $ROUNDTABLE_MCP_TOKEN" > {notes}/table; '
    seat += "sleep 7101; echo late > one.txt; else echo timely > one.txt; fi"
    team.seat_program("implementers", "sh", "-c", seat, "seat")
    team.config["test_command"] = f"if test -e one.txt && mkdir {notes}/tests; then sleep 7102; fi"
    running = team.begin()
    (sleeper,) = until(lambda: asleep(cluster, "7101"), "the seat", 240)
    url, token = (notes / "table").read_text().split()

    def reaches_the_table():
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        headers = {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
        with contextlib.suppress(httpx.TransportError):
            return httpx.post(url, json=ping, headers=headers, trust_env=False).is_success
        return False

    assert reaches_the_table()
    cut_off = next(node for node in cluster.workers if sleeper in node.processes)
    (raylet,) = cut_off.running("raylet --raylet_socket_name")
    os.kill(raylet.pid, signal.SIGSTOP)  # to Ray the node is dead, while its seat goes on
    until(lambda: team.events("step.lost"), "the node to be given up", 120)
    assert not reaches_the_table()
    with contextlib.suppress(psutil.NoSuchProcess):
        sleeper.kill()

    (tests,) = until(lambda: asleep(cluster, "7102"), "the tests", 240)
    cluster.add()
    next(node for node in cluster.workers if tests in node.processes).kill()
    result = running.finish(0)
    assert team.git("show", f"{result['branch']}:one.txt") == "timely\n"
    assert team.subjects(result["branch"]) == ["one"]


@pytest.mark.parametrize("address", [HEAD, CLIENTS])
def test_a_run_whose_head_dies_says_so_and_can_be_resumed_here(project, model, cluster, address):
    cluster.take(project, address)
    project.seat_script("engineer", "sleep 7103")
    running = project.start()
    until(lambda: asleep(cluster, "7103"), "the engineer", 240)
    cluster.nodes[0].kill()
    assert f"cannot reach a Ray cluster at {address}" in running.finish(1).stderr
    until(lambda: not asleep(cluster, "7103"), "the engineer's processes to end", 120)
    del project.config["executor"]
    project.env["FAKE_KEY"] = KEY
    project.seat_script("engineer", f"printf '{FIXED}' > calc.py; echo Done.")
    assert project.run("--resume")["status"] == "succeeded"
    assert model.roles.count("proposer") == 1


def asleep(cluster, seconds):
    found = []
    for process in cluster.running(f"sleep {seconds}"):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] * (process.name() == "sleep")
    return found
