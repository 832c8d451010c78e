"""Where a run stands: what it is doing now, and what the user can do with it."""

from collections.abc import Mapping
from dataclasses import dataclass

from roundtable.core.errors import Refused
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.history import has_a_process
from roundtable.journal.messages import roster_of
from roundtable.journal.records import UNFINISHED, Run
from roundtable.store.events import RunNote
from roundtable.views.changes import run_change
from roundtable.views.events import latest_of
from roundtable.views.locate import FoundRun, branch_of
from roundtable.views.plans import rules_for
from roundtable.views.reviews import ReviewView, review_view
from roundtable.views.runs import RunView, run_title, run_view
from roundtable.views.steps import Step, open_steps
from roundtable.views.store import Store
from roundtable.workflows import registry

_NOTES_SEARCHED = 20


@dataclass(frozen=True)
class RunState:
    """A run, with what a live screen needs to offer the right actions."""

    run: RunView
    title: str
    is_going: bool  # a team stays `running` when its process has gone
    open_steps: list[Step]  # set-up and tests too
    takes_follow_ups: bool  # it is a pipeline or a team
    has_unbuilt_plan: bool
    has_branch: bool
    has_change: bool  # it may have, on a branch or not
    review: ReviewView | None  # if it is one

    @property
    def can_be_continued(self) -> bool:
        return (self.takes_follow_ups or bool(self.review)) and not (self.is_going or self.run.pruned_note)

    @property
    def can_be_merged(self) -> bool:
        return self.has_branch and not self.is_going

    @property
    def can_be_told(self) -> bool:
        return self.run.status in UNFINISHED


def run_state(store: Store, run: Run, *, is_live: bool) -> RunState:
    """Return a run's state. `is_live` means that a supervisor runs for its store."""
    takes_follow_ups = registry.has(run.kind, "follow_up")
    is_going = run.status == "running" and has_a_process(store.folder, run.id)
    with store.snapshot() as db:
        has_branch = bool(branch_of(store, run))
        return RunState(
            run=run_view(store, run, as_of=None if is_live else run.updated_at),
            title=listed_title(store, run),
            is_going=is_going,
            open_steps=open_steps(store, run.id) if is_going else [],
            takes_follow_ups=takes_follow_ups,
            has_unbuilt_plan=takes_follow_ups
            and not run.pruned_at
            and rules_for(run).has_unbuilt_plan(db, run),
            has_branch=has_branch,
            has_change=has_branch or (run.kind == "pipeline" and (is_going or bool(run.facts.get("files")))),
            review=review_view(store, run) if run.kind == "review" else None,
        )


def listed_title(store: Store, run: Run) -> str:
    """Return what a run of any kind is about, or else its id."""
    with store.snapshot() as db:
        debate = db.execute("SELECT json_extract(agenda, '$.title') FROM debates WHERE run_id = ?", (run.id,))
        return run_title(run) or next((str(title) for (title,) in debate), run.id)


def run_revision(store: Store, run: Run) -> str:
    """Return a text that changes when a run starts or stops, is continued, or has its plan edited."""
    with store.snapshot() as db:
        return f"{run.status}:{len(follow_ups(db, run.id))}"


def require_revision(store: Store, run: Run, seen: str) -> None:
    """Refuse to act on a run that has changed since the user saw it at the revision `seen`."""
    if seen != run_revision(store, run):
        is_same_status = seen.startswith(f"{run.status}:")
        how = "it has been continued, or its plan was edited" if is_same_status else f"it is now {run.status}"
        raise Refused(
            f"the run has changed since this page was loaded ({how}), so nothing was done; reload the page",
            code="stale_revision",
        )


def require_tip(found: FoundRun, env: Mapping[str, str], seen: str) -> None:
    """Refuse to act on a run whose branch is no longer at the commit that the user saw."""
    if (change := run_change(found, found.root.path, env)).tip != seen:
        raise out_of_date(f"{change.branch} has moved")


def out_of_date(what_happened: str) -> Refused:
    why = f"{what_happened} since this page was loaded, so nothing was done; reload the page"
    return Refused(why, code="branch_changed")


def listeners(store: Store, run_id: str) -> list[str]:
    """Return the seats that a message to a run can name."""
    with store.snapshot() as db:
        return roster_of(db, run_id).seats


def run_warnings(store: Store, run_id: str) -> list[str]:
    """Return the warnings among a run's latest notes, each once."""
    notes = latest_of(store, run_id, RunNote, _NOTES_SEARCHED)
    return list(dict.fromkeys(note.text for note in notes if note.level == "warning"))
