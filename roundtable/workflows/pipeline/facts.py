"""What a pipeline run has found out. The steps fill it in, the store keeps it, and the report shows it."""

from typing import Any

from pydantic import BaseModel, Field

from roundtable.checks.acceptance import Acceptance, JudgedTestChange
from roundtable.checks.attention import MAX_QUESTION_CHARS, Attention, AttentionCode, in_order
from roundtable.checks.evidence import Evidence
from roundtable.checks.shell import CommandResult
from roundtable.checks.verdict import TestVerdict
from roundtable.config.task import TaskChoices
from roundtable.core.text import clip, listing, one_line
from roundtable.workflows.acceptance.records import AcceptanceResult
from roundtable.workflows.pipeline.replies import Check, Critique, Issue, Plan
from roundtable.workspace.branch import ChangedFile
from roundtable.workspace.workspace import Workspace

_OF_THE_PLAN = ("plan", "plan_accepted", "has_whole_plan", "follow_ups_in_plan", "critiques")
_OF_THE_CHANGE = (
    *("base", "baseline", "change_summary", "files", "branch", "published"),
    *("tests", "unaccepted", "secrets", "evidence", "checks", "acceptance"),
)


class ExperimentResult(CommandResult):
    """What one of the project's `experiments` printed, and how it ended."""

    name: str
    command: str


