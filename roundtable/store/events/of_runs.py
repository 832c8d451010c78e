"""The events of runs: their life cycle, their steps, and what is special to debates and teams."""

from typing import Literal

from roundtable.store.events.base import Event


class RunStarted(Event):
    """A new run has begun."""

    type = "run.started"
    goal: str | None = None  # only a table run has one


class RunResumed(Event):
    """A run that had stopped is running again."""

    type = "run.resumed"


class ResumeRefused(Event):
    """A resume could not go ahead, so the run is as it was before."""

    type = "run.resume_refused"
    problem: str


class CyclesDone(Event):
    """A table run's runner has done the cycles that it was asked for. The run stays active."""

    type = "run.adjourned"
    sitting: str  # the stored name for the runner's epoch, which identifies one start of the run
    cycles: int


class PauseEvent(Event):
    """The base of events about an outage for which an unattended run pauses."""

    code: str
    subject: str
    text: str


class RunPaused(PauseEvent):
    """A run has begun to wait for an outage to end."""

    type = "run.paused"


class PauseEnded(PauseEvent):
    """A run has stopped waiting, because the outage is over or because the run is stopping."""

    type = "run.pause_ended"
    seconds: float
    is_mended: bool


class RunEnded(Event):
    """A run has succeeded, failed or been stopped, or waits for the user to accept its plan."""

    type = "run.ended"
    status: str


class RunPruned(Event):
    """A finished run has been closed for good, and its earlier events are being deleted."""

    type = "run.pruned"


class FollowedUp(Event):
    """The user has given a stopped run a further requirement, or a decision on its plan."""

    type = "run.followed_up"
    kind: str
    text: str


class PullRequestChanged(Event):
    """A run's pull request has been opened, or has been found merged, closed or open again."""

    type = "pull_request.changed"
    number: int
    url: str
    state: str


class RoundBegan(Event):
    """A run has begun to answer feedback on its pull request."""

    type = "pull_request.round_began"
    round: int
    feedback: list[str]


class RoundEnded(Event):
    """A run has replied to feedback on its pull request."""

    type = "pull_request.round_ended"
    round: int
    outcome: str


class BacklogNote(Event):
    """The backlog of `start` has a message for the user."""

    type = "backlog.note"
    text: str


class MessageSent(Event):
    """The user has sent a message to one seat of a run, or to all of them."""

    type = "message.sent"
    number: int
    to: str | None
    excerpt: str


class MessageDelivered(Event):
    """A message has reached a seat for the first time: in a step's prompt, or else in a tool's result."""

    type = "message.delivered"
    number: int
    seat: str
    step: str | None


class RunHandedOver(Event):
    """An outside agent has started or continued a run, with a tool."""

    type = "run.handed_over"
    caller: str | None  # the session of its stdio bridge
    request: str | None  # a hash of the call's id
    arguments: str  # a hash of its arguments


class RunNote(Event):
    """A run has a message for the user."""

    type = "run.note"
    level: Literal["info", "warning"]
    text: str


class NotificationClaimed(Event):
    """A notifier is about to tell one target of an earlier event."""

    type = "run.notification_claimed"
    is_internal = True
    event_id: int
    target: str  # such as notify.urls[2], and never the URL


class StepEvent(Event):
    """The base of events about one attempt at a step."""

    name: str
    attempt: int
    is_probe: bool | None = None  # it is a try during a pause, which has not got through


class StepBegan(StepEvent):
    """An attempt has begun. The optional fields are set if it is a model call."""

    type = "step.began"
    seat: str | None = None
    provider: str | None = None
    model: str | None = None
    is_repair: bool | None = None


class StepEnded(StepEvent):
    """An attempt has finished, with a result or a failure, or was interrupted for a message."""

    type = "step.ended"
    status: Literal["done", "failed", "interrupted"]
    headline: str
    seconds: float
    tokens: int


class StepRejected(StepEvent):
    """A model call finished, but its reply cannot be used."""

    type = "step.rejected"
    problem: str


class StepLost(StepEvent):
    """An attempt will never finish, because the process that made it has died."""

    type = "step.lost"


class StepDropped(StepEvent):
    """An attempt that called no model stopped without a result, and was deleted."""

    type = "step.dropped"
    is_internal = True


class DebateOpened(Event):
    """A debate has begun. If `part` is more than 1, a concluded debate has been given more rounds."""

    type = "debate.opened"
    part: int
    title: str
    agents: list[str]


class DebateAcquired(Event):
    """A runner has taken charge of a debate."""

    type = "debate.taken_up"
    again: bool  # whether another runner was in charge of it before


class DebateAdvanced(Event):
    """A debate has entered a new round or phase."""

    type = "debate.advanced"
    round: int
    phase: str


class DebateMessageAdded(Event):
    """A message has been added to a debate's transcript."""

    type = "debate.remark"
    kind: str
    round: int
    agent: str | None


class DebateInterjected(Event):
    """The user has sent a message, which joins the transcript after the current turn."""

    type = "debate.interjected"


class DebateCollected(Event):
    """A caller has received a debate's result."""

    type = "debate.collected"


class TeamAcquired(Event):
    """A runner has taken charge of a team's run."""

    type = "team.acquired"
    is_internal = True
