"""The messages that pass between the coordinator and a node."""

import functools
import hashlib
import importlib.metadata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

import roundtable
from roundtable.config.cluster import JobConfig, Needs
from roundtable.core.codes import Code
from roundtable.journal.budget import Allowance
from roundtable.journal.records import Failure, Usage
from roundtable.providers.turn import Turn


@functools.cache
def release() -> str:
    """Return Roundtable's version with a hash of its source. Both ends must run exactly the same code."""
    top, digest = Path(roundtable.__file__).parent, hashlib.sha256()
    for file in sorted(top.rglob("*.py")):
        digest.update(file.read_bytes())
    return f"{importlib.metadata.version('roundtable')} ({digest.hexdigest()[:8]})"


class Message(BaseModel):
    """The base class of messages. Validation errors leave out the input, which may be sensitive."""

    model_config = ConfigDict(hide_input_in_errors=True)


class JobBase(Message):
    """The commit and workspace that a job starts from."""

    project: str  # names the node's repository
    workspace: str  # names the node's worktree
    subfolder: str
    borrowed: list[str]  # as in `Workspace`
    object_format: str
    commit: str
    set_up_at: str | None  # the commit on which to run set-up, or None if the job needs no set-up
    copies_stamp: str  # a fingerprint that changes when any of the `copy_files` does


class Answer(Message):
    """Work: run one model turn."""

    kind: Literal["answer"] = "answer"
    turn: Turn  # the node replaces the coordinator's paths in it with its own
    allowance: Allowance
    work: str = ""  # this and `keeps_edits` are as in `Place`
    keeps_edits: bool = False
    earlier_edits: str | None = None  # the commit that holds an interrupted attempt's edits


class SetUp(Message):
    """Work: run the project's set-up command."""

    kind: Literal["set_up"] = "set_up"


class Test(Message):
    """Work: run the project's tests on a change that was made since the commit `since`."""

    kind: Literal["test"] = "test"
    since: str
    only: list[str] = []  # as for `run_suite`


class Run(Message):
    """Work: run one shell command."""

    kind: Literal["run"] = "run"
    command: str
    since: str


class Examine(Message):
    """Work: check that the node can do a run's jobs."""

    kind: Literal["examine"] = "examine"
    needs: Needs
    is_thorough: bool  # it also starts each CLI, to ask for its version and login


Work = Answer | SetUp | Test | Run | Examine


class Job(Message):
    """One piece of work for a node, with its settings and the files that it starts from."""

    config: JobConfig
    base: JobBase | None = None
    work: Annotated[Work, Field(discriminator="kind")]


class CacheState(Message):
    """What a node already has in its cache, so that the coordinator need not send it."""

    node: str  # its address
    tips: list[str] = []  # its refs, each as "OBJECT_ID REF_NAME"
    has_copies: bool = True  # its `copy_files` are up to date


class Tunnel(Message):
    """Where and how a node connects to the coordinator's gateway, for the duration of one job."""

    host: str
    port: int
    certificate: str
    token: str


class Copy(Message):
    """One file, folder or symlink from `copy_files`."""

    path: bytes  # from the top of the checkout
    mode: int  # as `stat` gives it
    content: bytes  # for a symlink, its target


class Payload(Message):
    """What a node lacks for a job: git objects, copied files and the tunnel to the gateway."""

    bundles: list[bytes] = []  # the project's, and its submodules'
    shallow: list[str] = []  # the commits at which shallow clones' histories are cut off
    copies: list[Copy] | None = None  # None if the node needs none, or has them already
    tunnel: Tunnel | None = None


class Patch(Message):
    """A job's changes to its files, as a binary git diff."""

    text: bytes
    tree: str  # the id of the tree that applying it must give


class Progress(Message):
    """The text and the usage of a turn so far."""

    text: str = ""
    usage: Usage | None = None
    can_be_steered: bool = False
    steerings_read: int = 0  # how many of those sent the agent has taken


class Result(Message):
    """The outcome of a job: a value and perhaps a patch, or a problem."""

    value: dict[str, Any] = {}
    patch: Patch | None = None  # applies to the commit of the job's base
    problem: str = ""  # why there is no value
    is_misconfigured: bool = False  # the problem is a `ConfigError`
    code: Code | None = None  # the code of the problem's error


class Answered(Message):
    """The `Result.value` of an `Answer`. After a failure, the result's patch holds the unfinished edits."""

    text: str
    outcome: dict[str, Any]
    usage: Usage
    failure: Failure | None
    was_interrupted: bool = False  # the agent would not be steered
    steerings_read: int = 0  # as in `Progress`
    is_cut_short: bool
    left_out: dict[str, str] = {}  # the text of each file of `Outcome.left_out`, without the node's secrets
