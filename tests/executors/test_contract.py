"""What a user can count on, whichever executor does the jobs."""

import json
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from tests.support import acp
from tests.support.cluster import a_cluster
from tests.support.model import ACCEPT, FIXED, Error, Reply
from tests.support.project import BROKEN, QUICK_TEST
from tests.support.sandboxes import offer_bwrap
from tests.support.team import task
from tests.support.waiting import until
from tests.workflows.test_messages import HINT, attempts, say

# The local half is not quick either, since the quick tier tests the same things piece by piece.
pytestmark = [pytest.mark.long, pytest.mark.real_processes]
FIX = f"printf '{FIXED}' > calc.py"


class Local:
    def take(self, project):
        offer_bwrap(project)
        (project.bin / "python3").symlink_to(Path(project.command[0]).resolve())


@pytest.fixture(scope="module", params=["local", "ray"], autouse=True)
def executor(request, tmp_path_factory):
    if request.param == "local":
        yield Local()
        return
    with a_cluster(tmp_path_factory.getbasetemp()) as cluster:
        cluster.add()
        cluster.add()
        yield cluster


@pytest.fixture
def project(project, executor):
    executor.take(project)
    for role in ("reviser", "synthesizer"):
        del project.config["agents"][role]
    return project


@pytest.fixture
def team(team, executor):
    executor.take(team)
    return team


def sleepers(seconds):
    """Each test sleeps for a number of its own, by which its processes are known."""
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


@pytest.mark.slow
def test_a_pipeline_is_set_up_changed_and_tested(project, model):
    project.commit({".gitignore": "made\n.env\n", "gone.txt": "x\n", "lock.txt": "old\n"})
    project.git("tag", "v1")
    project.write({".env": "COLOUR=green\n"})
    project.set(
        copy_files=[".env"],
        setup_command="touch made; echo new > lock.txt",
        test_command="test -e made && grep -q green .env && grep -q new lock.txt",
        experiments=[{"name": "describe", "command": "git describe --tags --abbrev=0; cat calc.py"}],
    )
    project.config["agents"] |= {"interpreter": {"provider": "fake", "model": "m"}}
    odd = "printf '\\0\\377' > 'bin ary'; printf 'a\\r\\nb' > ends; ln -s calc.py link; rm gone.txt"
    project.seat_script("engineer", f"test -e made && {FIX}; {odd}; echo Done.")
    branch = project.run()["branch"]
    assert project.changed_on(branch) == ["bin ary", "calc.py", "ends", "gone.txt", "link"]
    assert project.git("show", f"{branch}:ends") == "a\r\nb"
    assert project.git("ls-tree", branch, "link").startswith("120000")
    assert f"v1\n{FIXED.strip()}" in model.prompts("interpreter")[0]


def test_a_new_file_that_git_ignores_is_kept_beside_the_run(project):
    project.commit({".gitignore": "lib/\n"})
    project.seat_script("engineer", f"{FIX}; mkdir -p web/lib; echo mine > web/lib/format.js")
    kept = project.folder / project.run()["run_id"] / "set-aside/web/lib/format.js"
    assert kept.read_text() == "mine\n"
    ((result,),) = project.query("SELECT result FROM steps WHERE name = 'implement'")
    assert json.loads(result)["left_out"] == {"web/lib/format.js": str(kept)}


def test_submodules_are_there_though_their_addresses_lead_nowhere(project):
    for name, part in (("inner", None), ("outer", "inner")):
        (library := project.root / name).mkdir()
        project.git("init", "-q", cwd=library)
        project.commit({"old.txt": "x"}, under=library)
        if part:
            project.git("submodule", "add", "-q", "--depth=1", f"file://{project.root / part}", cwd=library)
        project.commit({f"{name}.txt": name}, under=library)
    project.git("submodule", "add", "-q", "../outer")
    project.git("submodule", "update", "-q", "--init", "--recursive", "--depth=1")
    project.commit({})
    for name in ("inner", "outer"):
        shutil.rmtree(project.root / name)
    project.config["sandbox"] = {"kind": "bubblewrap"}
    project.set(test_command="cat outer/outer.txt outer/inner/inner.txt && git -C outer/inner log")
    assert project.changed_on(project.run()["branch"]) == ["calc.py"]


