"""The user's settings that go into a pipeline's prompts.

When a finished call's prompt differs at a resume, these tell the user's change from a rewording of ours.
"""

import re
from typing import Any

from roundtable.agents.question import Settings
from roundtable.config.schema import Role
from roundtable.providers.turn import Turn
from roundtable.workflows.pipeline.spec import PipelineSpec

_BASELINE_KEYS = {"test_command", "python", "setup_command", "copy_files"}
_TEST_KEYS = _BASELINE_KEYS | {"env", "test_report", "test_timeout_s", "test_gate", "test_retries"}

_TASK, _FILES, _TRADING = "the objective or the requirements", "project.context_files", "project.domain"
_PATHS, _WRITES_CODE, _MODE = "permissions.engineer.paths", "autonomy", "the seat's mode"


def settings_for(spec: PipelineSpec, template: Turn, *, shows_tests: bool) -> Settings:
    """Return the settings behind a prompt. `shows_tests` is for one that quotes a test run of the change."""
    project = spec.config.project
    numbered = [f"{number}. {text}" for number, text in enumerate(project.requirements, start=1)]
    task = [project.objective.rstrip(), *(["", "# Requirements", *numbered] if numbered else [])]
    tooling = project.model_dump(mode="json", include=_TEST_KEYS if shows_tests else _BASELINE_KEYS)
    return {
        _TASK: "\n".join(task).rstrip(),
        _FILES: [[file.name, file.text.rstrip("\n")] for file in spec.context_files],
        _TRADING: project.domain == "trading",
        _PATHS: ", ".join(spec.config.engineer_permission.paths),
        _WRITES_CODE: spec.config.writes_code,
        _MODE: template.mode,
        "the seat's context_chars": template.agent.context_chars,
        "project.experiments": [[each.name, each.command] for each in project.experiments]
        if shows_tests
        else [],
        **{f"project.{key}": value for key, value in tooling.items()},
    }


# These match the prompts that format 1 of the store holds, so they stay as they are when ours are reworded.
_OLD_TASK = re.compile(
    r"# Objective\n(.*?)\n+(?:# The repository's instructions for agents \(|# Evidence: [^\n]*\n```"
    r"|# Repository files\n|The repository (?:has no files yet|is your working directory)\."
    r"|# Tests before any change\n`|# Your task\nHow can the objective)",
    re.DOTALL,
)
_OLD_FILE = re.compile(r"^# Evidence: ([^\n]*)\n(`{3,})\n(.*?)\n\2$", re.DOTALL | re.MULTILINE)
_OLD_BASELINE = re.compile(r"^# Tests before any change\n`(.*?)`: ", re.DOTALL | re.MULTILINE)
_OLD_PATHS = re.compile(r"^You may change only: (.*)$", re.MULTILINE)
_OLD_MODES = {
    "read": re.compile(r"^The repository is your working directory\. Read", re.MULTILINE),
    "agent": re.compile(r"^Edit the files in your working directory, and", re.MULTILINE),
}
_QUOTED = re.compile(r"^(`{3,})\n.*?\n\1$", re.DOTALL | re.MULTILINE)


def settings_in_old_prompt(role: Role, prompt: str) -> Settings:
    """Read back the settings that a prompt of format 1 shows.

    Those that all roles share are read from the proposer's, which is the first to be replayed.
    """
    ours = _QUOTED.sub("", prompt)  # a quoted file can hold any text
    settings: dict[str, Any] = {
        _MODE: next((mode for mode in _OLD_MODES if _OLD_MODES[mode].search(ours)), "answer")
    }
    if role == "engineer":
        settings[_PATHS] = "".join(_OLD_PATHS.findall(ours)[-1:])
    if role == "proposer" and (task := _OLD_TASK.search(prompt)):
        commands = _OLD_BASELINE.findall(ours)
        settings |= {
            _TASK: task[1].rstrip(),
            _FILES: [[name, text] for name, _, text in _OLD_FILE.findall(prompt, task.end(1))],
            _TRADING: "\nThis is trading research. The plan must" in ours,
            _WRITES_CODE: bool(commands),
            **({"project.test_command": commands[-1]} if commands else {}),
        }
    return settings
