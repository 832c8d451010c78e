"""Starting a task, a team, a review or a debate. Each goes on under a command of its own."""

import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from roundtable.client.actions import connect, debates
from roundtable.client.background import PreparedRun, start_in_background
from roundtable.client.launch import Launch, review, task
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.repo.trust import require_trust
from roundtable.sandbox import Kind
from roundtable.web.actions.declaration import Done, Form, User, action
from roundtable.web.actions.limits import Limits
from roundtable.web.addresses import run_url
from roundtable.workspace.source import top_of

_Names = Annotated[list[str], BeforeValidator(lambda text: [name.strip() for name in text.split(",")])]


class StartForm(Form):
    """Where a run is to work, and with which agents."""

    repository: str = Field(title="The repository")
    agents: _Names = []


class CodeForm(StartForm, Limits):
    """The fields that a task and a review share."""

    sandbox: Kind | None = None
    test_command: str | None = None
    setup_command: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """The fields by their names in the request that `client.launch` takes."""
        return self.model_dump(exclude={"repository"}) | asdict(self.changes)


class TaskForm(CodeForm):
    """The arguments of `roundtable do`."""

    text: str = Field(title="The task")
    quick: bool = False
    team: bool = False
    confirm_plan: bool = False
    include_uncommitted: bool = False
    implementers: int | None = Field(None, title="The number of implementers", ge=1, le=100)
    attempts: int | None = Field(None, title="The number of attempts")


class ReviewForm(CodeForm):
    """The arguments of `roundtable review`."""

    ref: str | None = None
    base: str | None = None
    uncommitted: bool = False


class DebateForm(StartForm):
    """The arguments of `roundtable debate`."""

    prompt: str = Field(title="The question")
    rounds: int = Field(1, title="The number of rounds")
    blind: bool = False
    vote: bool = False


@action("start-task")
def start_task(user: User, form: TaskForm) -> Done:
    return _start(user, _root(user, form), task.prepare, task.TaskRequest(**form.arguments))


@action("start-review")
def start_review(user: User, form: ReviewForm) -> Done:
    return _start(user, _root(user, form), review.prepare, review.ReviewRequest(**form.arguments))


@action("start-debate")
def start_debate(user: User, form: DebateForm) -> Done:
    require_trust(root := _root(user, form), user.env)
    with connect(root, user.env) as connection:
        agents = form.agents or [each.name for each in debates.available_agents(connection).agents[:2]]
        run_id = debates.start_debate(
            connection, form.prompt, agents, form.rounds, blind=form.blind, vote=form.vote
        )
    return Done("The debate has started.", run_url(root.folder, run_id))


def _start(user: User, root: Root, prepare: Callable[..., Launch], request: object) -> Done:
    chosen: list[str] = []
    launch = prepare(root, user.env, request, chosen.append)
    start_in_background(PreparedRun(launch, root.path), root, user.env)
    return Done("\n".join(map(str.strip, chosen)), run_url(root.folder, launch.spec.run_id))


def _root(user: User, form: StartForm) -> Root:
    name, home = form.repository.strip(), user.env.get("HOME") or Path.home()
    folder = user.folder / (f"{home}{name[1:]}" if name == "~" or name.startswith("~/") else name)
    if not os.path.isdir(folder):  # noqa: PTH112 (`is_dir` can raise)
        raise ConfigError(
            f"{name[:300]} is not a folder", fix="give the path of a repository on this machine"
        )
    return Root.at(top_of(folder, user.env), user.env)
