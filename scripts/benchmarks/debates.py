"""Benchmarks that compare a debate with the same one on LangGraph and on AutoGen, and with `do`."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks.measuring import Figure, Result, Row, Trial, interleaved
from scripts.benchmarks.sides import AGENTS, Roundtable, RunDebate, Side, all_sides, new_folder
from tests.support.instant import Call, InstantModel, instant_model


def turn(trial: Trial) -> Iterator[Result]:
    """Measure the overhead of one debate turn.

    The fake model times every side with one clock, from the first turn's call to the observer's.
    """
    rounds = 2 if trial.is_quick else 10

    def milliseconds(debate: RunDebate) -> float:
        debate(rounds)
        calls = _calls_of_a_whole_debate(model, rounds)
        return (calls[-1].at - calls[0].at) / (len(calls) - 1) * 1000

    with instant_model() as model, contextlib.ExitStack() as stack:
        sides = {
            name: partial(milliseconds, stack.enter_context(side.running(new_folder(trial.scratch))))
            for name, side in all_sides(model).items()
        }
        figures = interleaved(sides, 1 if trial.is_quick else 30, "ms")
    yield from _compare_with_peers(f"Overhead of a debate turn ({rounds * len(AGENTS)} turns)", figures, 0.9)


def cold_start(trial: Trial) -> Iterator[Result]:
    """Measure the time from starting a new process to the end of a one-round debate."""
    with instant_model() as model:
        sides = {name: partial(_cold_start_s, trial, model, side) for name, side in all_sides(model).items()}
        if trial.is_quick:
            figures = {name: Figure([side()], "s") for name, side in sides.items()}
        else:
            figures = interleaved(sides, 7, "s")
    yield from _compare_with_peers("New process to a finished 3-turn debate", figures, 0.6)


def do_start(trial: Trial) -> Iterator[Result]:
    """Measure the time from launching `do` to its first model call, beside the cold start of a debate."""

    def seconds() -> float:
        do = side.prepare_task(new_folder(trial.scratch))
        began = time.monotonic()
        progress = do()  # it fails after the first calls, as the model's words are no plan
        calls = model.take_calls()
        assert calls, progress
        assert "make test" in progress, progress
        return calls[0].at - began

    with instant_model() as model:
        side = Roundtable(model)
        sides = {"do": seconds, "debate": partial(_cold_start_s, trial, model, side)}
        figures = interleaved(sides, 1 if trial.is_quick else 7, "s")
    debate = ("a new process to a finished 3-turn debate", figures["debate"])
    yield Result("`do`, from launch to its first model call, tests aside", figures["do"], debate, at_most=1.5)


def stored(trial: Trial) -> Iterator[Result]:
    """Measure the bytes stored for a long debate, and check that they grow linearly.

    Growth is linear if the last third of the turns adds no more than the third before it.
    """
    third = 2 if trial.is_quick else 16
    last = 3 * third + 2

    def kilobytes(side: Side, rounds: int) -> float:
        folder = new_folder(trial.scratch)
        side.debate_in_a_new_process(folder, rounds)
        _calls_of_a_whole_debate(model, rounds)
        return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1000

    with instant_model() as model:
        sides = all_sides(model)
        theirs = kilobytes(sides["LangGraph"], last)
        early, middle, ours = (kilobytes(sides["Roundtable"], last - back * third) for back in (2, 1, 0))
    work, step = f"Bytes stored after {last * len(AGENTS)} turns", third * len(AGENTS)
    yield Result(work, Figure([ours], "kB"), ("LangGraph", Figure([theirs], "kB")), at_most=0.1)
    before = (f"by the {step} before", Figure([middle - early], "kB"))
    yield Result(f"Of those, added by the last {step}", Figure([ours - middle], "kB"), before, at_most=1.2)


def _cold_start_s(trial: Trial, model: InstantModel, side: Side) -> float:
    folder, began = new_folder(trial.scratch), time.monotonic()
    side.debate_in_a_new_process(folder, 1)
    took = time.monotonic() - began
    _calls_of_a_whole_debate(model, 1)
    return took


def _calls_of_a_whole_debate(model: InstantModel, rounds: int) -> list[Call]:
    """Return a debate's model calls, after checking that each turn and the summary saw all earlier turns."""
    calls = model.take_calls()
    heard = [call.replies_heard for call in calls]
    assert heard == list(range(rounds * len(AGENTS) + 1)), heard
    return calls


def _compare_with_peers(work: str, figures: dict[str, Figure], at_most: float) -> Iterator[Result]:
    yield Result(work, figures["Roundtable"], ("LangGraph", figures["LangGraph"]), at_most=at_most)
    yield Result("The same", figures["Roundtable"], ("AutoGen, which stores nothing", figures["AutoGen"]))


ROWS: dict[str, Row] = {"turn": turn, "cold-start": cold_start, "do-start": do_start, "stored": stored}