class Facts(BaseModel):
    """The `facts` of a pipeline's row in the store.

    The names of its fields are part of the store's format.
    """

    project: str
    objective: str
    requirements: list[str]
    test_command: str
    workspace: Workspace  # without its environment
    allowed_by_flag: list[str] = []  # the values of --allow-test-changes, which a resume keeps
    caps_by_flag: dict[str, float] = {}  # those of --max-calls and --max-cost, which `continue` keeps
    task: TaskChoices | None = None  # set for a run of `roundtable do`
    project_file: str | None = None  # set for any other, unless it is from an older release
    is_audit: bool = False  # it has `read_in_place`
    base: str | None = None
    baseline: str | None = None
    plan: Plan | None = None
    plan_accepted: bool = False  # by the critic
    plan_approved: bool = False  # by the user
    has_whole_plan: bool = False  # the critic's rounds are over
    follow_ups_in_plan: int = 0  # how many of the run's follow-ups have been applied to `plan`
    critiques: list[Critique] = []
    change_summary: str = ""
    files: list[ChangedFile] = []
    tests: TestVerdict | None = None
    unaccepted: str = ""  # names the changed tests that are not accepted
    acceptance: AcceptanceResult | None = None  # None unless the run has a test writer
    secrets: list[str] = []  # where the change adds one
    evidence: Evidence | None = None  # None if no code was written, or the run is from an older release
    attention: list[Attention] = []
    experiments: list[ExperimentResult] = []
    reading: str = ""  # the interpreter's conclusions from the experiments
    reading_critique: Critique | None = None
    checks: list[Check] = []
    summary: str = ""
    branch: str | None = None
    published: str | None = None  # the commit that the run last put on its branch
    recovered: list[str] = []  # refs that hold unfinished edits
    has_unfinished_edits: bool = False  # the engineer was cut off, and a resume goes on from its edits
    limit_to_raise: str = ""  # the engineer's key that cut it off: max_turns or timeout_s
    warnings: list[str] = []
    problems: list[str] = []  # why it did not succeed
    earlier_attention: list[Attention] = Field(default=[], exclude=True)  # those of earlier parts that remain

    def take_over(self, before: "Facts", allowed: list[str]) -> None:
        """Start from the plan and the change that the run had before a follow-up."""
        before = before.model_copy(deep=True)
        for name in (*(_OF_THE_PLAN if before.has_whole_plan else ()), *_OF_THE_CHANGE):
            setattr(self, name, getattr(before, name))
        self.attention = [item for item in before.attention if item.code != "question"]
        if self.tests and Acceptance(allowed).needs_no_judge(self.tests.changed):
            self.unaccepted = ""

    @property
    def is_only_a_plan(self) -> bool:
        return bool(self.plan) and not (self.files or self.tests)

    @property
    def may_be_built(self) -> bool:
        return self.is_only_a_plan and not self.is_audit

    @property
    def question(self) -> str:
        """What the engineer said when it stopped: a question, or why it cannot go on. Usually empty."""
        return next((item.text for item in self.attention if item.code == "question"), "")

    @property
    def planned(self) -> str:
        """The text of the task and the plan, which tells what files a change should touch."""
        plan = [self.plan.summary, *self.plan.steps] if self.plan else []
        return "\n".join([self.objective, *self.requirements, *plan])

    @property
    def open_objections(self) -> list[str]:
        """What the critic last held against the plan, and has not withdrawn."""
        return self.critiques[-1].objections if self.critiques else []

    @property
    def other_remarks(self) -> list[Issue]:
        """The issues of the last critique that are not serious enough to be objections."""
        return self.critiques[-1].remarks if self.critiques else []

    def add_attention(self, *items: Attention, replacing: tuple[AttentionCode, ...] = ()) -> None:
        kept = (item for item in self.attention if item.code not in replacing)
        self.attention = in_order([*self.earlier_attention, *kept, *items])

    def record_question(self, text: str) -> None:
        """Record what the engineer said in place of a change, if anything."""
        if said := clip(text.strip(), MAX_QUESTION_CHARS):
            self.add_attention(Attention(code="question", text=said))

    def forget_failed_turn(self) -> None:
        """Drop what an engineer's failed turn has left for the user, since another model takes over."""
        self.add_attention(replacing=("question",))
        self.has_unfinished_edits, self.limit_to_raise = False, ""

    def replace_plan(self, plan: Plan) -> None:
        """Record a plan that the user has had changed, and that the critic has not seen."""
        self.plan, self.plan_accepted = plan, False

    def record_critique(self, critique: Critique) -> None:
        self.critiques.append(critique)
        self.plan_accepted = critique.verdict == "accept"
        texts = (f"The critic has not withdrawn this: {one_line(it, 600)}" for it in critique.objections)
        items = (Attention(code="open_objection", text=text) for text in texts)
        self.add_attention(*items, replacing=("open_objection",))

    def begin_change(self, files: list[ChangedFile], earlier: list[Attention]) -> None:
        """Record a new change, and forget what was found out about the one that it replaces.

        `files` are those of all the run's parts, and `earlier` is what needed a look in those before this.
        """
        self.files, self.evidence = files, "none" if files else None
        self.tests, self.unaccepted, self.secrets, self.checks = None, "", [], []
        self.acceptance = self.acceptance and self.acceptance.for_a_new_change()
        self.experiments, self.reading, self.reading_critique = [], "", None
        self.attention = [item for item in self.attention if item.code == "open_objection"]
        changed = {file.path for file in files}
        self.earlier_attention = [item for item in earlier if _still_applies(item, changed)]
        self.add_attention(*self._about_acceptance)

    def record_tests(
        self, tests: TestVerdict, allowed: list[str], judged: list[JudgedTestChange] | None = None
    ) -> None:
        """Record the tests' verdict. Until they are `judged`, only changes that no judge can accept count."""
        acceptance = Acceptance(allowed, self.plan.test_changes if self.plan else [], judged or [])
        self.tests, self.evidence = tests, tests.evidence
        self.unaccepted = acceptance.problem(
            acceptance.hopeless(tests.changed) if judged is None else tests.changed
        )
        self.add_attention(
            *acceptance.attention(tests.changed), *tests.attention, replacing=("test_changed",)
        )

    def record_acceptance(self, result: AcceptanceResult) -> None:
        """Record the acceptance tests. Call it after `record_tests`, to whose evidence they add."""
        self.acceptance = result
        self.add_attention(*self._about_acceptance, replacing=("acceptance_test", "disputed_test"))
        self.record_question(result.question)
        if self.tests:
            self.tests = result.with_evidence(self.tests)
            self.evidence = self.tests.evidence

    @property
    def _about_acceptance(self) -> list[Attention]:
        return self.acceptance.attention + self.acceptance.about_untested if self.acceptance else []

    def findings(self, halted_by: str | None) -> list[Any]:
        """Return the data that the closing summary is written from. Its hash is part of that step's name."""
        told = {
            "plan",
            "plan_accepted",
            "critiques",
            "files",
            "tests",
            "attention",
            "reading",
            "reading_critique",
            "checks",
        }
        data = self.model_dump(include=told, exclude={"tests": {"output"}}, exclude_defaults=True)
        return [data, halted_by or self.problems]  # a halt's own message holds totals that keep changing

    def shortfalls(self) -> list[str]:
        """Return the reasons why the change is not accepted: tests, secrets and unmet requirements."""
        found = [
            *filter(None, [self.tests.problem if self.tests else "", self.unaccepted]),
            *filter(None, [self.acceptance.problem if self.acceptance else ""]),
            *self.secrets[:10],
        ]
        if unmet := sorted({check.requirement for check in self.checks if not check.met}):
            what = f"requirement {listing(map(str, unmet))}" if self.requirements else "the objective"
            found.append(f"the validator finds {what} not met")
        return found


def _still_applies(item: Attention, changed: set[str]) -> bool:
    """Return whether an item holds, now that the run's work is in these files."""
    if item.code in ("acceptance_test", "disputed_test"):  # they follow from the tests, which are taken over
        return False
    if item.code == "left_out":
        return not changed.issuperset(item.paths)
    return item.code == "flaky" or not item.paths or not changed.isdisjoint(item.paths)
