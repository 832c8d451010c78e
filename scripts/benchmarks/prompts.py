"""Benchmarks of how much of a run's prompts a cache can serve, from the requests that the model receives."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

import click

from scripts.benchmarks.measuring import Figure, Result, Row, Trial
from scripts.benchmarks.roots import root_at
from tests.support.model import ACCEPT, PLAN, REVISE, Request
from tests.support.project import ROLES
from tests.support.prompt_cache import by_marks, by_prefix, read_share
from tests.support.table import AGENTS, Table
from tests.support.team import Team, replaces, task, title_of

GOAL = "Let a Choice accept any unambiguous prefix of one of its choices, and list the candidates otherwise"
STEPS = [
    "In src/click/types.py, have Choice.convert try prefixes after an exact match has failed",
    "Name the candidates in get_invalid_choice_message",
]
OTHER_STEPS = [
    "Pass the candidates through src/click/parser.py and src/click/shell_completion.py",
    "Wrap them with HelpFormatter in src/click/formatting.py",
]
# A file, a line that is in it once, and what is to be done there.
EDITS = {
    "prefixes": ("src/click/types.py", "class Choice(", "Match prefixes in Choice.convert"),
    "errors": ("src/click/exceptions.py", "class BadParameter(", "List candidates in BadParameter"),
    "prompts": ("src/click/termui.py", "def _build_prompt(", "Show the shortest prefixes in _build_prompt"),
    "completion": ("src/click/shell_completion.py", "class CompletionItem", "Mark a unique CompletionItem"),
}


def pipeline(trial: Trial) -> Iterator[Result]:
    """Measure the shortest pipeline, one whose plan and change are each sent back once, and a bad case."""
    for is_sent_back in (False,) if trial.is_quick else (False, True):
        requests = _run_pipeline(trial.scratch / str(is_sent_back), STEPS, is_sent_back)
        yield from _shares(f"a pipeline of {len(requests)} calls", requests, at_least=60)
    if not trial.is_quick:
        requests = _run_pipeline(trial.scratch / "other", OTHER_STEPS, is_sent_back=False)
        yield from _shares(f"{len(requests)} calls, with a plan for other files", requests)


def _run_pipeline(place: Path, steps: list[str], is_sent_back: bool) -> list[Request]:
    with root_at(place) as project:
        _use_click_and_claude(project)
        project.config = {
            "project": {"name": "demo", "objective": GOAL, "repo": "repo", "test_command": "true"},
            "providers": project.config["providers"],
            "agents": {role: {"provider": "fake", "model": "m"} for role in ROLES},
        }
        checks = [{"checks": [{"requirement": 1, "met": met, "evidence": steps[1]}]} for met in (False, True)]
        project.model.script(
            "proposer", PLAN | {"summary": GOAL, "steps": steps[:1] if is_sent_back else steps}
        )
        project.model.script("reviser", PLAN | {"summary": GOAL, "steps": steps})
        project.model.script("critic", *[REVISE] * is_sent_back, ACCEPT)
        project.model.script("engineer", _edit("prefixes"), _edit("errors"))
        project.model.script("validator", *checks[not is_sent_back :])
        project.file.write_text(json.dumps(project.config))
        project.cli("run", project.file, "--json")
        return list(project.model.requests)


def debate(trial: Trial) -> Iterator[Result]:
    """Measure a debate of 30 turns, and one whose history outgrows the model's window."""
    rounds, words = 2 if trial.is_quick else 10, random.Random(0)
    for window in (128_000,) if trial.is_quick else (128_000, 12_000):
        with root_at(trial.scratch / str(window)) as table:
            table.config["providers"]["fake"] |= {"sdk": "anthropic", "context_tokens": window}
            table.config["agents"] = {name: {"provider": "fake", "model": "m"} for name in AGENTS}
            table.config |= {"debate": {"maxRounds": rounds}, "budget": {"max_calls": 100}}
            table.model.script(None, lambda _: words.randbytes(700).hex(" ", 3))
            table.debate("--rounds", str(rounds), agents=",".join(AGENTS))
            requests = table.model.requests
        assert len(requests) == rounds * len(AGENTS) + 1
        if window == 128_000:
            yield from _shares(f"a debate of {len(requests) - 1} turns", requests, at_least=85)
        else:
            yield from _shares("that debate, compacted to half its length", requests)


def team(trial: Trial) -> Iterator[Result]:
    """Measure a team whose tasks each change another file."""
    titles = list(EDITS)[: 1 if trial.is_quick else None]
    with root_at(trial.scratch, Team) as table:
        assert isinstance(table, Team)
        _use_click_and_claude(table)
        table.config["agents"]["implementers"]["count"] = 1  # so that the calls have one order
        table.plan(*(task(each, f"file:{EDITS[each][0]}") | {"body_md": EDITS[each][2]} for each in titles))
        table.model.script("implementer", lambda request: _edit(title_of(request)))
        table.go(goal=GOAL)
        requests = table.model.requests
    yield from _shares(f"a team with {len(titles)} tasks", requests)


def _use_click_and_claude(table: Table) -> None:
    """Put the source of click, as it is installed, into the repository, and call Anthropic's API."""
    source = Path(click.__file__).parent
    table.write({f"src/click/{file.name}": file.read_bytes() for file in source.glob("*.py")})
    table.git("add", "src")
    table.git("commit", "-qm", "Add click")
    table.config["providers"]["fake"]["sdk"] = "anthropic"


def _edit(name: str) -> dict[str, object]:
    path, line, what = EDITS[name]
    reply: dict[str, object] = replaces(path, line, f"# {what}\n{line}")
    return reply


def _shares(work: str, requests: list[Request], at_least: float | None = None) -> Iterator[Result]:
    repeated, cached = by_prefix(requests), by_marks(requests)
    work = (
        f"Prompt bytes that repeat an earlier prefix: {work} ({sum(use.size for use in repeated) // 1000} kB)"
    )
    yield Result(work, Figure([100 * read_share(repeated)], "%"), at_least=at_least)
    yield Result(
        "Prompt bytes that its cache points let Claude read", Figure([100 * read_share(cached)], "%")
    )


ROWS: dict[str, Row] = {"cached-pipeline": pipeline, "cached-debate": debate, "cached-team": team}
