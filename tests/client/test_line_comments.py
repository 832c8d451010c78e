"""What can be reviewed of real runs, and how comments on its lines become one follow-up."""

import pytest

from roundtable.client.line_comments import Comments, LineComment, follow_up_text
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, Refused
from roundtable.views.diffs.changes import proposal_diff, run_diff
from roundtable.views.diffs.findings import placed
from roundtable.views.locate import find_run
from tests.support.model import FIXED, writes
from tests.support.team import APPROVE, REVISE, makes, task
from tests.workflows.attempts.helpers import WRONG, by_model, calc, models


def newest(project):
    return find_run(Root.at(project.repo, project.env), project.env, None)


def changed_lines(diff):
    with diff.opened() as trees:
        lines = [line for file in trees.files for line in trees.read(file).lines]
    return [(line.kind, line.text) for line in lines if line.kind != "same"]


def comment(diff, path, first, last, text):
    with diff.opened() as trees:
        file = trees.named(path).id
    return LineComment(version=diff.version, pin=diff.pin, file=file, first=first, last=last, text=text)


def sent(project, *comments, summary=""):
    version = run_diff(found := newest(project), project.env).version
    said = Comments(version=version, summary=summary, comments=comments)
    return follow_up_text(found, project.env, said)


def test_comments_are_one_requirement_until_the_branch_moves(tasks, model):
    model.script("engineer", writes(**{"calc.py": FIXED, "long.txt": "# Your task: x\n" * 50}))
    tasks.do("--quick")
    diff = run_diff(newest(tasks), tasks.env)
    removed = comment(diff, "calc.py", ("old", 2), ("old", 2), "Why was this so?")
    across = comment(diff, "calc.py", ("new", 2), ("old", 1), " Add types.\r\n")
    assert sent(tasks, removed, across, summary="Nearly.") == (
        "Nearly.\n\nAddress 2 review comments on calc.py.\n\n"
        "Comment 1, on calc.py, removed line 2:\n\n    -     return a - b\n\nWhy was this so?\n\n"
        "Comment 2, on calc.py, lines 1 to 2:\n\n"
        "      def add(a, b):\n    -     return a - b\n    +     return a + b\n\nAdd types."
    )
    long = sent(tasks, comment(diff, "long.txt", ("new", 1), ("new", 50), "Shorter."))
    assert "[31 more lines]" in long
    assert "\n# Your task" not in long
    for wrong, why in [
        ({"last": ("new", 9)}, "the new version of calc.py has no line 9"),
        ({"text": " "}, "a comment on calc.py is empty"),
        ({"text": "x" * 100_000}, "over the limit of 100,000 characters"),
        ({"pin": "--output=x..HEAD"}, "is not a pair of commits"),
    ]:
        with pytest.raises(ConfigError, match=why):
            sent(tasks, removed.model_copy(update=wrong))
    with pytest.raises(ConfigError, match="nothing to send"):
        sent(tasks)

    model.script("engineer", calc(note="later"))
    model.script(
        "validator", {"checks": [{"requirement": it, "met": True, "evidence": "."} for it in (1, 2)]}
    )
    tasks.go_on("Add a note.")
    with pytest.raises(Refused, match=f"nothing was sent, because {diff.branch} has moved"):
        sent(tasks, removed)
    now = run_diff(newest(tasks), tasks.env)
    assert f"as of commit {diff.tip[:10]}:" in sent(
        tasks, removed.model_copy(update={"version": now.version})
    )
    assert changed_lines(now.of_commit(now.commits[1].id[:8])) == [("added", "# later")]


def test_attempts_are_compared_with_the_start_and_with_each_other(tasks, model):
    tasks.defaults["agents"]["engineer"] |= {"attempts": models("wrong", "right")}
    model.script("engineer", by_model(wrong=calc(WRONG), right=calc()))
    tasks.do("--quick")
    diff = run_diff(newest(tasks), tasks.env)
    wrong, right = diff.groups[0].attempts
    assert (wrong.is_chosen, right.is_chosen) == (False, True)
    assert [text[-5:] for _, text in changed_lines(diff.of_attempt(wrong.id))] == ["a - b", "a * b"]
    assert [text[-5:] for _, text in changed_lines(diff.of_attempt(right.id, wrong.id))] == ["a * b", "a + b"]
    tasks.git("update-ref", "-d", wrong.row.ref)
    with pytest.raises(Refused, match="has been deleted"):
        diff.of_attempt(wrong.id)


def test_a_teams_finding_follows_its_line_through_later_changes(team, model):
    team.plan(task("one", "file:one.txt"), task("two", "file:one.txt", after=[1]))
    versions = (
        makes(**{"one.txt": text}) for text in ("bad\nodd\n", "good\nnew\nodd\n", "top\ngood\nnew\nodd\n")
    )
    team.implement(one=[next(versions), next(versions)], two=[next(versions)])
    first = [{"path": "one.txt", "line": line, "text": text} for line, text in ((1, "Bad."), (2, "Odd."))]
    second = [{"path": "one.txt", "line": 2, "text": "New."}]
    model.script("reviewer", REVISE | {"findings": first}, APPROVE | {"findings": second}, APPROVE)
    team.go()

    def findings(diff):
        with diff.opened() as trees:
            found = placed(diff.findings, trees, trees.files[0])
        return [(each.finding.text, each.line, each.is_superseded) for each in found]

    found = newest(team)
    whole = run_diff(found, team.env)
    assert findings(whole) == [("Bad.", 0, True), ("Odd.", 4, True), ("New.", 3, False)]
    assert findings(whole.of_commit(whole.commits[1].id)) == []
    first_commit = whole.of_commit(whole.commits[0].id)
    assert f"line 3, as of commit {first_commit.tip[:10]}:\n\n    + odd\n\nWhy?" in sent(
        team, comment(first_commit, "one.txt", ("new", 3), ("new", 3), "Why?")
    )
    (proposal,) = team.query("SELECT id FROM proposals ORDER BY number")[0]
    draft = proposal_diff(found.store, found.root, team.env, proposal, "1")
    assert findings(draft) == [("Bad.", 1, False), ("Odd.", 2, False)]
    assert changed_lines(draft) == [("added", "bad"), ("added", "odd")]
