"""The few lines in which `roundtable do` and `review` say what they have chosen."""

from collections.abc import Iterable

from roundtable.config.schema import Budget, Tooling
from roundtable.config.task import TaskChoices
from roundtable.core.text import duration, one_line, plural
from roundtable.doctor.detection import NO_TESTS, detected, detected_on_disk
from roundtable.executors.environment import TestSetup
from roundtable.providers.turn import Turn
from roundtable.workflows.attempts.lineup import Lineup
from roundtable.workflows.base.spec import RunSpec
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workflows.review.spec import ReviewSpec
from roundtable.workflows.team.spec import TeamSpec
from roundtable.workspace.workspace import Workspace

_PLACES = {"container": "in a container", "bubblewrap": "in bubblewrap", "host": "on the host"}


def choices_in_words(spec: RunSpec, choices: TaskChoices) -> list[str]:
    """Return a line each for the seats, the set-up, the tests, the sandbox and the caps."""
    assert isinstance(spec, PipelineSpec | TeamSpec)
    tooling = _tooling(spec.test_setup, spec.workspace, choices)
    return _lines(spec, {"agents": _seats(spec)}, tooling, NO_TESTS)


def review_in_words(spec: ReviewSpec) -> list[str]:
    """Return the same lines for a review, after one that says what it reviews."""
    change, workspace, setup = spec.choices.change, spec.workspace, spec.test_setup
    tooling = detected(setup.tooling, workspace.checkout, change.tested, workspace.source, setup.env)
    agents = [
        _agent(turn) if name == turn.provider_name else f"{_agent(turn)} as {name}"
        for name, (turn, *_) in spec.seats.items()
    ]
    return _lines(spec, {"review": change.title, "agents": "; ".join(agents)}, tooling, "none found")


def _lines(
    spec: PipelineSpec | TeamSpec | ReviewSpec, first: dict[str, str], tooling: Tooling, no_tests: str
) -> list[str]:
    sandbox = spec.test_setup.sandbox
    hosts = f", which may also reach {', '.join(sandbox.allow_hosts)}" if sandbox.allow_hosts else ""
    rows = {
        **first,
        "setup": tooling.setup_command,
        "tests": tooling.test_command or no_tests,
        "sandbox": "host, so agents and tests run as you" if sandbox.is_host else f"{sandbox.kind}{hosts}",
        "cap": ", ".join(_caps(spec.budget)),
    }
    return [f"  {label:<8} {one_line(spec.redact(text), 500)}" for label, text in rows.items() if text]


def seats_and_sandbox(spec: RunSpec) -> str:
    """Return where a run works and with whom, as in "in bubblewrap, with claude and codex"."""
    assert isinstance(spec, PipelineSpec | TeamSpec)
    agents = dict.fromkeys(_agent(turn) for turn, *_ in spec.templates.values())
    return f"{_PLACES[spec.test_setup.sandbox.kind]}, with {' and '.join(agents)}"


def _seats(spec: PipelineSpec | TeamSpec) -> str:
    """Return each agent with its roles, as in "claude: proposer, engineer; codex: critic"."""
    roles: dict[str, list[str]] = {}
    for seat, (turn, *_) in spec.templates.items():
        lineup = _lineup(spec, seat)
        for number, (each, *_) in enumerate(lineup.attempts, start=1):
            roles.setdefault(_agent(each), []).append(f"{seat} (attempt {number})")
        if not lineup.attempts:
            roles.setdefault(_agent(turn), []).append(seat)
        for number, (each, *_) in enumerate(lineup.escalate, start=1):
            roles.setdefault(_agent(each), []).append(f"{seat} (escalation {number})")
    return "; ".join(f"{agent} as {', '.join(seats)}" for agent, seats in roles.items())


def _lineup(spec: PipelineSpec | TeamSpec, seat: str) -> Lineup:
    if isinstance(spec, TeamSpec):
        return spec.seats[seat].lineup
    return spec.lineup if seat == "engineer" else Lineup()


def _agent(turn: Turn) -> str:
    provider = turn.provider
    key = provider.api_key_env or (provider.backend.key_variable if provider.use_api_key else "")
    details = ", ".join(filter(None, [turn.model, key and f"with {key}"]))
    return f"{turn.provider_name} ({details})" if details else turn.provider_name


def _tooling(setup: TestSetup, workspace: Workspace, choices: TaskChoices) -> Tooling:
    if choices.include_uncommitted:
        return detected_on_disk(setup.tooling, workspace.source.folder, setup.env)
    return detected(setup.tooling, workspace.checkout, choices.start or "HEAD", workspace.source, setup.env)


def _caps(budget: Budget) -> Iterable[str]:
    if budget.max_cost_usd is not None:
        yield f"${budget.max_cost_usd:,.2f}"
    if budget.max_calls is not None:
        yield plural(budget.max_calls, "call")
    if budget.max_tokens is not None:
        yield plural(budget.max_tokens, "token")
    if budget.max_seconds is not None:
        yield duration(budget.max_seconds)
