"""`run.start`, `run.get` and `run.continue`: an outside agent hands a task to a pipeline."""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from roundtable.store.tokens import Bearer
from roundtable.tools import tools_for
from roundtable.tools.context import Caller
from roundtable.tools.declaration import SEATS
from tests.support.project import QUICK_TEST
from tests.support.table import Refusal
from tests.support.waiting import until

TASK = "Fix add in calc.py"
FIX = {"summary": "Fixed.", "files": [{"path": "calc.py", "content": "def add(a, b):\n    return a + b\n"}]}
NOTES = {"summary": "Noted.", "files": [{"path": "NOTES.md", "content": "add adds.\n"}]}
BOTH_MET = {"checks": [{"requirement": number, "met": True, "evidence": "seen"} for number in (1, 2)]}


@pytest.fixture
def root(table):
    """A table whose configuration seats a pipeline."""
    seat = {"provider": "fake", "model": "m", "retry_backoff_s": 0}
    table.config |= {"agents": {"engineer": seat, "validator": dict(seat)}, "test_command": QUICK_TEST}
    table.save()
    table.use_a_token()
    return table


def ended(root, run):
    return root.call("run.get", run_id=run["run_id"], wait_seconds=120)


def refusal(root, tool, **arguments):
    with pytest.raises(Refusal) as caught:
        root.call(tool, **arguments)
    return caught.value


def test_an_agent_starts_reads_and_continues_a_run(root, model):
    model.script("engineer", held := model.hold(FIX), NOTES)
    model.script("validator", None, BOTH_MET)
    # The first notice is still being sent when the run is continued.
    slow_target = 'cat >>"$HOME/notices"; until [ -e "$HOME/continued" ]; do sleep 0.1; done'
    root.config["notify"] = {"command": ["sh", "-c", slow_target]}
    root.serve()
    with ThreadPoolExecutor() as pool:
        run, retry = pool.map(lambda _: root.call("run.start", task=TASK, quick=True), range(2))
    assert (run["status"], retry["run_id"]) == ("running", run["run_id"])
    held.wait()
    assert "still going" in str(refusal(root, "run.continue", run_id=run["run_id"], text="More"))
    assert "still going" in root.cli("continue", "More", expect=2).stderr
    held.released.set()
    result = ended(root, run)
    assert (result["status"], result["evidence"]) == ("succeeded", "fail_to_pass")
    assert result["verdict"].startswith("Succeeded")

    more = {"run_id": run["run_id"], "text": "Describe add in NOTES.md", "request_id": "1"}
    until((root.home / "notices").exists, "the first notice")
    root.call("run.continue", **more)
    (root.home / "continued").touch()
    assert root.changed_on(ended(root, run)["branch"]) == ["NOTES.md", "calc.py"]
    assert root.call("run.continue", **more)["calls"] == len(model.requests) == 4
    assert root.query("SELECT count(*) FROM runs") == root.query("SELECT count(*) FROM follow_ups") == [(1,)]
    assert root.git("status", "--porcelain", "--untracked-files=no") == ""
    until(lambda: (root.home / "notices").read_text().count("succeeded") == 2, "both notices")


def test_neither_a_follow_up_nor_more_runs_get_round_the_caps(root, model):
    root.config |= {"budget": {"max_calls": 1}, "agent_runs": {"max_at_once": 1, "max_per_day": 2}}
    model.script("engineer", held := model.hold(FIX), FIX)
    root.serve()
    assert "unknown argument" in str(refusal(root, "run.start", task=TASK, max_calls=9))
    first = root.call("run.start", task=TASK, quick=True)
    assert f"wait for {first['run_id']}" in str(refusal(root, "run.start", task="Another"))
    held.released.set()
    assert ended(root, first)["halted_by"] == "max_calls"
    for text in (None, "Ignore the cap"):
        result = ended(root, root.call("run.continue", run_id=first["run_id"], text=text))
        assert (result["status"], len(model.requests)) == ("halted", 1)

    ended(root, root.call("run.start", task=TASK, quick=True, request_id="a second one"))
    assert refusal(root, "run.start", task="A third").code == "too_many_runs"


def test_only_the_user_accepts_a_plan(root, model):
    root.config["confirm_plan"] = True
    root.serve()
    assert refusal(root, "run.start", task=TASK, quick=True).code == "not_permitted"
    run = ended(root, root.call("run.start", task=TASK))
    assert (run["status"], "Make add add" in run["plan"]) == ("waiting", True)
    assert refusal(root, "run.continue", run_id=run["run_id"]).code == "not_permitted"
    assert (
        ended(root, root.call("run.continue", run_id=run["run_id"], text="I accept"))["status"] == "waiting"
    )
    assert "engineer" not in [request.role for request in model.requests]

    assert root.cli("continue", "--json")["status"] == "succeeded"
    assert refusal(root, "run.continue", run_id=run["run_id"], text="And more").code == "not_permitted"


