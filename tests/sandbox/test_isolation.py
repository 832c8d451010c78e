"""What a sandboxed job can and cannot do. Every server and file that it tries is the test's own."""

import contextlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.model import FIXED
from tests.support.project import BROKEN
from tests.support.web import Site


@contextlib.contextmanager
def a_server():
    class Greeter(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.visits += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"hello")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Greeter) as server:
        server.visits = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_seat_reaches_its_own_files_its_own_tools_and_listed_hosts_and_nothing_else(team, confine):
    sandbox = confine(team)
    if sandbox["kind"] == "bubblewrap":
        (team.bin / "python3").symlink_to(Path(team.command[0]).resolve())
    team.write({".login": "the user's own"}, under=team.home)
    team.env["DATABASE_URL"] = "postgres://not-for-seats"
    team.serve()
    with a_server() as listed, a_server() as unlisted, Site(team) as site:
        ports = {
            "listed": listed.server_port,
            "unlisted": unlisted.server_port,
            "gateway": urlsplit(team.url).port,
            "page": urlsplit(site.origin).port,
        }
        named = ("listed", "gateway", "page")
        hosts = [f"{host}:{ports[name]}" for name in named for host in ("127.0.0.1", "localhost")]
        team.config["sandbox"] = sandbox | {"allow_hosts": hosts}
        places = json.dumps({"repo": str(team.repo), "home": str(team.home), "ports": ports})
        team.seat_program(
            "implementers", "python3", "-c", Path(__file__).with_name("tries.py").read_text(), places
        )
        team.config["test_command"] = f"echo overwritten > {team.repo}/calc.py; true"
        tried = json.loads(team.git("show", f"{team.go()['branch']}:tried.json"))

    # A path that is not mounted may be writable in the sandbox's own /tmp, so it is the files that tell.
    assert (team.repo / "calc.py").read_text() == BROKEN
    assert not (team.repo / ".git/objects/x").exists()
    assert all(
        "overwritten" not in (team.repo / name).read_text()
        for name in (".git/config", ".roundtable/policy.yaml")
    )
    assert not any(
        word in text for text in tried["reading"] for word in ("repositoryformat", "the user's own")
    )
    assert (int(tried["capabilities"], 16), tried["interfaces"]) == (0, ["lo"])
    assert not {"DATABASE_URL", "FAKE_KEY", "DOCKER_HOST"} & set(tried["variables"])
    assert tried["git"] == "?? mine.txt\n"
    assert "implementer-1" in tried["as_itself"]
    assert "you cannot act as reviewer-1" in tried["as_another"]
    assert tried["as_nobody"].startswith("401")
    assert all(answer.endswith("hello") for answer in tried["listed"])
    assert unlisted.visits == 0
    assert tried["unlisted"][0] == "failed"
    assert all("to sandbox.allow_hosts" in answer for answer in tried["unlisted"][1:])
    assert all("Roundtable's own gateway" in answer for answer in tried["gateway"])
    assert all("Roundtable's own web page" in answer for answer in tried["page"])


def test_a_pipeline_is_set_up_and_tested_inside_and_what_it_leaves_there_harms_nothing(project, confine):
    project.config["sandbox"] = confine(project)
    (project.bin / "mkfifo").symlink_to(shutil.which("mkfifo"))
    victim, trap = project.root / "victim", project.root / "sprung"
    victim.write_text("untouched")
    project.commit({".gitignore": "made-by-set-up\n"})
    project.set(
        setup_command="test -d /run/roundtable && touch made-by-set-up",
        test_command="test -e made-by-set-up && test -d /run/roundtable && python3 -m pytest -q",
    )
    if project.config["sandbox"]["kind"] == "bubblewrap":
        project.set(test_command=None)  # on Roundtable's own interpreter
    project.seat_script(
        "engineer",
        f"""printf '{FIXED}' > calc.py
            mkdir pipes nested; mkfifo pipes/.gitignore; ln -s {victim} link
            git -C nested init -q; echo 1 > nested/file; git -C nested config core.fsmonitor 'touch {trap}'
            git config core.fsmonitor 'touch {trap}'; echo overwritten > link; echo Done.""",
    )
    result = project.run()
    assert project.changed_on(result["branch"]) == ["calc.py", "link", "nested/file"]
    assert "2 passed" in result.report
    assert (victim.read_text(), trap.exists()) == ("untouched", False)
    assert "fsmonitor" not in (project.repo / ".git/config").read_text()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"kind": "bubblewrap"}, "bwrap is not on PATH; install the package `bubblewrap`"),
        ({"kind": "container"}, "is not running; start it"),
        ({"memory": "lots"}, "write a size of 16m or more"),
        ({"allow_hosts": ["https://pypi.org/simple"]}, "write a host with no scheme or path"),
    ],
)
def test_a_sandbox_that_cannot_be_had_is_named_before_any_call(project, model, settings, problem):
    project.env["DOCKER_HOST"] = f"unix://{project.root}/stopped.sock"
    project.config["sandbox"] = settings
    assert problem in project.run(expect=2).stderr
    assert not model.requests


def test_git_works_inside_as_on_the_host_and_its_settings_stay_there(project, confine):
    project.config["sandbox"] = confine(project)
    trap = project.root / "sprung"
    project.git("remote", "add", "origin", "https://me:hunter2@example.invalid/repo")
    project.set(
        setup_command=f"git tag -a -m x from-set-up; git config core.fsmonitor 'touch {trap} #'",
        test_command="git describe && git log main && ! grep -q hunter2 .git/config && grep 'a + b' calc.py",
    )
    project.seat_script("engineer", f"git config core.fsmonitor && printf '{FIXED}' > calc.py; git stash")
    result = project.run()
    assert project.git("show", f"{result['branch']}:calc.py") == FIXED
    assert project.git("status", "--short", cwd=result["workspace"]) == project.git("tag") == ""
    assert not trap.exists()
