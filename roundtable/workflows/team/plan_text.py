"""A team's plan as Markdown that the user can edit, and back."""

import re

from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.workflows.base.plan_text import parse_test_change
from roundtable.workflows.team.plans import TeamPlan
from roundtable.workflows.team.replies import LaterPlan, LaterTask

_TITLE = "# Plan"
_HEADING = re.compile(r"##(?!#)\s*(?:Task (\d{1,6})\s*[:.](?:\s+|$))?(.*)", re.IGNORECASE | re.ASCII)
_FIELD = re.compile(r"[-*] +(Changes test|Changes|After|Cancel):(.*)", re.IGNORECASE | re.ASCII)
_FORM = "begin each task with a line such as `## Task 1: Its title`"

_Line = tuple[int, str]  # with its number in the text


def as_text(plan: TeamPlan) -> str:
    """Return the plan's text: for each task a heading, a list of its fields, and its description."""
    blocks = [_TITLE, "\n".join(f"- Cancel: {task_id} ({title})" for task_id, title in plan.cancel.items())]
    for number, task in enumerate(plan.tasks, start=1):
        fields = [f"- Changes: {each.id}" for each in task.resources]
        fields += [
            f"- Changes test: `{' '.join(each.test.splitlines())}`: {' '.join(each.why.split())}".rstrip()
            for each in task.test_changes
        ]
        if after := [*map(str, task.depends_on), *task.after]:
            fields.append(f"- After: {', '.join(after)}")
        lines = task.body_md.strip().splitlines()
        body = "\n".join("\\" + line if _looks_like_ours(line) else line for line in lines)
        blocks += [f"## Task {number}: {task.title}", "\n".join(fields), body]
    return "\n\n".join(filter(None, blocks)) + "\n"


def from_text(text: str) -> LaterPlan:
    """Read a plan that the user has edited. Raise `ConfigError` with the line that cannot be read.

    A task's number is only a name for it, so tasks can be removed or moved with no renumbering.
    """
    opening: list[_Line] = []
    sections: list[tuple[str, list[_Line]]] = []
    places: dict[int, int] = {}  # each task's place in the plan, by the number in its heading
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        if not (heading := _HEADING.fullmatch(line)):
            (sections[-1][1] if sections else opening).append((number, line))
            continue
        if not heading[2].strip():
            raise ConfigError(f"line {number}: the task has no title", fix=_FORM)
        sections.append((heading[2].strip(), []))
        if heading[1] and places.setdefault(int(heading[1]), len(sections)) != len(sections):
            raise ConfigError(f"line {number}: there is already a task {heading[1]}", fix="number it anew")
    cancel = _cancelled(opening)
    return LaterPlan(tasks=[_task(title, lines, places) for title, lines in sections], cancel=cancel)


def _looks_like_ours(line: str) -> bool:
    """Return whether a line of a description would be read as a heading or a field without a backslash."""
    return bool(_HEADING.fullmatch(bare := line.lstrip("\\")) or _FIELD.fullmatch(bare))


def _cancelled(opening: list[_Line]) -> list[str]:
    """Return the ids in the lines before the first task. Other text there would reach nobody."""
    ids: list[str] = []
    for number, line in opening:
        if (field := _FIELD.fullmatch(line)) and field[1].lower() == "cancel":
            ids += field[2].split()[:1]
        elif line.strip() not in ("", _TITLE):
            raise ConfigError(f"line {number} belongs to no task: {one_line(line, 60)}", fix=_FORM)
    return ids


def _task(title: str, lines: list[_Line], places: dict[int, int]) -> LaterTask:
    task, body = LaterTask(title=title, body_md=""), []
    for number, line in lines:
        if not (field := _FIELD.fullmatch(line)):
            body.append(line.removeprefix("\\") if _looks_like_ours(line) else line)
            continue
        name, value = field[1].lower(), field[2].strip()
        if name == "changes":
            task.resources.append(value)
        elif name == "changes test":
            task.test_changes.append(parse_test_change(number, value))
        elif name == "after":
            _add_dependencies(task, number, value, places)
        else:
            raise ConfigError(f"line {number}: `Cancel` is inside a task", fix="put it before the first task")
    task.body_md = "\n".join(body).strip()
    return task


def _add_dependencies(task: LaterTask, line: int, value: str, places: dict[int, int]) -> None:
    for word in value.replace(",", " ").split():
        if word.startswith("task-"):
            task.after.append(word)
        elif re.fullmatch("[0-9]{1,6}", word) and int(word) in places:
            task.depends_on.append(places[int(word)])
        else:
            raise ConfigError(
                f"line {line}: the plan has no task {one_line(word, 60)}",
                fix="give the numbers from the tasks' headings, as in `- After: 1, 2`, or remove the line",
            )