def test_a_project_may_be_one_folder_of_a_repository(project):
    project.commit({"part/calc.py": BROKEN, "beside.txt": "x"})
    project.set(repo="repo/part", test_command=f"{QUICK_TEST} && test -e ../beside.txt")
    assert project.changed_on(project.run()["branch"]) == ["part/calc.py"]


def test_a_project_may_be_a_plain_folder(project):
    shutil.rmtree(project.repo / ".git")
    assert (Path(project.run()["workspace"]) / "calc.py").read_text() == FIXED
    assert (project.repo / "calc.py").read_text() == BROKEN


def test_a_seat_that_reads_in_place_sees_uncommitted_files(project):
    project.write({"draft.txt": "uncommitted thought"})
    project.config["autonomy"] = 0
    project.set(read_in_place=True)
    project.seat_script("critic", f"grep -q thought draft.txt && echo '{json.dumps(ACCEPT)}'", mode="read")
    assert project.run()["status"] == "succeeded"


def test_each_test_is_reported_and_a_failure_goes_back_to_the_engineer(project, model):
    project.use_pytest()
    wrong = {"summary": "Tried.", "files": [{"path": "calc.py", "content": "def add(a, b):\n    return 2\n"}]}
    model.script("engineer", wrong, None)
    result = project.run()
    assert "test_calc::test_add" in model.prompts("engineer")[1]
    assert "2 passed" in result.report
    assert ".cc:" not in result.stderr  # Ray's own log
    assert result["tokens"] == 120 * result["calls"]


def test_a_set_up_that_fails_stops_the_run_before_any_call(project, model):
    project.set(setup_command="echo no such package; exit 3")
    assert "setup_command failed (exit status 3):\nno such package" in project.run(expect=2).stderr
    assert not model.requests


def test_failures_keep_their_kinds(project, model):
    model.script("proposer", Error(500), None)
    model.script("critic", Error(401, "invalid api key"))
    assert "Put a valid key in FAKE_KEY" in project.run(expect=1).stderr
    failures = project.query("SELECT failure ->> 'kind' FROM steps WHERE failure IS NOT NULL ORDER BY rowid")
    assert failures == [("transient",), ("no_login",)]


def test_a_cap_stops_a_call_in_flight(project, model):
    project.config["budget"] = {"max_tokens": 3000}
    model.script("proposer", Reply("word ", endless=True))
    assert project.run(expect=3)["halted_by"] == "max_tokens"


def test_a_timeout_ends_the_tree_and_the_seat_goes_on_from_its_edits(team):
    script = "if [ -e half ]; then touch one.txt; else touch half; setsid sleep 7001 & sleep 7001; fi"
    team.seat_program("implementers", "sh", "-c", script, timeout_s=2)
    assert team.changed_on(team.go()["branch"]) == ["half", "one.txt"]
    assert not sleepers("7001")


def test_say_now_ends_the_tree_and_the_seat_goes_on_from_its_edits(project):
    script = f"if grep -q '{HINT}'; then {FIX}; else touch half; setsid sleep 7011 & sleep 7011; fi"
    project.seat_script("engineer", script)
    running = project.start()
    until(lambda: len(sleepers("7011")) == 2, "the engineer to begin", timeout=180)
    say(project, "--now", HINT)
    assert project.changed_on(running.finish(0)["branch"]) == ["calc.py", "half"]
    assert attempts(project, "engineer") == ["interrupted", "done"]
    assert not sleepers("7011")


def test_tests_that_hang_are_ended(project):
    project.set(test_command="setsid sleep 7002 & sleep 7002", test_timeout_s=1, allow_broken_baseline=True)
    project.config["budget"] = {"max_fix_rounds": 0}
    assert "timed out after 1 s" in project.run(expect=1).report
    assert not sleepers("7002")


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGKILL])
def test_the_tree_ends_with_the_run_which_can_be_resumed(project, model, executor, signum):
    project.seat_script("engineer", "echo precious > notes; setsid sleep 7003 & sleep 7003")
    running = project.start()
    until(lambda: len(sleepers("7003")) == 2, "the engineer to begin", timeout=180)
    running.send_signal(signum)
    running.wait()
    until(lambda: not sleepers("7003"), "the engineer's processes to end")
    if signum == signal.SIGINT:
        (saved,) = project.git("for-each-ref", "--format=%(refname)", "refs/roundtable/*/recovered-*").split()
        assert project.git("show", f"{saved}:notes") == "precious\n"
    project.seat_script("engineer", f"{FIX}; echo Done.")
    branch = project.run("--resume")["branch"]
    assert model.roles.count("proposer") == 1
    if signum == signal.SIGINT or isinstance(executor, Local):  # else the edits may be on another node
        assert project.changed_on(branch) == ["calc.py", "notes"]


