"""Caps hold when calls run in parallel, and a run that has room is neither slowed nor stopped."""

import json
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.config.schema import Budget
from roundtable.journal.budget import spend
from roundtable.journal.records import Failure, Usage
from roundtable.journal.run_commands import OpenRun
from roundtable.journal.shares import Demand
from roundtable.journal.step_commands import BeginStep, FinishStep, Grant, GrowShare, ModelCall, StepKey
from roundtable.store.database import open_for_writing
from roundtable.store.writer import NotYet
from tests.support.model import Reply
from tests.support.table import speaker, usual_reply
from tests.support.team import its_own_file, task

FOUR = ("ann", "bob", "cat", "dan")


def writing(tokens, text=usual_reply):
    """A model that would write this many tokens, and keeps to the request's own limit."""

    def reply(request):
        said, written = text(request), min(tokens, request.body["max_tokens"])
        return Reply(
            said if isinstance(said, str) else json.dumps(said),
            finish="stop" if written == tokens else "length",
            usage=(len(request.prompt) // 4, written, 0),
        )

    return reply


def seat_four(table, budget, provider="fake", **agent):
    table.config["agents"] = {name: {"provider": provider, "model": name, **agent} for name in FOUR}
    table.config["budget"] = budget


def blind(table, *flags, expect=0):
    return table.debate("--blind", "--rounds", "1", *flags, agents=",".join(FOUR), expect=expect)


def spent_before_the_summary(table, amount="input_tokens + output_tokens"):
    return table.query(f"SELECT total({amount}) FROM steps WHERE name NOT LIKE 'summary%'")[0][0]


def seat_program(table, cli, source):
    """Make a Python program stand in for an agent CLI."""
    program = table.bin / cli
    program.write_text(f"#!{sys.executable} -S\nimport json, sys\nsys.stdin.read()\n{source}\n")
    program.chmod(0o755)


@pytest.mark.parametrize(
    ("budget", "cap"),
    [
        ({"max_tokens": 20_000}, "max_tokens"),
        ({"max_cost_usd": 0.2}, "max_cost_usd"),
        ({"per_provider": {"fake": {"max_tokens": 20_000}}}, "per_provider.fake.max_tokens"),
    ],
)
def test_a_blind_debate_with_long_replies_keeps_to_its_cap_and_resumes(table, budget, cap):
    seat_four(table, budget, max_tokens=16_000)
    table.write({"prices.yaml": "".join(f"{name}: {{input: 10, output: 10}}\n" for name in FOUR)})
    table.config["pricing"] = "prices.yaml"
    table.script(**dict.fromkeys(FOUR, writing(15_000)))
    halted = blind(table, expect=3)
    assert halted["halted_by"] == cap
    assert 19_000 < spent_before_the_summary(table) <= 20_000
    first, second, _observer = table.model.requests
    assert second.body["max_tokens"] < 5000 < first.body["max_tokens"]

    table.config["budget"] = {"max_tokens": 100_000}
    table.save()
    resumed = table.cli("debate", "--resume", halted["sessionID"], "--json")
    assert (len(resumed["turns"]), resumed["over_budget"]) == (4, [])
    assert table.speakers.count(speaker(first)) == 1


def test_calls_that_fit_run_at_once_with_their_whole_limit(table):
    seat_four(table, {"max_tokens": 20_000})
    together = threading.Barrier(4, timeout=60)

    def meet(_request):
        together.wait()

    table.script(**dict.fromkeys(FOUR, meet))
    assert len(blind(table)["turns"]) == 4
    assert {request.body["max_tokens"] for request in table.model.requests} == {4096}


def test_one_long_reply_may_use_what_short_ones_leave(table):
    seat_four(table, {"max_tokens": 20_000}, max_tokens=16_000)
    table.script(cat=writing(15_000))
    result = blind(table)
    assert (result["calls"], result["notes"], result["over_budget"]) == (5, [], [])


def test_a_vote_keeps_to_the_cap(table):
    seat_four(table, {"max_tokens": 10_000})
    ballot = writing(4000, lambda _: {"ranking": [1, 2, 3], "reason": "It came first."})
    table.script(**{name: [None, ballot] for name in FOUR})
    assert blind(table, "--vote", expect=3)["halted_by"] == "max_tokens"
    assert spent_before_the_summary(table) <= 10_000


def test_parallel_calls_keep_to_max_calls(table):
    seat_four(table, {"max_calls": 2})
    assert len(blind(table, expect=3)["turns"]) == 2


def test_a_debate_whose_server_ignores_the_limit_is_halted_and_loses_no_turn(table):
    seat_four(table, {"max_tokens": 20_000})
    together = threading.Barrier(4, timeout=60)
    table.script(**dict.fromkeys(FOUR, lambda _: Reply(f"I came {together.wait()}.", usage=(100, 15_000, 0))))
    halted = blind(table, expect=3)
    assert (halted["halted_by"], halted["over_budget"]) == ("max_tokens", ["max_tokens"])
    assert "60,400 used of 20,000" in halted.stderr

    del table.config["budget"]
    table.save()
    table.cli("debate", "--resume", halted["sessionID"])
    assert len(table.model.requests) == 5


def test_a_pipeline_that_ends_beyond_a_cap_says_so(project, model):
    project.config["budget"] = {"max_tokens": 50_000}
    checks = {"checks": [{"requirement": 1, "met": True, "evidence": "test_add passes"}]}
    model.script("validator", Reply(json.dumps(checks), usage=(100, 60_000, 0)))
    result = project.run()
    assert result["over_budget"] == ["max_tokens"]
    assert "over budget: max_tokens" in result.report
    assert "Succeeded, but over budget" in project.cli("report", project.file, "--html").stdout


def test_a_teams_implementers_keep_to_the_cap(team):
    team.plan(*(task(name, f"file:{name}.txt") for name in ("one", "two", "six")))
    team.seat("implementers", count=3, max_tokens=16_000)
    team.config["budget"] = {"max_tokens": 25_000}
    team.model.script("implementer", writing(15_000, its_own_file))
    halted = team.go(expect=3)
    assert halted["halted_by"] == "max_tokens"
    assert halted["tokens"] <= 25_000


CLAUDE = """
limit = float(sys.argv[sys.argv.index("--max-budget-usd") + 1])
wanted = WANTED.get(sys.argv[sys.argv.index("--model") + 1], 0.01)
end = {"result": "Said."} if wanted <= limit else {"is_error": True, "subtype": "error_max_budget_usd"}
print(json.dumps({"type": "result", "total_cost_usd": min(wanted, limit), **end}))
"""


def seat_claudes(table, **wanted):
    """Seat four that spend what they want, or else their limit. The observer has no limit, and is free."""
    seat_four(table, {"max_cost_usd": 4}, "claude")
    source = f'WANTED = {wanted}\nsys.argv += ["--max-budget-usd", "0"]\n{CLAUDE}'
    seat_program(table, "claude", source)
    table.config["agents"]["eve"] = {"provider": "fake", "model": "eve"}


def test_claude_is_told_its_share_of_the_cost(table):
    seat_claudes(table, **dict.fromkeys(FOUR, 100))
    halted = blind(table, expect=3)
    assert (halted["halted_by"], halted["cost_usd"]) == ("max_cost_usd", pytest.approx(4))


def test_a_claude_that_needs_more_than_its_share_gets_what_the_others_leave(table):
    seat_claudes(table, cat=1.5)
    assert len(blind(table, "--observer", "eve")["turns"]) == 4


def test_clis_that_report_only_at_their_end_do_not_start_together_under_a_tight_cap(table):
    seat_four(table, {"max_tokens": 20_000}, "codex")
    said = {"type": "item.completed", "item": {"type": "agent_message", "text": "Said."}}
    ended = {"type": "turn.completed", "usage": {"input_tokens": 21_000}}
    seat_program(table, "codex", f"print(json.dumps({said}))\nprint(json.dumps({ended}))")
    assert len(blind(table, expect=3)["turns"]) == 1


class Calls:
    """A run's calls, made straight on a store."""

    def __init__(self, folder, **caps):
        self.db = open_for_writing(folder / "db")
        self.db.execute("BEGIN")
        OpenRun(run_id="r", run_kind="debate", epoch="e", budget=Budget(**caps), facts={}).apply(self.db, 0)

    def begin(self, name, prompt, output, *, is_cli=False):
        """Return the grant, or None if the call must wait."""
        usage = Usage(input_tokens=prompt, output_tokens=output)
        demand = Demand(usage=usage, max_output_tokens=None if is_cli else output)
        reserved = Usage(input_tokens=prompt)
        call = ModelCall(seat=name, provider="p", model="m", prompt=[""], reservation=reserved, demand=demand)
        try:
            return BeginStep(key=key(name), epoch="e", input_hash="h", call=call).apply(self.db, 0)
        except NotYet:
            return None

    def grow(self, name, share, tokens):
        return GrowShare(key=key(name), provider="p", share=share, usage=Usage(input_tokens=tokens)).apply(
            self.db, 0
        )

    def finish(self, name, tokens, failure=None):
        FinishStep(key=key(name), usage=Usage(input_tokens=tokens), failure=failure).apply(self.db, 0)


def key(name):
    return StepKey(run_id="r", name=name, attempt=1)


def test_a_share_grows_until_the_calls_in_flight_hold_all_that_is_left(tmp_path):
    calls = Calls(tmp_path, max_tokens=100_000)
    first, second = (calls.begin(name, 1000, 9000, is_cli=True).allowance.share for name in "ab")
    grown = calls.grow("a", first, 85_000)
    assert (grown.stopped_by, grown.share) == (None, {"tokens": 90_000})
    assert calls.begin("c", 10, 10) is None
    assert calls.grow("b", second, 10_001).stopped_by == "max_tokens"
    calls.finish("b", 2000)
    assert calls.grow("a", grown.share, 97_000).stopped_by is None


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    cap=st.integers(1, 30_000),
    wanted=st.lists(st.tuples(st.integers(1, 8000), st.integers(1, 8000)), min_size=1, max_size=8),
    random=st.randoms(use_true_random=False),
)
def test_in_any_order_calls_keep_to_the_cap_and_none_is_cut_while_there_is_room(
    tmp_path_factory, cap, wanted, random
):
    calls = Calls(tmp_path_factory.mktemp("store"), max_tokens=cap)
    waiting, in_flight, whole = dict(enumerate(wanted)), {}, 0
    while waiting or in_flight:
        number = random.choice([*waiting, *in_flight])
        limit, reply = wanted[number]
        if number in in_flight:
            allowed = in_flight.pop(number).output_tokens or limit
            is_cut = allowed < min(reply, limit)
            failure = Failure(kind="stopped", message="", code="cut_by_cap") if is_cut else None
            calls.finish(str(number), min(reply, allowed), failure)
            whole += not is_cut
            continue
        grant: Grant | None = calls.begin(str(number), 0, limit)
        assert grant or in_flight, "a call waits only for another"
        if grant:
            del waiting[number]
            in_flight |= {number: grant.allowance} if grant.allowance else {}
    assert spend(calls.db, "r").tokens <= cap
    if sum(map(min, wanted)) <= cap:
        assert whole == len(wanted)
    calls.db.close()
