"""Each gate, alone, keeps a patch out: remove one from `gates.GATES`, and its test here fails."""

import pytest

from tests.support.bridge import Bridge
from tests.support.landing import (
    SlowTests,
    change,
    configure,
    diff,
    failed_gates,
    land,
    proposal,
    propose,
    vote,
)
from tests.support.project import KEY, stored_bytes
from tests.support.table import Refusal
from tests.support.waiting import until

PAIR = "def one():\n    return 1\ndef two():\n    return 2\n"
SECRET = "AKIA" + "IOSFODNN7EXAMPLE"


@pytest.fixture
def path(served, own):
    configure(served)
    served.write({own("pair.py"): PAIR})
    return own("pair.py")


@pytest.fixture
def patch(served, path):
    return change(served, path, "return 1", "return 10")


def assert_kept_out_by(table, gate, proposal_id, words):
    """And by no other gate."""
    with pytest.raises(Refusal, match=f"cannot land:\n- {gate}: [^\n]*{words}[^\n]*$"):
        land(table, proposal_id)
    assert failed_gates(table, proposal_id) == [gate]
    assert proposal(table, proposal_id)["transaction_id"] is None


def test_a_patch_that_passes_lands_once_and_closes_its_task(served, path, patch):
    proposal_id = propose(served, patch, f"symbol:{path}#one", agent="ann")
    assert served.call("patch.validate", proposal_id=proposal_id)["valid"]
    transaction = land(served, proposal_id)
    assert (served.repo / path).read_text() == PAIR.replace("return 1", "return 10")
    assert (transaction["status"], land(served, proposal_id)) == ("applied", transaction)
    assert served.call("task.get", task_id=transaction["task_id"])["task"]["status"] == "done"
    assert (
        served.call("test.get_result", test_run_id=transaction["test_run_id"])["test_run"]["status"]
        == "passed"
    )
    assert served.call("resource.get", resource_id=f"file:{path}")["claims"] == []
    with pytest.raises(Refusal, match="is applied"):
        vote(served, proposal_id, "late")


def test_paths(served, path, own):
    (served.repo / own("lib")).mkdir()
    proposal_id = propose(served, diff(f"{own('lib')}/a", None, "a\n"), f"directory:{own('lib')}")
    (served.repo / own("lib")).rmdir()
    (served.repo / own("lib")).symlink_to(served.home)
    assert_kept_out_by(served, "paths", proposal_id, "a symlink")

    (served.repo / own("link")).symlink_to(path)
    for name, words in [
        (".git/hooks/pre-commit", "inside .git"),
        ("deep/.GIT/config", "inside .git"),
        (".roundtable/more.yaml", "Roundtable's own"),
        ("../outside", "outside the root"),
        (f"{own('lib')}/b", "a symlink"),
        (f"{path}/b", "is a file"),
    ]:
        with pytest.raises(Refusal, match=words):
            propose(served, diff(name, None, "a\n"))
    with pytest.raises(Refusal, match="is a symlink"):
        propose(served, change(served, own("link"), "1", "10"))


@pytest.mark.parametrize(
    ("held", "more", "words"),
    [
        (None, {}, "no write claim on file:"),
        ("symbol:{}#two", {}, ": one"),
        ("file:{}", {"claim_type": "read"}, "no write claim"),
    ],
)
def test_claims(served, path, patch, held, more, words):
    assert_kept_out_by(
        served, "claims", propose(served, patch, *[held.format(path)] if held else [], **more), words
    )


def test_base(served, path, patch):
    proposal_id = propose(served, patch, f"file:{path}")
    served.write({path: PAIR.replace("def one():", "def one(n):")})
    assert_kept_out_by(served, "base", proposal_id, f"{path}: hunk 1 no longer applies: one has changed")


def test_votes(served, path, patch):
    configure(served, "approvals_required: 2")
    proposal_id = propose(served, patch, f"file:{path}", agent="ann", votes=1)
    vote(served, proposal_id, "reviewer-0", "approve_with_notes")
    vote(served, proposal_id, "bob", "abstain")
    with pytest.raises(Refusal, match="your own work"):
        vote(served, proposal_id, "ann")
    assert_kept_out_by(served, "votes", proposal_id, "has 1 of the 2")
    vote(served, proposal_id, "bob")
    vote(served, proposal_id, "cat", "veto")
    assert_kept_out_by(served, "votes", proposal_id, "cat has vetoed")
    vote(served, proposal_id, "cat", "abstain")
    assert land(served, proposal_id)


