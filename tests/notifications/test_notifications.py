"""Notifications, sent by real runs to a shell script and to a server on loopback."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from roundtable.notifications import targets
from roundtable.notifications.occasions import SAME_PAUSE_EVERY_S, OccasionFilter
from roundtable.store import events
from tests.support.model import Error
from tests.support.project import KEY, stored_bytes
from tests.support.team import APPROVE
from tests.support.waiting import until
from tests.workflows.team.test_outages import Outage

TOKEN = "hook-0123456789"
RECORD = ["sh", "-c", 'cat >>"$HOME/notices"']


def notices(project):
    file = project.home / "notices"
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


def heard(project):
    return [(each["event"], each["status"]) for each in notices(project)]


@pytest.fixture
def service():
    """A web hook. It refuses any path but /good, and keeps the bodies that it accepts in `received`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if is_good := self.path.startswith("/good"):
                server.received.append(body)
            self.send_response(200 if is_good else 403)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def test_the_command_hears_of_each_ending_once(project):
    project.config |= {"notify": {"command": RECORD}, "budget": {"max_calls": 1}}
    project.set(objective=f"Fix $(add) \x1b[2J with {KEY}")
    run_id = project.run(expect=3)["run_id"]
    del project.config["budget"]
    result = project.run("--resume")

    assert heard(project) == [("finished", "halted"), ("finished", "succeeded")]
    last = notices(project)[-1]
    assert (list(last), last["run_id"]) == (["event", "run_id", "status", "text"], run_id)
    assert last["text"].startswith("Fix $(add) ")
    assert last["text"].isprintable()
    assert "[redacted:FAKE_KEY] · Succeeded" in last["text"]
    assert "\a" not in result.stderr


def test_the_command_is_found_beside_the_file_and_gets_no_model_key(project):
    project.write({"tell.sh": "#!/bin/sh\nenv >seen\n"}, under=project.root)
    (project.root / "tell.sh").chmod(0o755)
    project.env["CHAT_TOKEN"], project.cwd = TOKEN, project.home
    project.config["notify"] = {"command": "./tell.sh --loud"}
    project.run()
    seen = (project.root / "seen").read_text()
    assert TOKEN in seen
    assert KEY not in seen


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["no-such-program"], "it exited with status 127"),
        (["sh", "-c", "echo 'no display' >&2; exit 7"], "it exited with status 7: no display"),
        (["sh", "-c", "yes >&2"], "it was stopped after 1 s"),
    ],
)
def test_a_broken_command_is_only_a_warning(tasks, monkeypatch, command, reason):
    monkeypatch.setattr(targets, "TIMEOUT_S", 1 if "stopped" in reason else 60)
    tasks.defaults["notify"] = {"command": command}
    result = tasks.do("--quick")
    assert (result["status"], result["problems"]) == ("succeeded", [])
    assert f"warning: notify.command could not be notified: {reason}" in result.stderr


@pytest.mark.real_processes
def test_urls_are_told_and_never_shown(project, service):
    urls = [f"{service.url}/bad/{TOKEN}", f"nosuch://{TOKEN}", f"{service.url}/good/{TOKEN}", "${UNSET:-}"]
    project.config["notify"] = {"urls": urls}
    result = project.run()

    (message,) = service.received
    assert message["title"] == f"Roundtable: run {result['run_id']} has finished"
    assert message["message"].startswith("Fix add in calc.py · Succeeded")
    assert "notify.urls[1] could not be notified: the service refused" in result.stderr
    assert "notify.urls[2] could not be notified: Apprise cannot use this URL" in result.stderr
    assert TOKEN.encode() not in stored_bytes(project.folder) + result.stderr.encode()


def test_doctor_names_a_bad_target_without_showing_it(project, service):
    urls = [f"{service.url}/good/{TOKEN}", f"nosuch://{TOKEN}", f"json://[{TOKEN}/"]
    project.config["notify"] = {"command": ["no-such-program"], "urls": urls}
    project.save()
    result = project.cli("doctor", project.file, "--json", "--bundle", bundle := project.root / "bundle")
    assert {each["name"]: each["status"] for each in result["checks"] if "notify" in each["name"]} == {
        "notify.command": "warning",
        "notify.urls[1]": "ok",
        "notify.urls[2]": "warning",
        "notify.urls[3]": "warning",
    }
    assert TOKEN not in result.stdout + result.stderr + bundle.read_text()
    assert not service.received


