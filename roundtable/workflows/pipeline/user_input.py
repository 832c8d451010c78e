"""What the user has told a pipeline since it began: further requirements, and decisions on its plan.

The run's work is in parts. Part 0 is the task as it was first given. Each added requirement begins a new
part, which has that requirement's number and takes over whatever the part before it left undone.
"""

from dataclasses import dataclass
from functools import cached_property

from roundtable.checks.attention import Attention
from roundtable.journal.follow_ups import FollowUp
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.spec import PipelineSpec


def in_part(step: str, part: int) -> str:
    """Return the name that a step has in one part of the run, such as `implement+2`."""
    return f"{step}+{part}" if part else step


@dataclass(frozen=True)
class Addition:
    """A requirement that the user has added, with how the run stood at that moment."""

    number: int  # among all of the run's requirements
    text: str
    follows_success: bool  # the change before it had been accepted
    question: str  # the engineer's question that it answers, if any
    attention_before: list[Attention]

    @staticmethod
    def of(number: int, follow_up: FollowUp) -> "Addition":
        facts, status = Facts.model_validate(follow_up.facts_before), follow_up.status_before
        # The facts of a run that was killed are those of an earlier ending.
        question = facts.question if status in ("failed", "halted") else ""
        has_succeeded = status == "succeeded" and not facts.is_only_a_plan
        return Addition(number, follow_up.text, has_succeeded, question, facts.attention)


@dataclass(frozen=True)
class UserInput:
    """A pipeline's follow-ups, and what they mean for its flow."""

    follow_ups: list[FollowUp]

    @cached_property
    def facts_before(self) -> Facts | None:
        """The run's facts when the last follow-up was given. The run goes on from them."""
        if not self.follow_ups:
            return None
        facts = Facts.model_validate((last := self.follow_ups[-1]).facts_before)
        # An older release did not record this.
        facts.has_whole_plan |= last.status_before == "succeeded" or bool(facts.files)
        return facts

    @cached_property
    def additions(self) -> list[Addition]:
        added = [each for each in self.follow_ups if each.kind == "requirement"]
        first = len(self._first_requirements) + 1 if added else 0
        return [Addition.of(number, each) for number, each in enumerate(added, start=first)]

    @property
    def part(self) -> int:
        """The part that is to be worked on."""
        return self.additions[-1].number if self.additions else 0

    @property
    def latest_request(self) -> str:
        """The last added requirement that is no answer to a question, or "" if there is none."""
        return next((each.text for each in reversed(self.additions) if not each.question), "")

    @property
    def has_accepted_plan(self) -> bool:
        return any(each.kind == "plan_accepted" for each in self.follow_ups)

    @property
    def has_changed_plan(self) -> bool:
        return any(each.kind in ("plan_comment", "plan_edit") for each in self.follow_ups)

    @property
    def met_requirements(self) -> int:
        """How many of the requirements, from the first, the branch met when the run last succeeded."""
        return max((each.number - 1 for each in self.additions if each.follows_success), default=0)

    @property
    def earlier_attention(self) -> list[Attention]:
        """What needed a look in the earlier parts, and will not be found again by judging this one."""
        accepted = [each.attention_before for each in self.additions if each.follows_success]
        items = [item for each in accepted[-1:] for item in each if item.code != "question"]
        latest = self.additions[-1].attention_before if self.additions else []
        return items + [item for item in latest if item.code == "outside_plan"]

    def has_succeeded_at(self, part: int) -> bool:
        """Return whether an earlier part ended with a change that was accepted."""
        return next(each for each in self.additions if each.number > part).follows_success

    def first_spec(self, spec: PipelineSpec) -> PipelineSpec:
        """Return the spec with the stored task. The project file may describe the user's next one by now."""
        return (
            self._with_task(spec, self.follow_ups[0].facts_before["requirements"])
            if self.follow_ups
            else spec
        )

    def current_spec(self, spec: PipelineSpec) -> PipelineSpec:
        """Return the spec with the added requirements. A plan that is accepted is built at any autonomy."""
        spec = self.first_spec(spec)
        if self.additions:
            spec = self._with_task(spec, [*self._first_requirements, *(each.text for each in self.additions)])
        if self.has_accepted_plan or (self.facts_before and self.facts_before.files):
            config = spec.config.model_copy(update={"autonomy": max(spec.config.autonomy, 2)})
            return spec.model_copy(update={"config": config})
        return spec

    def _with_task(self, spec: PipelineSpec, requirements: list[str]) -> PipelineSpec:
        task = {"objective": self.follow_ups[0].facts_before["objective"], "requirements": requirements}
        config = spec.config.model_copy(update={"project": spec.config.project.model_copy(update=task)})
        return spec.model_copy(update={"config": config})

    @property
    def _first_requirements(self) -> list[str]:
        first = self.follow_ups[0].facts_before
        return first["requirements"] or [first["objective"].strip()]
