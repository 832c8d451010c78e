"""The pages that show a diff: a run's change, its attempts, and a proposal."""

from starlette.responses import Response

from roundtable.core.errors import Refused
from roundtable.views.approvals import named_approval
from roundtable.views.diffs.changes import RunDiff, has_attempts, proposal_diff, run_diff
from roundtable.views.proposals import open_proposals, proposal_details
from roundtable.web.diff_page import render_diff
from roundtable.web.routing import RunVisit, Visit, page, run_page


def _changes_files(visit: RunVisit) -> bool:
    return visit.run.is_at_a_table or visit.run.kind in ("pipeline", "review")


@run_page("/review", tab="Changes", order=30, when=_changes_files)
def review(visit: RunVisit) -> Response:
    whole = shown = run_diff(visit.found, visit.env)
    if commit := visit.query.get("commit"):
        shown = whole.of_commit(commit)
    proposals = open_proposals(visit.store, visit.run.id)
    return render_diff(
        visit, "review.html", _pinned(visit, shown), change=shown, whole=whole, proposals=proposals
    )


@run_page("/attempts", tab="Attempts", order=40, when=lambda visit: has_attempts(visit.store, visit.run))
def attempts(visit: RunVisit) -> Response:
    whole, against = run_diff(visit.found, visit.env), visit.query.get("against", "")
    attempt = visit.query.get("attempt") or whole.attempt_to_show_first
    shown = _pinned(visit, whole.of_attempt(attempt, against)) if attempt else None
    return render_diff(visit, "attempts.html", shown, change=whole, attempt=attempt, against=against)


@page("/proposals/{store}/{proposal}")
def proposal(visit: Visit) -> Response:
    known, proposal_id = visit.site.stores.named(visit.params["store"]), visit.params["proposal"]
    if not known.root:
        raise Refused(f"there is no proposal {proposal_id}", code="not_found")
    revision = visit.query.get("pin") or visit.query.get("revision", "")
    with known.store.snapshot():  # so that the approval is that of the revision which is shown
        change = proposal_diff(known.store, known.root, visit.env, proposal_id, revision)
        details = proposal_details(known.store, proposal_id)
        waiting = details.proposal.waiting_approval_id
        approval = named_approval(known.store, waiting) if waiting else None
    return render_diff(
        visit, "proposal.html", change, change=change, details=details, approval=approval, known=known
    )


def _pinned(visit: Visit, shown: RunDiff) -> RunDiff | None:
    """Return the diff that the page first showed, or None if the run has no change yet."""
    pin = visit.query.get("pin")
    return shown.pinned(pin) if pin else shown if shown.tip else None
