"""A seat's side of a model call: begin the step, have an executor ask the provider, and store the result."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel, ConfigDict

from roundtable.agents.share import HeldShare, demand_of
from roundtable.core.errors import NodeLost, RoundtableError
from roundtable.core.outages import Outage
from roundtable.core.secrets import Redactor
from roundtable.core.text import well_formed
from roundtable.executors import executor_for
from roundtable.journal.budget import Share
from roundtable.journal.messages import Delivery
from roundtable.journal.pause_commands import EndPause
from roundtable.journal.records import Failure, Usage
from roundtable.journal.shares import Growth
from roundtable.journal.step_commands import (
    BeginStep,
    FinishStep,
    GrowShare,
    LoseStep,
    ModelCall,
    StepKey,
)
from roundtable.providers.failures import CutShort, InterruptedForMessage, ProviderError
from roundtable.providers.stream import Outcome, Stream, reservation
from roundtable.providers.turn import Turn
from roundtable.providers.vendors import answering_vendor
from roundtable.store.deferred import DeferredWrite, after
from roundtable.store.rpc import Call, write
from roundtable.store.waiting_writes import DiskWait

MAX_DEFERRAL_S = 0.1  # how long a seat leaves the storing of a reply to its runner


class Job(BaseModel):
    """One attempt at a model call, as a runner sends it to a seat."""

    model_config = ConfigDict(hide_input_in_errors=True)

    key: StepKey
    epoch: str
    seat: str
    input_hash: str
    settings: dict[str, str] = {}  # hashes of the user's settings behind the prompt
    is_repair: bool = False
    probes: Outage | None = None  # the outage that the run is paused for, if this is a try to get through
    max_wait_for_disk_s: float = 0  # how long the seat keeps a reply that it cannot store
    may_pass_caps: bool = False
    keeps_cut_reply: bool = False
    parallel_calls: int = 1
    notes: list[str] = []  # warnings about the prompt, stored with the reply for a replay to find
    delivery: Delivery | None = None
    secrets: dict[str, str] = {}
    deferred: list[DeferredWrite] = []  # the runner's, to be committed as the attempt begins
    defers_storing: bool = False
    turn: Turn


class JobResult(BaseModel):
    """A seat's answer to a job. What the model said is in the store, or else in `finish`."""

    halted_by: str | None = None  # the cap that kept the call from beginning
    why: str = ""
    committed: list[str] = []  # the request ids of the job's deferred writes
    finish: DeferredWrite | None = None  # the `FinishStep` of a good reply, if the job defers storing it


def take_turn(
    job: Job, call: Call, cancelled: threading.Event, on_begin: Callable[[Stream], None]
) -> JobResult:
    """Make a model call if the budget allows it, and store its result.

    The seat stores the result itself, so that a reply which was paid for survives a crash of the runner. If
    the job defers that, `store_in_time` must follow. `on_begin` gets the reply's stream as the call starts.
    """
    turn, redact = job.turn, Redactor(job.secrets)
    call = DiskWait().patient(call, lambda: job.max_wait_for_disk_s, cancelled)
    model_call = ModelCall(
        seat=job.seat,
        provider=turn.provider_name,
        model=turn.model,
        prompt=turn.prompt,
        settings=job.settings,
        is_repair=job.is_repair,
        is_probe=job.probes is not None,
        reservation=reservation(turn),
        demand=demand_of(turn, job.parallel_calls),
        may_pass_caps=job.may_pass_caps,
        slots=turn.provider.slots,
        delivery=job.delivery,
    )
    begin = BeginStep(key=job.key, epoch=job.epoch, input_hash=job.input_hash, call=model_call)
    grant = write(after(job.deferred, call), redact, begin)
    committed = [each.request_id for each in job.deferred]
    result = JobResult(halted_by=grant.halted_by, why=grant.why, committed=committed)
    if (allowed := grant.allowance) is None:
        return result
    if allowed.output_tokens:
        agent = turn.agent.model_copy(update={"max_tokens": allowed.output_tokens})
        turn = turn.model_copy(update={"agent": agent})

    def grow(share: Share, used: Usage) -> Growth:
        return write(
            call, redact, GrowShare(key=job.key, provider=turn.provider_name, share=share, usage=used)
        )

    stream = Stream(turn, allowed, cancelled, HeldShare(allowed.share, grow).cover)
    outcome, error = Outcome(warnings=job.notes), None
    if job.probes:  # an agent's turn can take long, and the pause ends as soon as it is under way
        mended = EndPause(run_id=job.key.run_id, epoch=job.epoch, outage=job.probes)
        stream.on_answer = partial(write, call, redact, mended)
    on_begin(stream)
    try:
        executor_for(turn.cluster).answer(turn, stream, outcome, redact)
        if not stream.text.strip() and turn.mode != "agent":
            raise ProviderError("invalid_output", "the reply is empty")
    except NodeLost as loss:
        write(call, redact, LoseStep(key=job.key, why=str(loss), usage=stream.usage(None)))
        return result
    except ProviderError as failure:
        if isinstance(failure, CutShort) and (cap := allowed.output_limited_by):
            error = ProviderError("stopped", f"stopped in mid-call at {cap}", code="cut_by_cap")
        elif job.keeps_cut_reply and _is_usable_as_cut(failure, stream):
            outcome.warnings.append("the reply was cut off before its end")
        else:
            error = failure
    except (RoundtableError, OSError) as failure:
        error = ProviderError.around_the_call(failure)
    outcome.tools = stream.tools
    outcome.session_id, outcome.answering_model = _label(stream.session_id), _label(stream.model)
    outcome.vendor = answering_vendor(turn, outcome.answering_model)
    was_interrupted = isinstance(error, InterruptedForMessage)
    finish = FinishStep(
        key=job.key,
        reply=stream.text,
        result=outcome.model_dump(mode="json", exclude_defaults=True),
        failure=_noting_kept_edits(error.failure, outcome) if error and not was_interrupted else None,
        usage=stream.usage(error),
        is_probe=job.probes is not None,
        was_interrupted=was_interrupted,
        headline="interrupted for a message" if was_interrupted else "",
    )
    if job.defers_storing and not error:
        result.finish = DeferredWrite.of(finish, redact)
    else:
        write(call, redact, finish)
    return result


def store_in_time(job: Job, finish: DeferredWrite, call: Call, cancelled: threading.Event) -> None:
    """Store a reply that was handed to the runner, in case the runner has died or is slow.

    Usually the runner has had it committed by then, and this changes nothing.
    """
    cancelled.wait(MAX_DEFERRAL_S)
    with contextlib.suppress(RoundtableError):  # a live runner meets the same error, and reports it
        finish.send(DiskWait().patient(call, lambda: job.max_wait_for_disk_s, cancelled))


def _noting_kept_edits(failure: Failure, outcome: Outcome) -> Failure:
    if not outcome.has_unfinished_edits:
        return failure
    message = f"{failure.message}. Its edits are kept, and a retry or a resume goes on from them"
    return failure.model_copy(update={"message": message})


def _is_usable_as_cut(error: ProviderError, stream: Stream) -> bool:
    """Return whether the error is a cut reply that has some text, and would not be given more room."""
    is_cut = isinstance(error, CutShort) and error.failure.code != "cut_while_thinking"
    return is_cut and bool(stream.text.strip())


def _label(value: object) -> str | None:
    """Return a session id or a model name in a form that is safe to store: a provider can send anything."""
    return well_formed(value[:200]) if isinstance(value, str) else None
