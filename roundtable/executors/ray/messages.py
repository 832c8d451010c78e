"""What passes between the coordinator and a node."""

import functools
import hashlib
import importlib.metadata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

import roundtable
from roundtable.config.cluster import JobConfig, Needs
from roundtable.journal.budget import Allowance
from roundtable.journal.records import Failure, Usage
from roundtable.providers.turn import Turn


@functools.cache
def release() -> str:
    """Both ends must be the same program, which a version number alone does not show."""
    top, digest = Path(roundtable.__file__).parent, hashlib.sha256()
    for file in sorted(top.rglob("*.py")):
        digest.update(file.read_bytes())
    return f"{importlib.metadata.version('roundtable')} ({digest.hexdigest()[:8]})"


class Message(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)


class JobBase(Message):
    """The files that a job starts from."""

    project: str  # names the node's repository
    workspace: str  # and its worktree
    subfolder: str
    borrowed: list[str]
    object_format: str
    commit: str
    set_up_at: str | None
    copies_stamp: str


class Answer(Message):
    kind: Literal["answer"] = "answer"
    turn: Turn  # with no path of the coordinator's that the node would use
    allowance: Allowance
    keeps_edits: bool = False
    earlier_edits: str | None = None  # a commit


class SetUp(Message):
    kind: Literal["set_up"] = "set_up"


class Test(Message):
    kind: Literal["test"] = "test"
    since: str


class Run(Message):
    kind: Literal["run"] = "run"
    command: str
    since: str
    timeout_s: float


class Examine(Message):
    kind: Literal["examine"] = "examine"
    needs: Needs
    is_thorough: bool  # it also starts each CLI, to ask for its version and login


Work = Answer | SetUp | Test | Run | Examine


class Job(Message):
    recipe: JobConfig
    ground: JobBase | None = None
    work: Annotated[Work, Field(discriminator="kind")]


class CacheState(Message):
    """What a node has already."""

    node: str  # its address
    tips: list[str] = []
    has_copies: bool = True


class Tunnel(Message):
    """The way to the table's tools, for as long as one job lasts."""

    host: str
    port: int
    certificate: str
    token: str


class Copy(Message):
    path: bytes  # from the top of the checkout
    mode: int  # as `stat` gives it
    content: bytes  # of a link, its target


class Payload(Message):
    """What the node lacks."""

    bundles: list[bytes] = []  # the project's, and its submodules'
    shallow: list[str] = []  # the commits at which shallow clones' histories are cut off
    copies: list[Copy] | None = None
    door: Tunnel | None = None


class Patch(Message):
    text: bytes
    tree: str  # that it must give


class Progress(Message):
    words: str = ""
    usage: Usage | None = None


class Result(Message):
    value: dict[str, Any] = {}
    patch: Patch | None = None  # on the ground's commit
    problem: str = ""  # why there is no value
    is_misconfigured: bool = False


class Answered(Message):
    """The value of an `Answer`. After a failure, the patch holds its unfinished edits."""

    text: str
    outcome: dict[str, Any]
    usage: Usage
    failure: Failure | None
    is_cut_short: bool
