"""Starting and continuing runs for an outside agent, with less power than the user has.

The launch modules are imported late, since every tool's call has a `HandOvers` and few use it.
"""

import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from roundtable.client.launch import Launch, RunChanges
from roundtable.config.load import load_merged_config
from roundtable.config.root import Root
from roundtable.core.errors import Refused, RoundtableError
from roundtable.core.text import plural
from roundtable.journal.follow_ups import AddFollowUp
from roundtable.journal.hand_overs import HandOver
from roundtable.journal.journal import Journal, fingerprint
from roundtable.journal.records import Run, find_run
from roundtable.repo.trust import Untrusted, require_trust
from roundtable.store.events import RunHandedOver, events_of
from roundtable.store.rpc import Call, write
from roundtable.tools.context import RunCall
from roundtable.views.locate import FoundRun
from roundtable.views.runs import find_named_run
from roundtable.views.store import Store
from roundtable.workflows import registry
from roundtable.workflows.base.spec import RunSpec
from roundtable.workspace.git import Git
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import is_locked, locked

DAY_S = 86400
SAME_TEXT_S = 600  # for this long, the same text is taken for a retry even if its run has ended
START_TIMEOUT_S = 30


class HandOvers:
    """Carries out `run.start`, `run.continue` and `review` at one root."""

    def __init__(
        self, root: Root, env: Mapping[str, str], call: Call, launch: Callable[[RunSpec, str], None]
    ) -> None:
        """`launch` starts a stored run, given its spec and an epoch, so that it outlives the call."""
        self._root, self._env, self._call, self._launch = root, env, call, launch

    def start(self, call: RunCall, text: str, *, quick: bool, include_uncommitted: bool) -> str:
        """Start a run as `roundtable do` would, and return its id."""
        from roundtable.client.launch.task import TaskRequest, prepare

        def launch() -> Launch:
            if quick and load_merged_config(self._root, self._env)[0].confirm_plan:
                raise Refused(
                    "the user wants to accept each plan, so leave out `quick`", code="not_permitted"
                )
            request = TaskRequest(text=text, quick=quick, include_uncommitted=include_uncommitted)
            return prepare(self._root, self._env, request, _ignore)

        return self._hand_over(call, None, launch, retry_s=SAME_TEXT_S)

    def review(
        self, call: RunCall, ref: str | None, base: str | None, agents: list[str], *, uncommitted: bool
    ) -> str:
        """Start a review as `roundtable review` would, and return its id."""
        from roundtable.client.launch.review import ReviewRequest, change_of, prepare

        request = ReviewRequest(ref=ref, base=base, agents=agents, uncommitted=uncommitted)
        change = change_of(self._root, self._env, request)
        # The same arguments are no retry once the code has changed.
        files = Git(self._root.path, self._env).tree_id(change.head)
        call = replace(call, arguments=fingerprint(call.arguments, change.base, files))
        launch = partial(prepare, self._root, self._env, request, _ignore, change)
        return self._hand_over(call, None, launch, retry_s=SAME_TEXT_S)

    def continue_run(self, call: RunCall, run_id: str, text: str | None) -> None:
        """Go on with a run as `roundtable continue` would with no flags, unless that would accept a plan."""
        from roundtable.client.launch.follow_up import continue_run

        def launch() -> Launch | None:
            store = Store.of(self._root)
            found = FoundRun(store, find_named_run(store, run_id), self._root)
            _require_open_to_agents(found.run)
            prepared = continue_run(found, self._env, text, RunChanges(), _ignore, may_accept_plan=False)
            if isinstance(prepared, Run):
                return None
            _require_no_approval_is_skipped(prepared)
            return prepared

        self._hand_over(call, run_id, launch, retry_s=SAME_TEXT_S if text else 0)

    def _hand_over(
        self, call: RunCall, run_id: str | None, prepare: Callable[[], Launch | None], retry_s: float
    ) -> str:
        """Prepare, store and launch a run, unless the call is a retry. Return the run's id."""
        # One at a time, so that each call finds the runs of earlier ones holding their locks.
        with locked(self._root.path):
            with self._root.reader.snapshot(or_empty=True) as db:
                earlier = events_of(db, [RunHandedOver], 0)
            if first_try := next(
                (each for each in earlier[::-1] if self._repeats(call, each, retry_s)), None
            ):
                return str(first_try.run_id)
            self._require_trust()
            self._require_room(earlier, run_id)
            if not (launch := prepare()):
                return str(run_id)
            self._start(launch, call)
            return launch.spec.run_id

    def _repeats(self, call: RunCall, earlier: RunHandedOver, retry_s: float) -> bool:
        age_s = time.time() - earlier.at
        if call.request and call.request == earlier.request:
            return age_s < DAY_S
        return call.arguments == earlier.arguments and (age_s < retry_s or self._is_going(earlier.run_id))

    def _is_going(self, run_id: str | None) -> bool:
        return is_locked(self._root.folder.run_lock(str(run_id)))

    def _require_trust(self) -> None:
        try:
            require_trust(self._root, self._env)
        except Untrusted:
            raise Refused(
                f"{self._root.config_file} came with the repository, and the user has not trusted it. "
                'Ask them to run `roundtable do "TASK"` themselves, which shows it and asks',
                code="untrusted",
            ) from None

    def _require_room(self, earlier: list[RunHandedOver], run_id: str | None) -> None:
        """Refuse a run past the limits of `agent_runs`, without which new runs would get round the caps."""
        limits = load_merged_config(self._root, self._env)[0].agent_runs
        others = [each for each in earlier if each.run_id != run_id]
        if len({each.run_id for each in others if time.time() - each.at < DAY_S}) >= limits.max_per_day:
            raise Refused(
                f"agents may start or continue {plural(limits.max_per_day, 'run')} in 24 hours here "
                "(agent_runs.max_per_day); tell the user",
                code="too_many_runs",
            )
        going = sorted(filter(self._is_going, {str(each.run_id) for each in others}))
        if len(going) >= limits.max_at_once:
            raise Refused(
                f"agents may have {plural(limits.max_at_once, 'run')} going at once here "
                f"(agent_runs.max_at_once); wait for {' or '.join(going)}",
                code="too_many_runs",
            )

    def _start(self, launch: Launch, call: RunCall) -> None:
        """Store the run, launch it, and wait until it holds its lock or has ended."""
        spec, epoch, reader = launch.spec, uuid.uuid4().hex, self._root.reader
        journal = Journal(spec.run_id, epoch, reader, self._call, spec.redact)
        runner = registry.load(spec.kind, "runner").RUNNER(spec, journal, _ignore)
        command = HandOver.model_validate(
            {"budget": spec.budget, "facts": runner.initial_facts(), "follow_up": launch.follow_up}
            | {"run_kind": spec.kind, **journal.ids}
            | vars(call)
        )
        write(self._call, spec.redact, command)
        self._launch(spec, epoch)
        give_up_at = awake_time() + START_TIMEOUT_S
        while not self._is_going(spec.run_id):
            if awake_time() > give_up_at:
                raise RoundtableError(
                    f"run {spec.run_id} is stored, but has not begun within {START_TIMEOUT_S} s. "
                    f"See the logs in {spec.folder.path}, or call run.get"
                )
            with reader.snapshot() as db:
                if (run := find_run(db, spec.run_id)) and run.status != "running":
                    return
            time.sleep(0.05)


