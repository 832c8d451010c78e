"""What a pipeline run has found out. The steps fill it in, the store keeps it, and the report shows it."""

from typing import Any

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.checks.evidence import Evidence
from roundtable.checks.gate import TestVerdict
from roundtable.checks.shell import CommandResult
from roundtable.core.text import listing
from roundtable.workflows.pipeline.replies import Check, Critique, Plan
from roundtable.workspace.branch import ChangedFile
from roundtable.workspace.workspace import Workspace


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
    base: str | None = None
    baseline: str | None = None
    plan: Plan | None = None
    plan_accepted: bool = False
    critiques: list[Critique] = []
    change_summary: str = ""
    files: list[ChangedFile] = []
    tests: TestVerdict | None = None
    evidence: Evidence | None = None  # None if no code was written, or the run is from an older release
    attention: list[Attention] = []
    experiments: list[ExperimentResult] = []
    reading: str = ""  # the interpreter's conclusions from the experiments
    reading_critique: Critique | None = None
    checks: list[Check] = []
    summary: str = ""
    branch: str | None = None
    recovered: list[str] = []  # refs that hold unfinished edits
    warnings: list[str] = []
    problems: list[str] = []  # why it did not succeed

    def findings(self, halted_by: str | None) -> list[Any]:
        """Return the data that the closing summary is written from. Its hash is part of that step's name."""
        told = {
            "plan",
            "plan_accepted",
            "critiques",
            "files",
            "tests",
            "reading",
            "reading_critique",
            "checks",
        }
        data = self.model_dump(include=told, exclude={"tests": {"output"}}, exclude_defaults=True)
        return [data, halted_by or self.problems]  # a halt's own message holds totals that keep changing

    def shortfalls(self) -> list[str]:
        """Return the reasons why a completed run has failed: failing tests and unmet requirements."""
        found = [self.tests.problem] if self.tests and self.tests.problem else []
        if unmet := sorted({check.requirement for check in self.checks if not check.met}):
            what = f"requirement {listing(map(str, unmet))}" if self.requirements else "the objective"
            found.append(f"the validator finds {what} not met")
        return found
