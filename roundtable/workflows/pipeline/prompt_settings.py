"""The user's settings that go straight into a pipeline's prompts.

When a finished call's prompt differs at a resume, these show whether the user changed a setting or a new
release only reworded the prompt.

Settings of set-up, tests and experiments need no entry here: changing one makes its step run again.
"""

import re
from typing import Any

from roundtable.agents.question import Settings
from roundtable.config.schema import Role
from roundtable.providers.turn import Turn
from roundtable.workflows.pipeline.spec import PipelineSpec

_TASK, _FILES, _TRADING = "the objective or the requirements", "project.context_files", "project.domain"
_PATHS, _WRITES_CODE, _MODE = "permissions.engineer.paths", "autonomy", "the seat's mode"


def settings_for(spec: PipelineSpec, template: Turn) -> Settings:
    """Return the settings behind a prompt."""
    project, provider = spec.config.project, template.provider
    numbered = [f"{number}. {text}" for number, text in enumerate(project.requirements, start=1)]
    task = [project.objective.rstrip(), *(["", "# Requirements", *numbered] if numbered else [])]
    return {
        _TASK: "\n".join(task).rstrip(),
        _FILES: [[file.name, file.text.rstrip("\n")] for file in spec.context_files],
        _TRADING: project.domain == "trading",
        _PATHS: ", ".join(spec.config.engineer_permission.paths),
        _WRITES_CODE: spec.config.writes_code,
        _MODE: template.mode,
        "the seat's context_chars": template.agent.context_chars,
        "the provider's context_tokens": provider.context_tokens if provider.is_embedded else None,
    }


# These match the prompts stored in the store's first format, so they must not follow later rewordings.
_OLD_TASK = re.compile(
    r"# Objective\n(.*?)\n+(?:# The repository's instructions for agents \(|# Evidence: [^\n]*\n```"
    r"|# Repository files\n|The repository (?:has no files yet|is your working directory)\."
    r"|# Tests before any change\n`|# Your task\nHow can the objective)",
    re.DOTALL,
)
_OLD_FILE = re.compile(r"^# Evidence: ([^\n]*)\n(`{3,})\n(.*?)\n\2$", re.DOTALL | re.MULTILINE)
_OLD_REPOSITORY = re.compile(
    r"^(?:# Repository files$|The repository (is your working directory)\. Read)", re.MULTILINE
)
_OLD_ENGINEERS_TASK = re.compile(
    r"^Do not remove, skip or weaken a test to make it pass\.\n"
    r"(?:You may change only: (.*)\n)?(Edit the files)?",
    re.MULTILINE,
)


def settings_in_old_prompt(role: Role, prompt: str) -> Settings:
    """Return the settings that can be read from a prompt stored in the store's first format.

    Settings that all roles share are read from the proposer's prompt, which is the first to be replayed.
    """
    without_files = _OLD_FILE.sub("", prompt)  # a context file can hold any text
    repository = _OLD_REPOSITORY.search(without_files)
    settings: dict[str, Any] = {_MODE: "read" if repository and repository[1] else "answer"}
    if role == "engineer":
        for paths, edits_files in _OLD_ENGINEERS_TASK.findall(prompt)[-1:]:
            settings |= {_PATHS: paths, _MODE: "agent" if edits_files else settings[_MODE]}
    if role == "proposer" and (task := _OLD_TASK.search(prompt)):
        settings |= {
            _TASK: task[1].rstrip(),
            _FILES: [[name, text] for name, _, text in _OLD_FILE.findall(prompt, task.end(1))],
            _TRADING: "\nThis is trading research. The plan must say" in without_files,
            _WRITES_CODE: "\n# Tests before any change\n`" in without_files,
        }
    return settings
