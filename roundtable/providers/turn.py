"""One request to a model, complete in itself, so that it can be sent to wherever it will run."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from roundtable.config.cluster import Cluster
from roundtable.config.provider import Provider
from roundtable.config.schema import Agent, Mode, Price
from roundtable.sandbox.config import SandboxConfig
from roundtable.workspace.workspace import Workspace

DEFAULT_CONTEXT_CHARS = 60_000


class Place(BaseModel):
    """Where a seat with tools works: our workspace at a commit, or, only to read, the user's checkout."""

    workspace: Workspace
    commit: str
    live_checkout: Path | None = None
    keeps_edits: bool = False  # of an earlier attempt at this commit


class McpServer(BaseModel):
    """Tools for a CLI seat, over Streamable HTTP with a bearer token."""

    name: str
    url: str = ""
    socket: Path | None = None  # in place of a url: the sandbox makes one that leads here
    token: str


class NamedAgent(BaseModel):
    """One of a CLI's own agents, which brings its prompt, model and tools."""

    name: str
    project: Path  # the user's folder, whose agents count beside the user's own


class Turn(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    provider_name: str
    provider: Provider
    agent: Agent
    model: str
    mode: Mode
    env: dict[str, str]  # only the variables that this provider needs
    price: Price | None = None
    weights: str | None = None  # a local model's GGUF file
    prompt: list[str] = []
    reply_schema: dict[str, Any] | None = None
    place: Place | None = None
    mcp: McpServer | None = None
    named_agent: NamedAgent | None = None
    sandbox: SandboxConfig = SandboxConfig()
    cluster: Cluster | None = None  # None: it is taken on this machine
    home: Path | None = None  # a sandboxed seat's own, which outlasts the turn. None: one is thrown away
    login: Path | None = None  # the folder of the login that sandboxed seats share
    session_file: Path | None = None  # where a CLI's session is noted, for later turns to go on with
    preview_chars: int = 500  # of each tool's output

    @property
    def text(self) -> str:
        return "".join(self.prompt)

    @property
    def effort(self) -> str | None:
        return None if self.agent.effort == "none" else self.agent.effort

    @property
    def max_turns(self) -> int:
        return self.provider.max_turns if self.mode == "answer" else self.agent.max_turns

    @property
    def context_chars(self) -> int:
        """How much of the repository a prompt may show."""
        if self.agent.context_chars is not None:
            return self.agent.context_chars
        # At some four characters a token, a quarter of a local model's window.
        return self.provider.window_tokens if self.provider.is_embedded else DEFAULT_CONTEXT_CHARS
