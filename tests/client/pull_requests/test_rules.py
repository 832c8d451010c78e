"""The rules that need no forge: the useful part of a log, CI's files, and git's failures."""

import pytest

from roundtable.client.pull_requests.check_logs import MAX_EXCERPT_CHARS, useful_part
from roundtable.client.pull_requests.ci_files import CI_FILES
from roundtable.client.pull_requests.remote import Remote
from roundtable.config.root import Root
from roundtable.core import globs
from roundtable.core.errors import GitError
from roundtable.forges.connect import Connection
from roundtable.forges.errors import ForgeDown, MissingRight, TokenRejected
from roundtable.workspace.git import Git
from tests.support.forges.front import Response
from tests.support.forges.hosted import STRANGER


def test_a_long_log_keeps_its_first_error_and_the_end_of_the_step_that_failed():
    noise = ["Compiling error-chain v0.12", "0 errors, failures: 0", "src/errors.py ok"] * 2000
    lines = [*noise, "\x1b[31mTypeError\x1b[0m: x is None", *noise, "10%\r100%", "##[error]Exit 1"]
    log = "".join(f"2026-01-01T00:00:00.1234567Z {line}\r\n" for line in [*lines, *["Cleaning up"] * 99])
    excerpt = useful_part(log)
    assert "\nTypeError: x is None\n" in excerpt
    assert excerpt.endswith("\n100%\n##[error]Exit 1")
    assert excerpt.count("[...]") == 2
    assert len(excerpt) < MAX_EXCERPT_CHARS / 4


@pytest.mark.parametrize("line", ["FAILED test_x\n", "fine\n", "x"])
def test_an_excerpt_keeps_to_its_limit(line):
    assert 0 < len(useful_part(line * 20_000)) < MAX_EXCERPT_CHARS + 100


def test_which_files_are_cis():
    of_ci = [".github/workflows/a.yml", ".GitHub/Actions/x/run.sh", ".forgejo/workflows/é.yaml", ".ci/run"]
    of_ci += ["tools/lint/action.yml", ".woodpecker.yml", ".circleci/config.yml", "Jenkinsfile", ".drone.yml"]
    others = [".github/ISSUE_TEMPLATE/bug.md", "src/workflows/a.yml", "src/action.py", "Makefile"]
    assert globs.matching([*of_ci, *others], CI_FILES, any_case=True) == of_ci


def test_gits_failures_are_named_and_nothing_is_overwritten(tasks, github):
    github.adopt(tasks)
    tasks.git("config", "credential.helper", f"!touch {tasks.root}/asked")
    git = Git(tasks.repo, tasks.env)
    main, theirs = git.commit_id("main"), github.push("work", {"a.txt": "a\n"})

    def push(token=github.token):
        env = tasks.env | {github.token_name: token}
        with Connection(Root.at(tasks.repo, env), env) as connection:
            Remote(git, connection).push(main, "work", since=main)

    with pytest.raises(GitError, match="someone has just pushed"):
        push()
    with pytest.raises(MissingRight):
        push(github.token_of(STRANGER))
    with pytest.raises(TokenRejected, match="expired"):
        push("no-longer-valid")
    for reply in (Response(502), Response(429), None):
        with github.front.answering("info/refs", reply), pytest.raises(ForgeDown):
            push()
    assert github.branches()["work"] == theirs
    assert not (tasks.root / "asked").exists()
