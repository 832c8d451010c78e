"""The runs of all the user's stores as one list, and what among them waits for the user."""

import contextlib
import heapq
import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from roundtable.checks.evidence import Evidence
from roundtable.core.errors import RoundtableError
from roundtable.core.os_errors import explain
from roundtable.journal.budget import Spend, spend
from roundtable.journal.history import has_a_process
from roundtable.journal.records import Run
from roundtable.views.approvals import ApprovalView, listed_approvals, waiting_approvals_of
from roundtable.views.locate import StoredRun
from roundtable.views.reviews import review_view
from roundtable.views.run_states import listed_title
from roundtable.views.runs import run_verdict, runs_with_ids
from roundtable.views.store import MAX_ROWS, Store
from roundtable.views.stores import KnownStore
from roundtable.views.verdicts import Tone, VerdictView

PAGE_SIZE = 15
STOPPED_WAITS_S = 7 * 86400  # a stopped run that is left for longer no longer counts as waiting
_MAX_STOPPED = 50  # of each status in one store, however many other runs have begun since
_REMEMBERED = 2000
_TONES: dict[str, Tone] = {"succeeded": "good", "failed": "bad", "running": "busy", "cancelled": "plain"}

_WORDS_OF_RUNS = """
    SELECT created_at, id, printf('%s %s %s %s %s %s %s', id, status,
        iif(json_extract(facts, '$.team') != '', 'team', kind), json_extract(facts, '$.goal'),
        json_extract(facts, '$.objective'), json_extract(facts, '$.branch'), json_extract(agenda, '$.title'))
    FROM runs LEFT JOIN debates ON run_id = id ORDER BY runs.rowid DESC"""
_NEWEST = "SELECT created_at, id FROM runs ORDER BY rowid DESC LIMIT ?"
_NEWEST_WITH_STATUS = "SELECT id FROM runs WHERE status = ? ORDER BY rowid DESC LIMIT ?"
# A pipeline's question is among its facts. A team's is found only by reading its verdict.
_MAY_WAIT_FOR_AN_ANSWER = """
    SELECT id FROM runs WHERE status = 'failed' AND updated_at > ? AND (kind = 'table' OR EXISTS (
        SELECT 1 FROM json_each(facts, '$.attention') WHERE json_extract(value, '$.code') = 'question'))
    ORDER BY rowid DESC LIMIT ?"""

Need = Literal["plan", "question", "blocked", "halted", "interrupted", "paused"]


@dataclass(frozen=True)
class RunListing:
    """What a list shows of a run."""

    id: str
    kind: str
    title: str
    status: str  # a run's status, or "paused", or "active" for a table run with no team
    tone: Tone
    verdict: VerdictView | None  # of a pipeline or a team
    evidence: Evidence | None
    caveats: str  # such as "untested, 2 to look at"
    spent: Spend
    created_at: float
    updated_at: float
    need: Need | None  # why it cannot go on without the user
    reason: str  # the question, or what stopped it

    @property
    def label(self) -> str:
        """Its status in a word. A run that asks has not gone wrong, and a review that ends may find bugs."""
        if self.status == "failed" and self.need:
            return self.need
        return "reviewed" if (self.kind, self.status) == ("review", "succeeded") else self.status


class Listings:
    """The listings of runs. Each is read again only after its run has changed, since a verdict takes long."""

    def __init__(self) -> None:
        self._known: dict[tuple[Path, str], tuple[object, RunListing]] = {}

    def of(self, store: Store, run: Run) -> RunListing:
        key, status = (store.folder.database, run.id), _status(store, run)
        with store.snapshot() as db:
            (last_event,) = db.execute("SELECT max(id) FROM events WHERE run_id = ?", (run.id,)).fetchone()
            version = last_event, status, run.updated_at
            if (known := self._known.get(key)) and known[0] == version:
                return known[1]
            listing = _listing(store, run, status)
        if len(self._known) >= _REMEMBERED:
            self._known = {}
        self._known[key] = version, listing
        return listing


class ListedRun(NamedTuple):
    """A run's listing, with where it is."""

    store: Store
    place: Path
    run: RunListing


@dataclass
class Home:
    """One page of the list. Only the first page, with no search, sets apart what waits and what is live."""

    approvals: list[tuple[KnownStore, ApprovalView]] = field(default_factory=list)
    waiting: list[ListedRun] = field(default_factory=list)
    live: list[ListedRun] = field(default_factory=list)
    others: list[ListedRun] = field(default_factory=list)
    has_more: bool = False
    problems: list[str] = field(default_factory=list)  # why some stores cannot be read


