"""Merging two commits with no checkout."""

from roundtable.workspace.git import Git
from roundtable.workspace.merging import merge

LINES = "".join(f"line {number}\n" for number in range(20))


def test_conflicts_keep_their_side_and_all_else_is_merged(project):
    project.commit({"text": LINES, "old": f"moved\n{LINES}", "gone": "a\n", "binary": b"\0a"})
    project.git("switch", "-qc", "theirs")
    project.git("mv", "old", "new")
    project.git("rm", "-q", "gone")
    project.commit({"text": LINES.replace("line 0", "theirs"), "binary": b"\0b", "both": "theirs\n"})
    project.git("switch", "-q", "main")
    ours = {"text": LINES.replace("line 0", "ours") + "more\n", "old": f"moved\n{LINES}more\n"}
    project.commit(ours | {"gone": "b\n", "binary": b"\0c", "both": "ours\n"})

    git = Git(project.repo, project.env)
    merged = merge(git, git.commit_id("main"), git.commit_id("theirs"))
    commit = merged.commit("Merge")
    assert merged.conflicts == ["binary", "both", "gone", "text"]
    assert project.git("rev-parse", f"{commit}^@") == project.git("rev-parse", "main", "theirs")
    assert project.git("diff", "--name-only", "theirs", commit).split() == ["new", "text"]
    assert project.git("show", f"{commit}:text") == LINES.replace("line 0", "theirs") + "more\n"
    assert all(lines in merged.left_out for lines in ("-theirs\n+ours\n line 1", "+b\n"))
    assert "+more" not in merged.left_out
    assert project.git("status", "--porcelain") == ""