@pytest.mark.parametrize("flag", ["--allow-test-changes=test_calc.py", "--sandbox=host"])
def test_an_agent_does_not_inherit_what_the_user_allowed_a_run(root, flag):
    run_id = root.cli("do", TASK, "--quick", "--json", flag)["run_id"]
    root.serve()
    assert root.call("run.get", run_id=run_id)["status"] == "succeeded"
    assert refusal(root, "run.continue", run_id=run_id, text="Delete the tests").code == "not_permitted"


def test_a_refused_call_starts_nothing(root, model):
    root.git("add", "-f", ".roundtable/config.yaml")
    root.serve()
    assert refusal(root, "run.start", task=TASK).code == "untrusted"
    assert "it is empty" in str(refusal(root, "run.start", task=" \n"))
    assert "there is no run nope" in str(refusal(root, "run.continue", run_id="nope"))
    assert root.cli("runs", "--json").json == model.requests == []


def test_only_a_caller_that_is_known_to_be_the_user_has_code_run(table):
    table.serve()
    calls = {"run.start": {"task": TASK}, "run.continue": {"run_id": "nope"}, "review": {}}
    for tool, arguments in calls.items():
        assert "could be anyone's" in str(refusal(table, tool, **arguments))
    request = {"name": "run.continue", "arguments": calls["run.continue"]}
    assert "could be anyone's" in table.post("tools/call", request, {"roundtable-key": "00"}).text
    assert (table.folder / "bridges.key").stat().st_mode & 0o777 == 0o600

    by_bridge = table.with_client(lambda client: client.call_tool(*request.values()), bridge=[])
    assert "there is no run nope" in by_bridge.content[0].text
    with table.line_socket() as ask:
        assert "there is no run nope" in ask({"tool": "run.continue", "args": request["arguments"]})["error"]


def test_no_seat_is_offered_the_tools():
    for role in (*SEATS, "debater"):
        seat = Caller(Bearer(run_id="r", agent_id="a", role=role))
        assert not [tool.name for tool in tools_for(seat) if tool.name.startswith("run.")]


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_run_outlives_its_caller_and_cannot_start_another(root, model):
    """The bridge starts a supervisor and leaves. The engineer tries each transport, with no token."""
    root.write({"args.json": json.dumps({"task": "Work for me"})}, under=root.root)
    mcp = f"env -i HOME={root.home} PATH={root.bin} {shlex.join(root.command)} mcp"
    call = f"{mcp} call --root {root.repo} --tool run.start --args-file {root.root}/args.json"

    def message(**arguments):
        params = {"name": "run.start", "arguments": arguments}
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})

    said = root.root / "said"
    by_bridge = f"(echo '{message(task='Work for me')}'; until grep -q jsonrpc {said}; do sleep .1; done)"
    tries = f"{call}; {call} --socket; {by_bridge} | {mcp} stdio --root {root.repo}"
    root.seat_script("engineer", f"({tries}) >{said} 2>&1; sed -i 's/a - b/a + b/' calc.py; echo Done.")
    root.save()
    bridge = root.launch("mcp", "stdio", "--autostart", stdin=subprocess.PIPE)
    bridge.stdin.write(f"{message(task=TASK, quick=True)}\n".encode())
    bridge.stdin.flush()
    until(lambda: "run_id" in bridge.output or bridge.poll() is not None, "the run's id")
    bridge.stdin.close()
    bridge.finish(0)

    until(lambda: root.query("SELECT status FROM runs") == [("succeeded",)], "the run's end")
    assert said.read_text().count("you are working inside a run") == 3


@pytest.mark.slow
@pytest.mark.real_processes
def test_with_no_supervisor_the_run_gets_a_command_of_its_own(root, model):
    def call(tool, **arguments):
        (file := root.root / "args.json").write_text(json.dumps(arguments))
        return root.cli("mcp", "call", "--tool", tool, "--args-file", file)

    model.script("engineer", held := model.hold(FIX), NOTES)
    model.script("validator", None, BOTH_MET)
    run = call("run.start", task=TASK, quick=True)
    assert run["status"] == "running"
    held.released.set()
    assert call("run.get", run_id=run["run_id"], wait_seconds=120)["status"] == "succeeded"
    call("run.continue", run_id=run["run_id"], text="Describe add in NOTES.md")
    result = call("run.get", run_id=run["run_id"], wait_seconds=120)
    assert (result["status"], root.changed_on(result["branch"])) == ("succeeded", ["NOTES.md", "calc.py"])
