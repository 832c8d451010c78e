"""The life cycle that every kind of run shares: acquire the run, do its work, and record how it ended."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar

from roundtable.core.errors import Halted, Interrupted, RoundtableError, StoreError
from roundtable.core.os_errors import explain
from roundtable.journal.journal import Journal
from roundtable.journal.records import EndStatus, Run
from roundtable.journal.run_commands import EndRun, OpenRun
from roundtable.store.tokens import digest, new_token
from roundtable.workflows.base.spec import RunSpec

S = TypeVar("S", bound=RunSpec)

# The errors that end a run with a message for the user. Any other is a bug, and crashes the runner.
RUN_ERRORS = (RoundtableError, OSError)


@dataclass(frozen=True)
class Ending:
    """How a run ended."""

    status: EndStatus = "succeeded"
    exit_status: int = 0
    halted_by: str | None = None
    facts: dict[str, Any] | None = field(default=None, compare=False)  # None keeps the stored ones

    @classmethod
    def caused_by(cls, error: Exception, facts: dict[str, Any] | None = None) -> Self:
        """Return the ending that an error leads to. A `StoreError` is raised again: nothing can be stored."""
        match error:
            case StoreError():
                raise error
            case Halted():
                return cls("halted", error.exit_status, error.cap, facts)
            case RoundtableError():
                return cls("failed", error.exit_status, None, facts)
        return cls("failed", RoundtableError.exit_status, None, facts)


FAILED = Ending("failed", RoundtableError.exit_status)
INTERRUPTED = Ending("interrupted", Interrupted.exit_status)
WAITING = Ending("waiting", 4)  # for the user to accept the plan


class Runner(ABC, Generic[S]):
    """Carries out one run, from one start or resume until it ends or is stopped.

    A runner keeps nothing that the store does not. After a crash a new one starts from the top, and reads
    finished steps back from the journal. A subclass sets `spec_type` and writes `work`; the other methods
    have defaults that suit a run which is a sequence of steps.
    """

    spec_type: ClassVar[type[RunSpec]]
    # If `run` raises one of these, the runner is not restarted: each try could pay for a reply and lose it.
    fatal_errors: ClassVar[tuple[type[Exception], ...]] = (StoreError, OSError)
    # The keys of `initial_facts` that a resume stores at once, so that they outlast a kill.
    facts_from_flags: tuple[str, ...] = ()

    def __init__(self, spec: S, journal: Journal, write_report: Callable[[Run], None]) -> None:
        self.spec, self.journal, self.write_report = spec, journal, write_report

    def run(self) -> None:
        if not self.acquire():
            return
        try:
            ending = self.work()
        except RUN_ERRORS as error:
            ending = self.ending_for(error)
        if ending:
            self.end(ending)
        self.close()

    def acquire(self) -> bool:
        """Create the run, or take it over from an earlier start. Return whether there is work to do."""
        spec = self.spec
        return self.journal.write(
            OpenRun(
                **self.journal.ids,
                run_kind=spec.kind,
                budget=spec.budget,
                roster=spec.roster,
                facts=self.initial_facts(),
                replaces=self.facts_from_flags,
            )
        )

    def token_digests(self, roles: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """Return a map from each token's digest to its seat and role. `roles` maps each seat to its role."""
        # A seat without tools gets a token that nobody knows, which still marks its name as taken.
        tokens = {seat: self.spec.token_of(seat) or new_token() for seat in roles}
        return {digest(token): (seat, roles[seat]) for seat, token in tokens.items()}

    def initial_facts(self) -> dict[str, Any]:
        """Return what is stored about a new run before any of its steps."""
        return {}

    @abstractmethod
    def work(self) -> Ending | None:
        """Do the run's steps and return how it ended, or None if there is no ending to record."""

    def ending_for(self, error: Exception) -> Ending | None:
        """Return how the run ends when `work` raises one of `RUN_ERRORS`."""
        ending = Ending.caused_by(error, self.journal.run().facts | {"problems": [explain(error)]})
        return INTERRUPTED if self.journal.stopping.is_set() else ending

    def end(self, ending: Ending) -> None:
        """Write the report and then the ending, since whoever sees the ending reads the report."""
        command, run = self.end_command(ending), self.journal.run()
        self.write_report(run.model_copy(update=dict(command) | {"facts": ending.facts or run.facts}))
        self.release(command)

    def end_command(self, ending: Ending) -> EndRun:
        return EndRun(**self.journal.ids, **vars(ending))

    def release(self, ending: EndRun) -> None:
        """Record the ending, and give up whatever the run held."""
        self.journal.write(ending)

    def close(self) -> None:
        """Tidy up after the run has ended or has been stopped."""

    def stop(self, *, is_followed: bool) -> None:
        """Interrupt `run`, from another thread. `is_followed` says whether a command was waiting for it."""
        self.journal.interrupt(self.spec.templates)