def _require_open_to_agents(run: Run) -> None:
    """Refuse any run but a pipeline of `do`, and one whose flags allow more than the root's files do."""
    if run.kind != "pipeline" or not (task := run.facts.get("task")):
        why = f"it is a {run.kind} run"
    elif run.status == "cancelled":
        why = "they have cancelled it"
    elif run.facts.get("allowed_by_flag"):
        why = "they have let it change tests"
    elif task.get("pull_request"):
        why = "they have asked for its branch to be pushed"
    elif "sandbox" in task["flag_keys"]:
        why = "they have chosen its sandbox"
    else:
        return
    raise Refused(f"only the user can continue run {run.id}: {why}", code="not_permitted")


def _require_no_approval_is_skipped(launch: Launch) -> None:
    """Refuse a further requirement if the user accepts plans, since it would be built without one."""
    from roundtable.workflows.pipeline.spec import PipelineSpec

    spec, added = launch.spec, launch.follow_up
    assert isinstance(spec, PipelineSpec)
    if spec.config.confirms_plan and isinstance(added, AddFollowUp) and added.follow_up == "requirement":
        raise Refused(
            f"only the user can add to run {spec.run_id}: they want to accept each plan, and an addition "
            "has none. Ask them, or call run.start",
            code="not_permitted",
        )


def _ignore(_: object) -> None:
    """Drop what would be shown at a terminal."""