def test_a_bare_on_chooses_the_events(tasks):
    tasks.write({".roundtable/config.yaml": "notify:\r\n  on: [Waiting]"})
    tasks.defaults["notify"] = {"command": RECORD}
    tasks.do("--confirm-plan", expect=4)
    assert tasks.cli("continue", "--json")["status"] == "succeeded"
    assert heard(tasks) == [("waiting", "waiting")]


def test_a_mistake_in_the_section_is_named(tasks):
    tasks.configure(notify={"on": ["finish"]})
    assert "notify.on[1]: unknown value; did you mean `finished`?" in tasks.do(expect=2).stderr


def test_a_cloned_command_needs_trust(tasks):
    tasks.configure(notify={"command": RECORD})
    tasks.commit({})
    assert "notices" in tasks.do("--quick", expect=2).stderr
    assert not notices(tasks)
    tasks.do("--quick", "--trust")
    assert heard(tasks) == [("finished", "succeeded")]


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_pause_is_announced_once_though_the_notifier_is_killed(team, model):
    team.config["notify"] = {"command": RECORD}
    model.script("reviewer", outage := Outage(Error(503), APPROVE))
    running = team.begin()
    until(lambda: notices(team), "the notice of the pause")
    os.kill(team.pid_of("notify:"), signal.SIGKILL)
    outage.end_after_probes(team)
    running.finish(0)
    assert heard(team) == [("paused", "paused"), ("finished", "succeeded")]
    assert notices(team)[0]["text"].startswith("Finish the project · Paused: fake: ")


def test_a_daemon_announces_the_runs_that_no_command_follows(table):
    table.config["notify"] = {"command": RECORD}
    table.serve()
    table.call("roundtable", prompt="Tabs or spaces?", agents=["ann", "bob"])
    until(lambda: notices(table), "the debate's notice")
    until(lambda: not any(name.startswith("notify:") for name in table.actors()), "its notifier to go")

    run_id = table.cli("run", "--goal", "Tidy up", "--headless", "--json")["run_id"]
    until(lambda: table.actors().get(f"run:{run_id}", {}).get("state") == "running", "the daemon's runner")
    task = table.call("task.create", title="Drop the table", body_md="All of it.", run_id=run_id)
    table.call("human.request_approval", subject="May I?", reason_md="Risky.", task_id=task["task"]["id"])
    until(lambda: len(notices(table)) == 2, "the approval's notice")
    assert heard(table) == [("finished", "succeeded"), ("waiting", "running")]
    assert notices(table)[1]["text"].endswith("May I?")


@pytest.mark.parametrize(
    ("notify", "rings"), [({}, 1), pytest.param({"bell": False}, 0, marks=pytest.mark.long)]
)
def test_the_bell_rings_at_a_terminal(tasks, notify, rings):
    tasks.defaults["notify"] = notify
    tasks.save()
    screen, terminal = pty.openpty()
    command, shown = [*tasks.command, "do", "Fix add", "--quick"], b""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(command, cwd=tasks.repo, env=tasks.env | {"TERM": "xterm"}, **streams) as running:
        os.close(terminal)
        with contextlib.suppress(OSError):  # raised once it has closed the terminal
            while chunk := os.read(screen, 2**16):
                shown += chunk
        os.close(screen)
    assert (running.returncode, shown.count(b"\a")) == (0, rings)


def test_the_same_pause_is_announced_at_a_limited_rate():
    wanted = OccasionFilter(["paused", "finished"])
    pauses = [(0, "a"), (5, "a"), (6, "b"), (SAME_PAUSE_EVERY_S - 1, "a"), (SAME_PAUSE_EVERY_S, "a")]
    assert [
        wanted.occasion_of(events.RunPaused(run_id="r", at=at, code="provider_down", subject=name, text=""))
        for at, name in pauses
    ] == ["paused", None, "paused", None, "paused"]
    assert wanted.occasion_of(events.RunEnded(run_id="r", status="interrupted")) is None
