"""What is a cluster's own: placement, its nodes' keys and caches, and the checks before a run."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import pytest

import roundtable
from tests.support.cluster import CLIENTS, NODES_KEY, a_cluster
from tests.support.model import FIXED
from tests.support.project import KEY, stored_bytes
from tests.support.team import task

pytestmark = [pytest.mark.long, pytest.mark.real_processes]
NODES_TOKEN, OWN_TOKEN = "token-of-the-node-0123", "token-of-the-coordinator-0123"


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory, podman):
    with a_cluster(tmp_path_factory.getbasetemp()) as cluster:
        cluster.add({"first": 1}, SERVICE_TOKEN=NODES_TOKEN, **podman.env)
        cluster.add({"second": 1}, ONLY_HERE_KEY=NODES_KEY)
        yield cluster


@pytest.fixture
def project(project, cluster):
    cluster.take(project)
    project.config["agents"] = {role: project.config["agents"][role] for role in ("proposer", "critic")}
    project.config["autonomy"] = 1
    return project


def with_an_engineer(project, script, node):
    project.config["autonomy"] = 2
    project.config["agents"]["validator"] = {"provider": "fake", "model": "m"}
    project.seat_script("engineer", f"printf '{FIXED}' > calc.py; {script}")
    project.config["providers"]["engineer"]["resources"] = {node: 0.1}
    project.config["executor"]["resources"] = {node: 0.1}


def memory_of(process):
    with Path(f"/proc/{process.pid}/mem").open("rb", 0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{process.pid}/maps").read_text(), re.M):
            with contextlib.suppress(OSError, OverflowError):
                memory.seek(int(start, 16))
                yield memory.read(int(end, 16) - int(start, 16))


def test_no_key_goes_into_a_job_and_none_comes_out(project, model, cluster):
    project.env |= {"FAKE_KEY": KEY, "SERVICE_TOKEN": OWN_TOKEN}
    project.commit({".gitignore": ".env\n"})
    project.write({".env": f"SERVICE_TOKEN={OWN_TOKEN}\n"})
    with_an_engineer(project, "cat .env", "first")
    test_command = 'grep -q "$SERVICE_TOKEN" .env && grep of-the-node .env'
    project.set(copy_files=[".env"], env={"SERVICE_TOKEN": "${SERVICE_TOKEN}"}, test_command=test_command)
    model.script("validator", hold := model.hold())
    running = project.start()
    hold.wait()
    holders = {KEY: 0, OWN_TOKEN: 0, NODES_KEY: 0}
    for process in [*cluster.running("ray::Worker"), *cluster.running("gcs_server --")]:
        for part in memory_of(process):
            holders = {secret: count + (secret.encode() in part) for secret, count in holders.items()}
    assert (holders[KEY], holders[OWN_TOKEN], holders[NODES_KEY] > 0) == (0, 0, True)
    hold.released.set()
    running.finish(0)
    assert {request.headers["authorization"] for request in model.requests} == {f"Bearer {NODES_KEY}"}
    assert OWN_TOKEN.encode() not in stored_bytes(cluster.workers[0].home)
    assert NODES_TOKEN.encode() not in stored_bytes(project.folder)
    assert b"SERVICE_TOKEN=[redacted:SERVICE_TOKEN]" in stored_bytes(project.folder)


def test_edits_that_hold_a_nodes_secret_stay_there(project):
    project.env["SERVICE_TOKEN"] = OWN_TOKEN
    with_an_engineer(project, 'echo "$SERVICE_TOKEN" > leak; echo Done.', "first")
    project.config["providers"]["engineer"]["env"] = {"SERVICE_TOKEN": "${SERVICE_TOKEN}"}
    assert "leak holds the node's secret SERVICE_TOKEN" in project.run(expect=1).stderr
    assert NODES_TOKEN not in project.git("log", "--all", "--patch")


def test_resources_place_a_job_and_its_node_is_sent_the_history_once(project, cluster):
    node = cluster.workers[1]
    with_an_engineer(project, 'echo "$HOME" > where; echo Done.', "second")
    project.commit({f"files/{number}": f"{number}\n" for number in range(100)})
    branch = project.run()["branch"]
    assert project.git("show", f"{branch}:where") == f"{node.home}\n"
    (cache,) = node.home.glob(".cache/roundtable/node/*/repo.git")
    sizes = [int.from_bytes(pack.read_bytes()[8:12]) for pack in cache.glob("objects/pack/*.pack")]
    assert sorted(size > 100 for size in sizes) == [False, True]  # objects: the change, and the history


def test_a_seat_works_in_a_container_on_its_node_through_ray_client(team, cluster, podman):
    cluster.take(team, CLIENTS)
    team.config["executor"] |= {"resources": {"first": 0.1}, "gateway_ports": [7200, 7209]}
    team.config |= {"sandbox": {"image": podman.debian()}, "test_command": "test -d /run/roundtable"}
    tries = Path(__file__).parents[2].joinpath("sandbox/tries.py").read_text()
    team.seat_program("implementers", "python3", "-c", tries, '{"repo": "/", "home": "/", "ports": {}}')
    team.config["providers"]["implementers"]["resources"] = {"first": 0.1}
    team.plan(task("one", "file:tried.json"))
    tried = json.loads(team.git("show", f"{team.go()['branch']}:tried.json"))
    assert "implementer-1" in tried["as_itself"]
    assert (int(tried["capabilities"], 16), tried["interfaces"]) == (0, ["lo"])
    assert not podman.containers()


def test_doctor_asks_each_node_for_what_may_be_placed_on_it(project):
    providers, agents = project.config["providers"], project.config["agents"]
    providers["rare"] = project.provider() | {"api_key_env": "ONLY_HERE_KEY"}
    agents["critic"]["provider"] = "rare"
    project.save()
    checks = {
        each["name"]: each for each in project.cli("doctor", project.file, "--json", expect=1)["checks"]
    }
    assert checks["cluster"]["detail"].startswith("3 nodes with 2 CPUs")
    assert [name for name in checks if checks[name]["status"] == "problem"] == ["rare on node 127.0.0.2"]
    assert checks["rare on node 127.0.0.3"]["status"] == "ok"
    providers["rare"]["resources"] = {"second": 0.1}
    project.save()
    assert "fake on node 127.0.0.2" in project.cli("doctor", project.file).stdout


def test_a_gateway_that_the_nodes_cannot_reach_is_named_before_any_call(team, model, cluster):
    cluster.take(team)
    team.config["executor"]["gateway_host"] = "127.0.0.99"
    team.seat_program("implementers", "true")
    assert "cannot reach the table at 127.0.0.99" in team.go(expect=2).stderr
    assert not model.requests


@pytest.mark.parametrize("fault", ["resources", "token"])
def test_a_cluster_that_will_not_do_is_named_before_any_call(project, model, fault):
    if fault == "resources":
        project.config["providers"]["fake"]["resources"] = {"GPU": 1}
    else:
        project.env["RAY_AUTH_TOKEN"] = "f" * 64
    problem = {"resources": "fake: no node has the resources", "token": "cannot join the Ray cluster"}[fault]
    assert problem in project.run(expect=2).stderr
    assert not model.requests


def test_another_ray_is_named_before_any_call(project, model):
    project.write(
        {"sitecustomize.py": "import ray\nray.__version__ = '2.0.0'\n"}, under=project.root / "site"
    )
    project.env["PYTHONPATH"] = str(project.root / "site")
    assert re.search(r"Ray: 2\.0\.0.*install the same Ray", project.run(expect=2).stderr)
    assert not model.requests


def test_another_roundtable_is_named_before_any_call(project, model):
    copy = shutil.copytree(Path(roundtable.__file__).parent, project.root / "other/roundtable")
    (copy / "more.py").write_text("# a later commit\n")
    project.env["PYTHONPATH"] = str(copy.parent)
    assert re.search(r"the node 127.0.0.2 has Roundtable .*install the same", project.run(expect=2).stderr)
    assert not model.requests
