"""The views of proposals, their gates, approvals and the merge queue."""

from roundtable.config.policy import Policy
from roundtable.landing.gates import GATE_NAMES
from roundtable.landing.queue_commands import BeginBatch, EnqueueLanding, EnqueueTests, SplitBatch
from roundtable.landing.review_commands import DecideApproval
from roundtable.views import approvals, proposals
from roundtable.views.evidence import task_evidence
from roundtable.views.gates import gate_states
from roundtable.views.merge_queue import merge_queue
from roundtable.views.teams import team_view
from tests.views.filled_store import PATCH


def test_only_each_agents_last_vote_counts(project, store):
    proposal = project.propose("A change")
    assert proposals.named_proposal(store, proposal).votes is None
    for agent, vote in (("ann", "revise"), ("ann", "approve"), ("bob", "reject"), ("cat", "abstain")):
        project.vote(proposal, agent, vote)
    details = proposals.proposal_details(store, proposal)
    assert details.proposal.votes == proposals.VoteCount(approving=1, opposing=1)
    assert [vote.verdict for vote in details.votes] == ["approve", "reject", "abstain"]
    assert (details.paths, details.patch) == (["new.py"], PATCH)


def test_the_gates_that_need_the_files_are_unchecked_without_the_integrator(project, store):
    gates = gate_states(store, project.propose("A change"), Policy())
    assert gates.unchecked == ["tests", "paths", "claims", "base"]
    assert gates.not_needed == ["security_review", "human_approval"]
    assert (gates.passed, list(gates.failed)) == (["secrets"], ["votes"])


def test_every_gate_is_in_one_group(project, store):
    proposal = project.propose("A change")
    project.vote(proposal, "ann", "approve")
    project.ask("May it land?", proposal)
    gates = gate_states(store, proposal, Policy(), {"base": ["new.py has changed"]})
    assert list(gates.failed) == ["base", "human_approval"]
    assert sorted([*gates.passed, *gates.failed, *gates.not_needed, *gates.unchecked]) == sorted(GATE_NAMES)


def test_an_approval_waits_until_it_is_answered(project, store):
    proposal = project.propose("A change")
    approval = project.ask("May it land?", proposal)
    assert proposals.named_proposal(store, proposal).waiting_approval_id == approval
    assert approvals.approval_patch(store, *approvals.listed_approvals(store)) == PATCH
    reply = project.write(DecideApproval(approval_id=approval, status="denied", note="Not today."))
    assert approvals.listed_approvals(store) == []
    assert [each.as_json() for each in approvals.listed_approvals(store, answered_too=True)] == [reply]


def test_the_queue_lists_its_jobs_and_then_what_is_being_judged(project, store):
    _, asked, first, second = map(project.propose, ("Judged", "Asked", "First", "Second"))
    project.ask("May it land?", asked)
    project.write(EnqueueLanding(proposal_id=first, revision=1, actor=None))
    project.write(EnqueueTests(proposal_id=None, task_id=None, command=None))
    project.write(EnqueueLanding(proposal_id=second, revision=1, actor=None))
    assert [(entry.proposal.title, entry.stage, entry.jobs_ahead) for entry in merge_queue(store)] == [
        ("First", "landing", 0),
        ("Second", "queued", 2),
        ("Asked", "needs_approval", 0),
        ("Judged", "pending", 0),
    ]


def test_the_queue_shows_a_batch_until_it_is_split(project, store):
    def enqueue(title):
        return project.write(EnqueueLanding(proposal_id=project.propose(title), revision=1, actor=None))

    def shown():
        return [(each.proposal.title, each.stage, each.batch_size) for each in merge_queue(store)]

    first, _, third = map(enqueue, "abc")
    project.write(BeginBatch(jobs=[first, third]))
    assert shown() == [("a", "landing", 2), ("c", "landing", 2), ("b", "queued", 0)]
    project.write(SplitBatch(jobs=[first, third], tree="1" * 40, problem="tests fail", suspects=[third]))
    assert shown() == [("a", "landing", 0), ("b", "queued", 0), ("c", "queued", 0)]


def test_a_tasks_evidence_is_in_the_order_in_which_it_came(project, store):
    proposal = project.propose("A change", project.task("Add export", project.open_table_run()))
    project.ask("May it land?", proposal)
    project.vote(proposal, "ann", "approve")
    (evidence,) = task_evidence(store, team_view(store, project.run("night")).result)
    history = [(each.kind, each.agent) for each in evidence.history]
    assert history == [("patch", "dev"), ("approval", None), ("vote", "ann")]
    assert (evidence.gates, evidence.patch) == ({}, PATCH)
