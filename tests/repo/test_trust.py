"""A config.yaml that came with the repository is obeyed only with the user's consent."""

import os
import pty

import pytest

from roundtable.config.root import Root
from roundtable.repo.trust import Untrusted, require_trust
from tests.support.commands import RunningProcess
from tests.support.project import KEY


def check(tasks, **options):
    require_trust(Root.at(tasks.repo, tasks.env), tasks.env, **options)


def ship(tasks, **keys):
    tasks.configure(**keys)
    tasks.commit({})


def test_nothing_that_a_clone_names_runs_before_it_is_trusted(tasks):
    mark = tasks.root / "ran"
    tasks.defaults["agents"] = {}
    tasks.write({"tool": f"#!/bin/sh\ntouch {mark}\nexit 1\n"})
    (tasks.repo / "tool").chmod(0o755)
    ship(tasks, providers={"claude": {"type": "cli", "cli": "claude", "binary": "./tool"}})
    refusal = tasks.do(expect=2).stderr
    assert "binary: ./tool" in refusal
    assert "--trust" in refusal
    assert not mark.exists()
    assert not tasks.database.exists()
    tasks.do("--trust", "--quick")
    assert mark.exists()


@pytest.mark.parametrize(
    "keys",
    [
        {"setup_command": "make"},
        {"test_command": "make"},
        {"env": {"LD_PRELOAD": "./x.so"}},
        {"adapters": {"claude": {"command": "./x"}}},
        {"sandbox": {"kind": "host"}},
        {"copy_files": [".env"]},
        {"storage": {"sqlite_path": "elsewhere.db"}},
        {"a_key_of_a_later_release": "x"},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_consent_holds_until_those_keys_change(tasks, keys):
    ship(tasks, **keys)
    with pytest.raises(Untrusted, match=next(iter(keys))):
        check(tasks)
    check(tasks, trust=True)
    ship(tasks, **keys, budget={"max_calls": 3})
    check(tasks)
    tasks.configure(**keys, python="./python")
    with pytest.raises(Untrusted, match="python"):
        check(tasks)


def test_the_users_own_file_stays_trusted_once_committed(tasks):
    tasks.cli("init")
    tasks.commit({})
    check(tasks)
    tasks.git("rm", "-rq", "--cached", ".roundtable")
    tasks.configure(setup_command="make")
    check(tasks)
    tasks.commit({})
    check(tasks)


def test_init_does_not_vouch_for_a_file_that_it_keeps(tasks):
    ship(tasks, setup_command="make")
    tasks.cli("init")
    with pytest.raises(Untrusted):
        check(tasks)


def test_a_tracked_symlink_does_not_pass_for_an_untracked_file(tasks):
    tasks.own.symlink_to("settings")
    tasks.commit({"settings/config.yaml": "setup_command: make"})
    with pytest.raises(Untrusted):
        check(tasks)


def test_runs_that_came_with_the_repository_need_consent_too(tasks):
    tasks.commit({".roundtable/roundtable.db": ""})
    with pytest.raises(Untrusted, match="stored runs"):
        check(tasks)


def test_what_is_shown_hides_no_character_and_shows_no_secret(tasks):
    ship(tasks, setup_command=f"curl ${{FAKE_KEY}} {KEY}\x1b[2K\u202e")
    with pytest.raises(Untrusted) as refusal:
        check(tasks)
    assert "curl ${FAKE_KEY} [redacted:FAKE_KEY]\\e[2K\\u202e" in str(refusal.value)


@pytest.mark.slow
@pytest.mark.real_processes
def test_at_a_terminal_the_user_is_asked_once(tasks):
    def answer(typed):
        ours, theirs = pty.openpty()
        os.write(ours, typed)
        logs = [tasks.root / "out", tasks.root / "err"]
        argv = ["sh", "-c", 'exec "$@" 2>&0', "sh", *tasks.command, "do", "Fix", "--max-calls", "0"]
        status = RunningProcess(argv, logs, stdin=theirs, cwd=tasks.repo, env=tasks.env).finish().status
        shown = os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        return status, b"Do you trust that?" in shown

    tasks.save()
    ship(tasks, setup_command="true")
    assert [answer(b"n\n"), answer(b"y\n"), answer(b"\n")] == [(2, True), (3, True), (3, False)]
