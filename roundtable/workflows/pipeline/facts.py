"""What is known of a run. The flow fills it in, the store keeps it, and the report tells it."""

from pydantic import BaseModel

from roundtable.checks.gate import TestVerdict
from roundtable.checks.shell import CommandResult
from roundtable.core.text import listing
from roundtable.workflows.pipeline.replies import Check, Critique, Plan
from roundtable.workspace.branch import ChangedFile
from roundtable.workspace.workspace import Workspace


class ExperimentResult(CommandResult):
    name: str
    command: str


class Facts(BaseModel):
    project: str
    objective: str
    requirements: list[str]
    test_command: str
    workspace: Workspace  # without its environment
    base: str | None = None
    baseline: str | None = None
    plan: Plan | None = None
    plan_accepted: bool = False
    critiques: list[Critique] = []
    change_summary: str = ""
    files: list[ChangedFile] = []
    tests: TestVerdict | None = None
    experiments: list[ExperimentResult] = []
    reading: str = ""
    reading_critique: Critique | None = None
    checks: list[Check] = []
    summary: str = ""
    branch: str | None = None
    recovered: list[str] = []
    warnings: list[str] = []
    problems: list[str] = []  # why it did not succeed

    def shortfalls(self) -> list[str]:
        found = [self.tests.problem] if self.tests and self.tests.problem else []
        if unmet := sorted({check.requirement for check in self.checks if not check.met}):
            what = f"requirement {listing(map(str, unmet))}" if self.requirements else "the objective"
            found.append(f"the validator finds {what} not met")
        return found