def test_a_sandboxed_engineer_goes_on_from_its_edits_at_a_retry_and_at_a_resume(project):
    project.config["sandbox"] = {"kind": "bubblewrap"}
    script = f"""if [ -e second ]; then grep -q 'uncommitted: first, second' && {FIX}
        elif [ -e first ]; then touch second; exit 1; else touch first; exit 1; fi"""
    project.seat_script("engineer", script, retries=1, retry_backoff_s=0)
    assert "Its edits are kept" in project.run(expect=1).stderr
    project.cli("clean", project.file)
    assert project.changed_on(project.run("--resume")["branch"]) == ["calc.py", "first", "second"]


@pytest.mark.slow
def test_a_debater_reads_the_checkout_as_it_is_and_is_heard_as_it_speaks(table, executor, model):
    executor.take(table)
    table.write({"draft.txt": "uncommitted thought"})
    table.config["providers"]["sh"] = {"type": "cli", "cli": "generic", "command": ["cat", "draft.txt"]}
    table.config["agents"]["bob"] = {"provider": "sh"}
    table.script(ann=Reply("Early words come before later words.", halfway=(hold := model.hold())))
    table.save()
    running = table.launch("debate", "Tabs?", "--agents", "ann,bob", "--rounds", "1", "--json")
    until(lambda: model.requests, "the first call", timeout=180)
    until(lambda: "Early words" in table.peek("ann"), "the first words")
    hold.released.set()
    running.finish(0)
    assert "uncommitted thought" in table.prompts("observer")[0]


@pytest.mark.slow
def test_a_sandboxed_seat_has_the_tables_tools_as_itself_and_no_more(team):
    team.config["sandbox"] = {"kind": "bubblewrap"}
    tries = Path(__file__).parents[1].joinpath("sandbox/tries.py").read_text()
    places = json.dumps({"repo": str(team.repo), "home": str(team.home), "ports": {}})
    team.seat_program("implementers", "python3", "-c", tries, places)
    team.config["test_command"] = "test -d /run/roundtable"
    team.plan(task("one", "file:tried.json"))
    tried = json.loads(team.git("show", f"{team.go()['branch']}:tried.json"))
    assert "implementer-1" in tried["as_itself"]
    assert "you cannot act as reviewer-1" in tried["as_another"]
    assert tried["as_nobody"].startswith("401")
    assert (tried["interfaces"], tried["git"]) == (["lo"], "?? mine.txt\n")
    assert "FAKE_KEY" not in tried["variables"]


@pytest.mark.slow
def test_an_engineer_runs_the_detected_tests_in_their_environment(project):
    checks = "import os\n\n\ndef test_colour():\n    assert os.environ['COLOUR'] == 'blue'\n"
    project.commit({"test_colour.py": checks})
    project.set(test_command=None, env={"COLOUR": "blue"})
    project.seat_script("engineer", f"{FIX}; python -m pytest -q > seen.txt; echo Done.")
    assert "3 passed" in project.git("show", f"{project.run()['branch']}:seen.txt")


@pytest.mark.parametrize("habit", ["steers", "declines"])
def test_an_acp_agent_is_steered_or_else_interrupted_and_keeps_its_edits(project, model, habit):
    project.config["providers"]["mine"] = acp.acp_provider(model, habit)
    project.config["agents"]["engineer"] = {"provider": "mine", "retries": 0}
    hold = model.hold(acp.runs("true"))
    model.script("engineer", acp.writes("half.txt", "half"), hold, acp.writes("calc.py", FIXED), "Done.")
    running = project.start()
    hold.wait()
    until(lambda: "Let me" in project.peek("engineer"), "the turn's progress to be known")
    say(project, "--to", "engineer", "--now", HINT)
    hold.released.set()
    result = running.finish(0)
    assert project.changed_on(result["branch"]) == ["calc.py", "half.txt"]
    assert attempts(project, "engineer") == (["done"] if habit == "steers" else ["interrupted", "done"])
    assert HINT in model.prompts("engineer")[-1]
