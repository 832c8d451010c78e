"""Patches to files that have a git filter or an encoding: from outside agents and teams, and rolled back."""

import pytest

from tests.support.filters import (
    NEW_SECRET,
    SECRET,
    assert_no_plain_text,
    switched_to,
    use_git_crypt,
    use_lfs,
    use_shell_filter,
)
from tests.support.landing import configure, diff, files_in, land, proposal, propose
from tests.support.table import Refusal
from tests.support.team import makes, replaces, task

SLOW, LONG = pytest.mark.slow, pytest.mark.long
PATHS = ("vault/a.txt", "vault/new.txt")
ADDED = "colour = green\nsize = medium\n"


def by_hand(table):
    return diff(PATHS[0], SECRET, NEW_SECRET) + diff(PATHS[1], None, ADDED)


def by_git(table):
    """Return what `git diff` prints: pointers for LFS, plain text for git-crypt, or the filter's output."""
    table.write(dict(zip(PATHS, (NEW_SECRET, ADDED), strict=True)))
    table.git("add", "-N", "vault")
    patch = table.git("diff", "--binary")
    table.git("reset", "-q", "--hard")
    return patch


@pytest.mark.parametrize(
    ("use", "target"),
    [
        (use_shell_filter, "branch"),
        pytest.param(use_git_crypt, "checkout", marks=SLOW),
        pytest.param(use_lfs, "branch", marks=SLOW),
        pytest.param(use_git_crypt, "branch", marks=LONG),
        pytest.param(use_lfs, "checkout", marks=LONG),
    ],
)
def test_a_patch_lands_through_the_filter_and_is_rolled_back(table, use, target):
    use(table)
    patches, before = [by_git(table), by_hand(table)], files_in(table.repo)
    configure(table, land=target, test_command="grep -q blue vault/a.txt && grep -q green vault/new.txt")
    table.serve()
    for patch in patches:
        proposal_id = propose(table, patch, "directory:vault", agent="dev")
        assert "-colour = red\n+colour = blue" in proposal(table, proposal_id)["patch"]
        transaction = land(table, proposal_id)
        if target == "branch":
            assert switched_to(table, "roundtable/table", *PATHS) == [NEW_SECRET, ADDED]
            table.git("switch", "-q", "main")
        else:
            assert [(table.repo / path).read_text() for path in PATHS] == [NEW_SECRET, ADDED]
        table.cli("rollback", transaction["id"])
        assert files_in(table.repo) == before
        assert target == "checkout" or not table.changed_on("roundtable/table")
    assert_no_plain_text(table)


@pytest.mark.parametrize("target", ["checkout", "branch"])
def test_a_patch_that_would_store_plain_text_is_refused(table, target):
    use_shell_filter(table)
    configure(table, land=target)
    table.serve()
    rename = "diff --git a/vault/a.txt b/a.txt\nrename from vault/a.txt\nrename to a.txt\n"
    for patch in (rename, diff(".gitattributes", "vault/** filter=hide\n", None)):
        with pytest.raises(Refusal, match="may encrypt, without it"):
            propose(table, patch)
    table.git("config", "--remove-section", "filter.hide")
    with pytest.raises(Refusal, match="needs the git filter `hide`, and git has no command for it"):
        propose(table, by_hand(table))
    assert_no_plain_text(table)


def test_a_patch_in_utf_8_lands_in_a_working_files_own_encoding(table):
    rules = "*.txt working-tree-encoding=UTF-16 eol=crlf\n*.bat eol=crlf\n"
    table.commit({".gitattributes": rules, "a.txt": "café\r\n".encode("utf-16")})
    before = files_in(table.repo)
    configure(table)
    table.serve()
    patch = diff("a.txt", "café\n", "thé\n") + diff("b.txt", None, "thé\n") + diff("c.bat", None, "c\n")
    transaction = land(table, propose(table, patch, "directory:."))
    assert {(table.repo / name).read_bytes() for name in ("a.txt", "b.txt")} == {"thé\r\n".encode("utf-16")}
    assert (table.repo / "c.bat").read_bytes() == b"c\r\n"
    table.cli("rollback", transaction["id"])
    assert files_in(table.repo) == before


@pytest.mark.parametrize(
    ("use", "target"),
    [
        pytest.param(use_shell_filter, "checkout", marks=SLOW),
        pytest.param(use_git_crypt, "branch", marks=SLOW),
        pytest.param(use_git_crypt, "checkout", marks=LONG),
        pytest.param(use_lfs, "branch", marks=LONG),
        pytest.param(use_lfs, "checkout", marks=LONG),
    ],
)
def test_a_team_changes_filtered_files_and_reviews_their_plain_text(team, use, target):
    use(team)
    team.config |= {"land": target, "test_command": "grep -q colour vault/a.txt"}
    team.plan(task("one", f"file:{PATHS[0]}"), task("two", f"file:{PATHS[1]}"))
    team.implement(one=[replaces(PATHS[0], "red", "blue")], two=[makes(**{PATHS[1]: ADDED})])
    result = team.go()
    assert "colour = red" in team.asked("implementer", "one")[0].prompt
    assert "-colour = red\n+colour = blue" in team.asked("reviewer", "one")[0].prompt
    assert_no_plain_text(team)
    if target == "branch":
        team.git("switch", "-q", result["branch"])
    assert [(team.repo / path).read_text() for path in PATHS] == [NEW_SECRET, ADDED]


@SLOW
def test_a_seat_with_tools_adds_an_lfs_file_that_is_larger_than_a_patch(team):
    use_lfs(team)
    team.config["land"] = "checkout"
    team.seat_program("implementers", "sh", "-c", "head -c 3000000 /dev/zero >vault/large; echo Done.")
    team.plan(task("one", "directory:vault"))
    team.go()
    assert "vault/large: added, 3,000,000 bytes (binary" in team.asked("reviewer")[0].prompt
    assert (team.repo / "vault/large").read_bytes() == bytes(3_000_000)