def home_view(stores: Iterable[KnownStore], listings: Listings, search: str = "", page: int = 1) -> Home:
    """Return a page of runs, newest first. Without a search, its time does not grow with the stores."""
    home, words, end = Home(), search.casefold().split(), page * PAGE_SIZE
    found: dict[Path, tuple[KnownStore, list[tuple[float, str]]]] = {}
    for known in stores:
        with _noting_problems(home):
            if known.store.exists():
                found[known.store.folder.database] = known, _newest(known, words, end + 1)
    by_store = ([(at, database, run_id) for at, run_id in runs] for database, (_, runs) in found.items())
    newest = list(heapq.merge(*by_store, reverse=True))
    home.has_more, is_first = len(newest) > end, page == 1 and not words

    for database, (known, _) in found.items():
        on_this_page = [run_id for _, where, run_id in newest[end - PAGE_SIZE : end] if where == database]
        with _noting_problems(home), known.store.snapshot():
            unfinished = _unfinished(known.store) if is_first else []
            if is_first:
                home.approvals += [(known, each) for each in listed_approvals(known.store, limit=MAX_ROWS)]
            for run in runs_with_ids(known.store, dict.fromkeys([*on_this_page, *unfinished])):
                listed = ListedRun(known.store, StoredRun(known, run).place, listings.of(known.store, run))
                if is_first and not run.pruned_at and _is_waiting(known.store, listed.run):
                    home.waiting.append(listed)
                elif is_first and listed.run.status == "running":
                    home.live.append(listed)
                elif run.id in on_this_page:
                    home.others.append(listed)
    for runs in (home.waiting, home.live, home.others):
        runs.sort(key=lambda each: each.run.created_at, reverse=True)
    return home


@contextlib.contextmanager
def _noting_problems(home: Home) -> Iterator[None]:
    try:
        yield
    except (RoundtableError, OSError) as error:
        home.problems.append(explain(error))


def _newest(known: KnownStore, words: list[str], limit: int) -> list[tuple[float, str]]:
    """Return the time and id of the newest runs that have each word, or whose folder's name has it."""
    words = [word for word in words if word not in known.homes[0].name.casefold()]
    with known.store.snapshot() as db:
        if not words:
            return [(at, run_id) for at, run_id in db.execute(_NEWEST, (limit,))]
        with contextlib.closing(db.execute(_WORDS_OF_RUNS)) as rows:
            matches = (row for row in rows if all(word in row[2].casefold() for word in words))
            return [(at, run_id) for at, run_id, _ in itertools.islice(matches, limit)]


def _unfinished(store: Store) -> list[str]:
    """Return the ids of the runs that may be live or waiting, however many others have begun since."""
    limits = {"running": MAX_ROWS, "waiting": MAX_ROWS, "halted": _MAX_STOPPED, "interrupted": _MAX_STOPPED}
    with store.snapshot() as db:
        rows = [row for wanted in limits.items() for row in db.execute(_NEWEST_WITH_STATUS, wanted)]
        rows += db.execute(_MAY_WAIT_FOR_AN_ANSWER, (time.time() - STOPPED_WAITS_S, _MAX_STOPPED))
    return [run_id for (run_id,) in rows]


def _is_waiting(store: Store, run: RunListing) -> bool:
    if run.need in ("question", "blocked") and waiting_approvals_of(store, run.id):
        return False  # its approvals are listed in its place
    is_recent = run.updated_at > time.time() - STOPPED_WAITS_S
    return run.need in ("plan", "paused") or bool(run.need and is_recent)


def _status(store: Store, run: Run) -> str:
    if run.pauses:
        return "paused"
    if run.status == "running" and run.kind == "table":
        return "active"
    is_left_alone = run.status == "running" and run.kind == "team" and not has_a_process(store.folder, run.id)
    return "interrupted" if is_left_alone else run.status


def _listing(store: Store, run: Run, status: str) -> RunListing:
    verdict = run_verdict(store, run) if run.kind != "table" else None
    tone, caveats = _TONES.get(status, "warn"), verdict.caveats if verdict else ""
    if status == "succeeded" and verdict:
        tone = verdict.tone
    elif status == "succeeded" and run.kind == "review":
        review = review_view(store, run)
        tone, caveats = review.tone, review.headline
    questions = verdict.questions if verdict else []
    need, reason = _need(run, status, "\n\n".join(questions))
    with store.snapshot() as db:
        spent = spend(db, run.id)
    return RunListing(
        id=run.id,
        kind=run.kind,
        title=listed_title(store, run),
        status=status,
        tone="plain" if status == "active" else "warn" if need else tone,
        verdict=verdict,
        evidence=verdict.evidence if verdict else None,
        caveats=caveats,
        spent=spent,
        created_at=run.created_at,
        updated_at=run.updated_at,
        need=need,
        reason=reason,
    )


def _need(run: Run, status: str, questions: str) -> tuple[Need | None, str]:
    problem = next(iter(run.facts.get("problems", [])), "")
    match status:
        case "paused":
            return "paused", run.pauses[0].text
        case "waiting":
            return "plan", "Nothing is built until you approve the plan."
        case "failed" | "succeeded" if questions:
            return "question", questions
        case "failed" if run.facts.get("blocked"):
            return "blocked", problem
        case "halted":
            return "halted", problem
        case "interrupted":
            return "interrupted", problem
    return None, ""
