"""What a caller asks of a debate, and checking that request."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from roundtable.config.debate_settings import MAX_ROUNDS, DebateSettings
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.text import one_line
from roundtable.journal.records import UNFINISHED
from roundtable.workflows.debate.records import Debate, DebateParams

MAX_AGENTS = 26  # each can be given a letter
MAX_PROMPT_CHARS = 1_000_000
_FILE_ASKED_FOR = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b(?:save|write)\b[^.\n]{0,100}\b(?:to|in|into|as) "
    r"(?:(?:the |a )?file )?[`'\"]?([\w./-]+\.(?:md|txt))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class DebateRequest:
    """The arguments of `roundtable debate`, or of the `roundtable` tool."""

    prompt: str
    agents: list[str] | None = None
    rounds: int = 1
    observer: str | None = None
    observer_prompt: str | None = None
    title: str | None = None
    extend: str | None = None
    blind: bool = False
    vote: bool = False
    summary_path: Path | None = None
    may_replace_file: bool = False


def requested_summary_path(observer_prompt: str | None, root: Path) -> Path | None:
    """Return the file that an observer prompt such as "Save a report to report.md" names, or None.

    Since this is a guess from prose, it never replaces a file.
    """
    if not (found := _FILE_ASKED_FOR.search(observer_prompt or "")):
        return None
    return checked_summary_path(found[1], root)


def checked_summary_path(name: str, root: Path) -> Path:
    """Return the path for a summary file that a model named. It must be a new file inside the project."""
    try:
        path = (root / name).resolve()
        exists = path.exists()
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"the summary cannot be saved as {name}: {error}") from None
    if not path.is_relative_to(root) or any(part[0] == "." for part in path.relative_to(root).parts):
        raise ConfigError(
            f"the summary cannot be saved as {name}: name a file inside {root} that is not hidden"
        )
    if exists:
        raise ConfigError(f"the summary cannot be saved as {name}: that exists already; choose another name")
    return path


def require_text(text: str, what: str) -> None:
    """Raise `ConfigError` if the text is blank or too long. `what` names it in the message."""
    if not text.strip():
        raise ConfigError(f"{what} is empty")
    if len(text) > MAX_PROMPT_CHARS:
        raise ConfigError(f"{what} is over the limit of {MAX_PROMPT_CHARS:,} characters")


def params_for(request: DebateRequest, earlier: Debate | None, settings: DebateSettings) -> DebateParams:
    """Check a request, and return the parameters of the debate or the extension that it starts.

    `earlier` is the debate to extend, or None for a new one.
    """
    require_text(request.prompt, "the prompt")
    _check_rounds(request.rounds, settings)
    if earlier:
        _check_extension(request, earlier)
    if request.summary_path:
        _check_writable(request.summary_path)
    was = earlier.params if earlier else None
    first_round = earlier.round + 1 if earlier else 1
    return DebateParams(
        part=was.part + 1 if was else 1,
        title=one_line(request.title or "", 200) or (was.title if was else one_line(request.prompt, 60)),
        agents=was.agents if was else request.agents or [],
        first_round=first_round,
        last_round=first_round + request.rounds - 1,
        observer=request.observer or (was.observer if was else None),
        observer_prompt=request.observer_prompt,
        blind=request.blind,
        anonymous=request.blind or bool(was and was.anonymous),
        vote=request.vote,
        summary_path=request.summary_path,
        may_replace_file=request.may_replace_file,
    )


def _check_rounds(rounds: int, settings: DebateSettings) -> None:
    if rounds < 1:
        raise ConfigError("rounds must be at least 1")
    if rounds > min(settings.maxRounds, MAX_ROUNDS):
        limit = f"maxRounds is {settings.maxRounds} (in roundtable.json, or under `debate` in config.yaml)"
        limits = [limit] * (rounds > settings.maxRounds) + [f"the ceiling is {MAX_ROUNDS}"] * (
            rounds > MAX_ROUNDS
        )
        raise ConfigError(f"{rounds} rounds are too many: {', and '.join(limits)}. A debate can be extended")


def check_agents(agents: list[str], availability: str) -> None:
    if not 2 <= len(agents) <= MAX_AGENTS:
        bound = "at least 2" if len(agents) < 2 else f"at most {MAX_AGENTS}"
        raise ConfigError(f"a debate needs {bound} agents, and this has {len(agents)}. {availability}")
    if twice := next((name for name in agents if agents.count(name) > 1), None):
        raise ConfigError(f"`{twice}` is named twice; to seat one provider twice, configure two agents")


def _check_extension(request: DebateRequest, earlier: Debate) -> None:
    if earlier.run.status == "running":
        raise RoundtableError(f"{earlier.id} is still running; extend it once it has ended")
    if earlier.run.status in UNFINISHED:
        fix = f"finish it with `roundtable debate --resume {earlier.id}`, or cancel it"
        raise RoundtableError(f"{earlier.id} was interrupted; {fix}")
    if request.agents and sorted(request.agents) != sorted(earlier.params.agents):
        same = ", ".join(earlier.params.agents)
        raise ConfigError(f"an extension must have the same agents ({same}); leave them out, or start anew")


def _check_writable(path: Path) -> None:
    nearest = next(place for place in path.parents if place.exists())
    is_no_file = path.exists() and not path.is_file()  # a device or a pipe would be replaced by a file
    if is_no_file or not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ConfigError(
            f"the summary cannot be saved as {path}: name a file in a folder that you can write to"
        )
