"""A job's input, output and connections, which all travel over its sandbox's own stdin and stdout."""

import contextlib
import hashlib
import json
import random
import signal
import socketserver
import sys
import threading
from pathlib import Path

import psutil
import pytest

from roundtable.config.placement import Sandbox
from roundtable.sandbox import Access, open_sandbox, sandbox_config
from roundtable.sandbox.multiplexer import END, EXIT, HEADER, STDERR, STDOUT
from roundtable.store.project_folder import ProjectFolder
from tests.support.waiting import processes_with_home, until

slow = pytest.mark.slow
CONTENT = random.Random(0).randbytes(8 * 2**20)


def run(project, settings, *argv, stdin=b"", check=bool):
    """Return a job's status, stdout and stderr."""
    sandbox = sandbox_config(Sandbox(**settings), "container", project.env, ProjectFolder(project.folder))
    stdout, stderr = bytearray(), bytearray()
    with open_sandbox(sandbox, Access(writable=(project.repo,))) as session:
        status = session.run(
            argv,
            cwd=project.repo,
            env={"PATH": "/usr/bin:/bin"},
            on_stdout=stdout.extend,
            on_stderr=stderr.extend,
            check=check,
            stdin=stdin,
        )
    return status, bytes(stdout), stderr.decode()


def test_all_output_arrives_with_the_status_whatever_the_job_leaves_behind(project, confine):
    """Here that is unread input, and a process that holds stdout open."""
    size = 2**21
    script = f"sleep 600 & head -c {size}; echo stray > /proc/1/fd/1; echo last > /dev/stderr; kill -TERM $$"
    status, stdout, stderr = run(project, confine(project), "sh", "-c", script, stdin=CONTENT)
    assert (status, stdout == CONTENT[:size], "last" in stderr.splitlines()) == (143, True, True)


def test_a_job_cannot_choose_its_exit_status_by_writing_frames(project, confine):
    frames = b"".join(HEADER.pack(*each) for each in ((END, STDOUT, 0), (END, STDERR, 0), (EXIT, 0, 0)))
    job = "cat > /proc/1/fd/3 && sleep 600"
    assert run(project, confine(project), "sh", "-c", job, stdin=frames)[0] == 128 + signal.SIGTERM


class Server(socketserver.StreamRequestHandler):
    def handle(self):
        request = self.rfile.readline()
        if request == b"upload\n":  # it answers only after the job has half-closed
            self.wfile.write(hashlib.sha256(self.rfile.read()).digest())
            return
        with contextlib.suppress(ConnectionError):
            self.wfile.write(CONTENT)
            while request == b"endless\n":
                self.wfile.write(CONTENT)


def test_a_stalled_connection_and_a_flood_of_output_hold_up_no_download(project, confine):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        port = server.server_address[1]
        settings = confine(project) | {"allow_hosts": [f"127.0.0.1:{port}"]}
        python = "python3" if settings["kind"] == "container" else str(Path(sys.executable).resolve())
        job = Path(__file__).with_name("traffic.py").read_text()
        try:
            status, _, stderr = run(project, settings, python, "-c", job, str(port), str(len(CONTENT)))
        finally:
            server.shutdown()
    assert (status, stderr) == (0, f"{hashlib.sha256(CONTENT).hexdigest()}\n")


@slow
def test_a_container_that_is_killed_from_outside_says_so(project, engine):
    project.env |= engine.env

    def check():
        if began.exists():
            began.unlink()
            engine.run("kill", *engine.containers())

    began, job = project.repo / "began", "echo working; read line; touch began; sleep 600"
    result = run(project, {"image": engine.debian()}, "sh", "-c", job, stdin=b"go\n", check=check)
    assert (result[0], result[2]) == (
        137,
        "roundtable: the sandbox ended before the job did (exit status 137)\n",
    )


@slow
def test_without_python_a_job_has_its_streams_and_is_told_why_it_has_no_network(project, engine):
    project.env |= engine.env
    settings = {"image": engine.busybox(), "allow_hosts": ["example.invalid"]}
    status, stdout, stderr = run(project, settings, "sh", "-c", "echo no >&2; cat; exit 3", stdin=b"-1\n")
    assert (status, stdout) == (3, b"-1\n")
    assert stderr.startswith("no\nroundtable: the image localhost/test-busybox has no python3")


@slow
def test_a_relay_that_cannot_start_is_named_as_the_cause(team, model, podman):
    context = team.root / "image"
    broken = "#!/bin/sh\necho 'libpython3.so is missing' >&2; exit 127\n"
    lines = f"FROM {podman.busybox()}\nCOPY python3 /bin/\n"
    team.write({"Containerfile": lines, "python3": broken}, under=context)
    (context / "python3").chmod(0o755)
    podman.build("localhost/broken-python", context)
    team.env |= podman.env
    team.config["sandbox"] = {"image": "localhost/broken-python"}
    team.seat_program("implementers", "sh", "-c", "true")
    cause = "the sandbox did not start (exit status 127: libpython3.so is missing)"
    assert f"{cause}; the image localhost/broken-python needs a working python3" in team.go(expect=2).stderr
    assert not model.requests


@slow
@pytest.mark.real_processes
def test_a_container_mounts_only_plain_files_and_stops_when_its_streams_end(team, engine):
    team.env |= engine.env
    team.config["sandbox"] = {"image": engine.debian()}
    team.seat_program("implementers", "sh", "-c", "touch began; sleep 600")
    running = team.begin()
    until(lambda: list(team.home.glob(".local/state/roundtable/workspaces/*/*/*/began")), "the seat to begin")
    (name,) = engine.containers()
    (container,) = json.loads(engine.run("inspect", name))
    assert container["HostConfig"]["NetworkMode"] == "none"
    sources = [Path(mount["Source"]) for mount in container["Mounts"] if mount["Type"] == "bind"]
    mounted = [path for source in sources for path in (source, *source.rglob("*"))]
    assert {"relay.py", "sitecustomize.py"} <= {path.name for path in mounted}
    assert [path for path in mounted if path.is_socket() or path.is_fifo()] == []
    # An engine in a virtual machine may see neither the temporary folder nor Roundtable's installation.
    assert [each for each in sources if not any(map(each.is_relative_to, (team.home, team.repo)))] == []

    ours = processes_with_home(team.home)
    for end in (psutil.Process.suspend, psutil.Process.kill):  # the reaper too, so the relay must act alone
        for process in ours:
            with contextlib.suppress(psutil.NoSuchProcess):
                end(process)
    running.wait()
    try:
        until(lambda: not engine.run("ps", "--quiet"), "the container to stop")
    finally:
        engine.run("rm", "--force", name)
