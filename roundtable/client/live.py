"""What only a running supervisor knows: its actors, a reply in mid-stream, and the gates that need the files.

Asking starts no process. With no supervisor, the answers are empty.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from roundtable.client.supervisor import SupervisorClient
from roundtable.config.kept_gates import policy_for
from roundtable.config.root import Root
from roundtable.core.secrets import Redactor
from roundtable.journal.history import has_a_process
from roundtable.journal.records import Run
from roundtable.landing import rpc
from roundtable.providers.live import split_live_text
from roundtable.providers.stream import ToolPreview
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rpc import INTEGRATOR, PEEK_AT_TURN, SUPERVISOR, seat_name
from roundtable.views.gates import GateStates, gate_states, gates_kept_for
from roundtable.views.proposals import ProposalView
from roundtable.views.steps import Step, open_steps
from roundtable.views.store import Store


@dataclass(frozen=True)
class Crash:
    """Why an actor last crashed."""

    reason: str
    traceback: str


@dataclass(frozen=True)
class ActorView:
    """One of the supervisor's children."""

    name: str
    pid: int | None
    state: str
    restarts: int
    last_crash: Crash | None


@dataclass(frozen=True)
class StepInFlight:
    """A step that has not ended. If it is a model call, it has the latest tool calls and words."""

    step: Step
    tools: list[ToolPreview]
    words: str


class LiveState:
    """Read-only queries to a root's supervisor.

    `owner` is the process that runs the supervisor, or None, as of the last `wait_for_events`.
    """

    def __init__(
        self, root: Root, env: Mapping[str, str], redact: Redactor, folder: ProjectFolder | None = None
    ) -> None:
        """Query the supervisor of the root's store, or that of a project file's `folder`."""
        self._root, self._env, self._redact, self._folder = root, env, redact, folder or root.folder
        self._supervisor = SupervisorClient(self._folder, {}, redact)
        self.owner = self._folder.owner()

    def wait_for_events(self, cursor: int | None, timeout: float) -> None:
        """Wait up to `timeout` for an event after `cursor`, if one is given. Then update `owner`."""
        if cursor is not None:
            self._supervisor.wait_for_events(None, cursor, timeout)
        self.owner = self._folder.owner()

    def actors(self) -> list[ActorView] | None:
        """Return the supervisor's children, or None if it does not answer."""
        children = self._supervisor.try_call(SUPERVISOR, "children") if self.owner else None
        if children is None:
            return None
        return [
            ActorView(
                child["name"],
                child["pid"],
                child["state"],
                child["restarts"],
                Crash(crash["reason"], crash["traceback"]) if (crash := child["last_crash"]) else None,
            )
            for child in self._redact.everywhere(children)
        ]

    def partial_reply(self, seat: str, run_id: str) -> str:
        """Return what a seat has said so far in its current model call, or "" if that is not known."""
        reply = self.owner and self._supervisor.try_call(seat_name(seat), PEEK_AT_TURN, run_id, timeout=0.3)
        return reply or ""

    def steps_in_flight(self, store: Store, run: Run) -> list[StepInFlight]:
        """Return what a run is doing now, oldest first."""
        if run.status != "running" or not has_a_process(store.folder, run.id):
            return []
        found: list[StepInFlight] = []
        for step in open_steps(store, run.id):
            is_first = all(each.step.seat != step.seat for each in found)  # a seat tells of its oldest call
            so_far = self.partial_reply(step.seat, run.id) if step.seat and is_first else ""
            found.append(StepInFlight(step, *split_live_text(so_far)))
        return found

    def gates(self, store: Store, proposal: ProposalView) -> GateStates:
        """Return the states of a proposal's gates. Raise `ConfigError` if the policy cannot be read."""
        if not proposal.is_open:
            return gate_states(store, proposal.id)
        policy = policy_for(self._root, self._env, gates_kept_for(store, proposal.id))
        return gate_states(store, proposal.id, policy, self._integrator_problems(proposal.id))

    def _integrator_problems(self, proposal_id: str) -> dict[str, list[str]] | None:
        """Return the problems that the integrator finds, by gate, or None if it does not answer."""
        validation = self.owner and self._supervisor.try_call(
            INTEGRATOR, rpc.VALIDATE, proposal_id, timeout=2
        )
        if not validation:
            return None
        problems = defaultdict(list)
        for failure in validation["failures"]:
            problems[failure["gate"]].append(failure["problem"])
        return problems
