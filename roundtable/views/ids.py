"""The ids that shell completion offers, each with a short description."""

import contextlib
import enum
import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from roundtable.core.errors import StoreError
from roundtable.views.store import Store

_RUNS = """SELECT id, kind || ': ' || coalesce(
               json_extract(facts, '$.goal'),
               json_extract(facts, '$.objective'),
               (SELECT json_extract(agenda, '$.title') FROM debates WHERE run_id = id)
           ), rowid, created_at FROM runs"""
_DEBATES = f"{_RUNS} WHERE kind = 'debate'"


class IdsOf(enum.Enum):
    """The sets of ids. Each query gives an id, its description, and a number to sort by age."""

    RUNS = _RUNS
    UNFINISHED_RUNS = f"{_RUNS} WHERE status IN ('running', 'interrupted', 'waiting')"
    RUNNING_RUNS = f"{_RUNS} WHERE status = 'running'"
    STOPPED_DEBATES = f"{_DEBATES} AND status != 'running'"
    UNCONCLUDED_DEBATES = f"{_DEBATES} AND status != 'succeeded'"
    WAITING_APPROVALS = "SELECT id, subject, number FROM approvals WHERE status = 'requested'"
    LANDINGS = """SELECT landing.id, title, landing.number FROM transactions AS landing
                  JOIN proposals ON proposals.id = proposal_id WHERE landing.status = 'applied'"""
    HELD_CLAIMS = """SELECT id, agent_id || ' ' || resource_id, number FROM claims
                     WHERE status IN ('active', 'suspended')"""
    SESSIONS = "SELECT id, agent_id || ' ' || status, number FROM sessions"
    UNFINISHED_TASKS = "SELECT id, title, number FROM tasks WHERE status NOT IN ('done', 'cancelled')"


@dataclass(frozen=True)
class DescribedId:
    """An id with a few words by which a person can recognise it."""

    id: str
    description: str


def ids_starting_with(store: Store, among: IdsOf, prefix: str) -> Iterator[DescribedId]:
    """Yield the matching ids, newest first. Rows are fetched lazily, so the caller can stop early."""
    with store.snapshot() as db:
        for id, description, *_ in db.execute(f"{among.value} ORDER BY 3 DESC"):
            if id.startswith(prefix):
                yield DescribedId(id, description or "")


def run_ids_starting_with(stores: Iterable[Store], among: IdsOf, prefix: str) -> Iterator[DescribedId]:
    """Yield the matching ids of a set of runs from several stores, newest first. Bad stores are skipped."""
    by_store = []
    for store in stores:
        with contextlib.suppress(StoreError), Store(store.folder).snapshot() as db:  # not kept open
            rows = db.execute(f"{among.value} ORDER BY 3 DESC")
            by_store.append([row for row in rows if row["id"].startswith(prefix)])
    for id, description, *_ in heapq.merge(*by_store, key=lambda row: row["created_at"], reverse=True):
        yield DescribedId(id, description or "")