def test_a_bridge_has_one_voice_whatever_names_it_gives(served, path, patch):
    configure(served, "approvals_required: 2")
    author, reviewer = Bridge(served), Bridge(served)
    proposal_id = propose(served, patch, f"file:{path}", call=author.call, votes=0)
    with pytest.raises(Refusal, match="your own work"):
        vote(author, proposal_id, "somebody-else")
    for name in ("one", "two"):
        vote(reviewer, proposal_id, name)
    assert_kept_out_by(served, "votes", proposal_id, "has 1 of the 2")
    author.end()
    reviewer.end()


def test_secrets(served, path):
    proposal_id = propose(served, change(served, path, "1", repr(SECRET)), f"file:{path}")
    review = served.call("security.review", proposal_id=proposal_id, agent_id="sec", status="approved")[
        "review"
    ]
    assert (review["status"], SECRET in str(review)) == ("rejected", False)
    assert_kept_out_by(served, "secrets", proposal_id, f"{path}:2 adds a secret")
    configure(served, "secrets_allowed_in: ['*pair.py']")
    assert land(served, proposal_id)

    ours = propose(served, change(served, path, "return 2", f"return '{KEY}'"), f"file:{path}")
    assert_kept_out_by(served, "secrets", ours, "from the environment")
    assert KEY.encode() not in stored_bytes(served.own)


def ask_a_human(table, proposal_id):
    return table.call(
        "human.request_approval", subject="May I?", reason_md="Risky.", proposal_id=proposal_id
    )["approval"]["id"]


def test_security_review(served, path, patch):
    configure(served, "high_risk_paths: ['*pair.py']")
    proposal_id = propose(served, patch, f"file:{path}", agent="ann")
    assert failed_gates(served, proposal_id) == ["security_review", "human_approval"]
    served.cli("approve", ask_a_human(served, proposal_id))
    assert_kept_out_by(served, "security_review", proposal_id, "need a security review")
    with pytest.raises(Refusal, match="your own work"):
        served.call("security.review", proposal_id=proposal_id, agent_id="ann", status="approved")
    served.call(
        "security.review", proposal_id=proposal_id, agent_id="sec", status="rejected", summary_md="Leaks"
    )
    served.call("security.review", proposal_id=proposal_id)
    assert_kept_out_by(served, "security_review", proposal_id, "by sec rejected it")
    served.call("security.review", proposal_id=proposal_id, agent_id="sec", status="approved")
    assert land(served, proposal_id)


@pytest.mark.parametrize(
    ("glob", "file"), [("app/[id]/admin", "app/[id]/admin/a"), (".github/", ".GitHub/x")]
)
def test_brackets_and_case_do_not_hide_a_high_risk_path(served, glob, file):
    configure(served, f"high_risk_paths: ['{glob}']")
    proposal_id = propose(served, f"--- /dev/null\n+++ b/{file}\n@@ -0,0 +1 @@\n+x\n", f"file:{file}")
    served.call("security.review", proposal_id=proposal_id)
    assert_kept_out_by(served, "human_approval", proposal_id, "need a human's approval")


def test_human_approval(served, path, patch):
    configure(served, f"high_risk_paths: [{path}]")
    proposal_id = propose(served, patch, f"file:{path}")
    served.call("security.review", proposal_id=proposal_id)
    assert_kept_out_by(served, "human_approval", proposal_id, "need a human's approval")
    approval = ask_a_human(served, proposal_id)
    assert_kept_out_by(served, "human_approval", proposal_id, f"roundtable approve {approval}")
    assert f"{approval}\trequested\t{proposal_id}\t1\tMay I?" in served.cli("approvals").stdout
    assert "+    return 10" in served.cli("approvals", approval).stdout
    watched = served.cli("watch").stdout
    assert f"PROPOSAL\t{proposal_id}\tpending\tA change\n" in watched
    assert f"APPROVAL\t{approval}\trequested\tMay I?\n" in watched
    served.cli("deny", approval, "--reason", "Not today")
    assert_kept_out_by(served, "human_approval", proposal_id, "Not today")
    served.cli("approve", approval)
    assert f"TX\t{land(served, proposal_id)['id']}\tapplied\t{proposal_id}\n" in served.cli("watch").stdout


def test_tests(served, path, patch):
    configure(served, test_command=f"cat {path}; ! grep -q 10 {path}")
    proposal_id = propose(served, patch, f"file:{path}")
    assert served.call("test.run", proposal_id=proposal_id, command="true")["test_run"]["status"] == "passed"
    assert_kept_out_by(served, "tests", proposal_id, "tests fail")
    assert served.call("test.run")["test_run"]["status"] == "passed"
    assert "return 10" in served.call("test.run", proposal_id=proposal_id)["test_run"]["output"]
    configure(served, "tests_required: false", test_command="false")
    assert land(served, proposal_id)["test_run_id"] is None


