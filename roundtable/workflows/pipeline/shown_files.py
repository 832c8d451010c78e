"""The files that a pipeline's role is shown if it has no tools."""

from collections.abc import Set
from functools import lru_cache, partial
from typing import Any

from roundtable.config.schema import Role
from roundtable.providers.turn import Turn
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workflows.pipeline.user_input import UserInput
from roundtable.workspace.shared_view import SharedView
from roundtable.workspace.view import ShownFile, Snapshot, View

# Of the proposer's files. If the plan leaves room for less, it is cheaper to cache the plan's own files.
MIN_CACHED_SHARE = 2 / 5


class ShownFiles:
    """Selects files by the task, the plan and the tests."""

    def __init__(self, spec: PipelineSpec, build: BuildSteps, facts: Facts, user: UserInput) -> None:
        self._spec, self._build, self._facts, self._user = spec, build, facts, user
        self._project, self._writable = spec.config.project, spec.config.engineer_permission.paths
        self._task = "\n".join([self._project.objective, *self._project.requirements])
        self._snapshot = lru_cache(3)(partial(Snapshot, spec.workspace))
        self._for_task = lru_cache(partial(self._select_shared, leaves_room=True))
        self._for_plan = lru_cache(partial(self._select_shared, leaves_room=False))
        self._cached_share = lru_cache(self._measure_cached_share)

    @property
    def instructions(self) -> ShownFile | None:
        return self._snapshot(self._build.prepared).instructions

    def view(self, role: Role, values: dict[str, Any], turn: Turn, readers: Set[Role]) -> View:
        """Return one call's files. They start alike for `readers`, the roles that use the turn's cache."""
        build, plan, tests = self._build, values.get("plan"), values.get("tests")
        query = _query(self._task, plan, tests.output if tests else self._baseline_output)
        budget = turn.context_chars // (2 if role == "validator" else 1)  # which is also shown the change
        # The test writer must not see the change.
        files = self._snapshot(build.base if role == "test_writer" else build.latest)
        if not readers:
            return files.view(query, budget, self._writable)
        shared = self._shared(plan, turn.context_chars, readers)
        if self._has_whole_diff(values):  # then the cached files that it applies to tell as much
            before = shared.view(self._snapshot(build.prepared), query, budget, self._writable)
            if before.cache_after:
                return before
        return shared.view(files, query, budget, self._writable)

    @property
    def _baseline_output(self) -> str:
        baseline = self._build.tests.baseline
        return baseline.failure_output if baseline else ""

    def _has_whole_diff(self, values: dict[str, Any]) -> bool:
        """Return whether the prompt has every change since the prepared commit."""
        diff, build = values.get("diff"), self._build
        is_whole = diff and len(diff.parts) == 1 and not diff.attention
        return bool(is_whole) and build.without_own_work == build.base

    def _shared(self, plan: Plan | None, budget: int, readers: Set[Role]) -> SharedView:
        """Return the files that the proposer has cached, or else those for the plan.

        Both are selected for the task as it was first given, so that a follow-up starts with them too.
        """
        requirements = self._project.requirements
        first_given = requirements[: len(requirements) - len(self._user.additions)]
        task = "\n".join([self._project.objective, *first_given])
        task_query, plan_query = (_query(task, each, self._baseline_output) for each in (None, plan))
        if "proposer" not in readers:
            return self._for_plan(plan_query, budget)
        # Other files are worth a second write only if one role after the proposer reads what another wrote.
        if (
            plan
            and len(readers) > 2
            and self._cached_share(task_query, plan_query, budget) < MIN_CACHED_SHARE
        ):
            return self._for_plan(plan_query, budget)
        return self._for_task(task_query, budget)

    def _measure_cached_share(self, task_query: str, plan_query: str, budget: int) -> float:
        """Return how much of the proposer's files can be kept beside those that the plan needs."""
        shared = self._for_task(task_query, budget)
        return shared.cached_share(shared.view(self._start(), plan_query, budget, self._writable))

    def _select_shared(self, query: str, budget: int, *, leaves_room: bool) -> SharedView:
        return SharedView(self._start(), query, budget, self._writable, leaves_room=leaves_room)

    def _start(self) -> Snapshot:
        """Return the files as they were when the run began. After a rebase, git may have collected those."""
        start = self._facts.base and self._spec.workspace.objects.commit_id(self._facts.base)
        return self._snapshot(start or self._build.base)


def _query(task: str, plan: Plan | None, test_output: str) -> str:
    return "\n".join([task, *([plan.summary, *plan.steps] if plan else []), *filter(None, [test_output])])