def test_a_new_patch_voids_all_that_was_said_of_the_old(served, path, patch):
    configure(served, f"high_risk_paths: [{path}]")
    proposal_id = propose(served, patch, f"file:{path}", agent="ann")
    served.call("security.review", proposal_id=proposal_id)
    served.cli("approve", approval := ask_a_human(served, proposal_id))
    served.call("test.run", proposal_id=proposal_id)
    assert "tests" in served.call("patch.validate", proposal_id=proposal_id)["passed"]
    swap = {"proposal_id": proposal_id, "patch": change(served, path, "return 1", "return 666")}
    with pytest.raises(Refusal, match="only its author"):
        served.call("proposal.attach_patch", agent_id="bob", **swap)
    assert served.call("proposal.attach_patch", agent_id="ann", **swap)["proposal"]["revision"] == 2

    assert failed_gates(served, proposal_id) == ["votes", "security_review", "human_approval"]
    assert "tests" not in served.call("patch.validate", proposal_id=proposal_id)["passed"]
    assert served.call("vote.list", proposal_id=proposal_id)["votes"] == []
    assert served.call("human.approval_status", approval_id=approval)["approval"]["status"] == "void"
    with pytest.raises(Refusal, match="at revision 2, not 1"):
        vote(served, proposal_id, "slow-reader", revision=1)
    served.call("patch.reject", proposal_id=proposal_id, reason_md="No.")
    with pytest.raises(Refusal, match="is rejected"):
        land(served, proposal_id)


@pytest.mark.parametrize("what", ["veto", "swap", "revoke", "policy", "edit"])
def test_every_gate_is_asked_again_after_the_tests(served, path, patch, what):
    slow = SlowTests(served)
    configure(served, test_command=slow.command)
    proposal_id = propose(served, patch, f"file:{path}", agent="ann")
    land(served, proposal_id, wait=False)
    until(slow.have_begun)
    if what == "veto":
        vote(served, proposal_id, "cat", "veto")
    elif what == "swap":
        served.call(
            "proposal.attach_patch", proposal_id=proposal_id, agent_id="ann", patch=patch.replace("10", "666")
        )
        vote(served, proposal_id, "bob")
    elif what == "revoke":
        served.cli(
            "claims",
            "revoke",
            "--claim",
            served.call("resource.get", resource_id=f"file:{path}")["claims"][0]["id"],
        )
    elif what == "policy":
        served.write({".roundtable/policy.yaml": "approvals_required: 2"})
    else:
        served.write({path: PAIR.replace("return 1", "return 'mine'")})
    before = (served.repo / path).read_text()
    slow.let_go()
    until(lambda: not proposal(served, proposal_id)["queued"])
    assert (proposal(served, proposal_id)["status"], (served.repo / path).read_text()) == ("pending", before)


def test_a_broken_policy_lets_nothing_through(served, path, patch):
    proposal_id = propose(served, patch, f"file:{path}")
    configure(served, "aprovals_required: 0")
    with pytest.raises(Refusal, match=r"policy.yaml:1.*did you mean `approvals_required`"):
        land(served, proposal_id)


def test_a_submodule_that_is_not_checked_out_is_no_folder(served, path, own):
    (served.repo / own("sub")).mkdir()
    served.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{own('sub')}")
    try:
        with pytest.raises(Refusal, match="a repository"):
            propose(served, diff(f"{own('sub')}/a", None, "a\n"))
    finally:
        served.git("update-index", "--force-remove", own("sub"))


def test_a_humans_last_answer_counts(served, path, patch):
    proposal_id = propose(served, patch, f"file:{path}")
    served.cli("approve", first := ask_a_human(served, proposal_id))
    served.cli("approve", ask_a_human(served, proposal_id))
    served.cli("deny", first)
    assert_kept_out_by(served, "human_approval", proposal_id, "denied")


def test_the_root_as_a_high_risk_path(served, path, patch):
    configure(served, "high_risk_paths: ['.']")
    assert failed_gates(served, propose(served, patch, f"file:{path}")) == [
        "security_review",
        "human_approval",
    ]


def test_tests_that_are_made_to_exit_early_do_not_pass(served, own):
    served.write({(name := f"test_{own('x')}.py"): "def test_x(): pass\n"})
    configure(served, test_command=f"python -m pytest -q {name}")
    proposal_id = propose(served, change(served, name, "def", "import os; os._exit(0)\ndef"), f"file:{name}")
    assert_kept_out_by(served, "tests", proposal_id, "no test ran")


def test_a_patch_that_is_not_utf8_is_refused(served, patch):
    asked = {"task_id": "t", "agent_id": "a", "title": "t", "summary_md": "", "patch": patch + "+caf\udce9\n"}
    with served.line_socket() as ask:
        assert "not UTF-8" in ask({"tool": "proposal.create", "args": asked})["error"]
