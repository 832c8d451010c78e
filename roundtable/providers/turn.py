"""The request to a model. It is self-contained, so that it can be sent to another process or machine."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from roundtable.checks.command_env import CommandEnv
from roundtable.config.cluster import Cluster
from roundtable.config.provider import Provider
from roundtable.config.schema import Agent, Mode, Price, Tooling
from roundtable.sandbox.config import SandboxConfig
from roundtable.workspace.workspace import Workspace

DEFAULT_CONTEXT_CHARS = 60_000
DEFAULT_TEMPERATURE = 0.2
MAX_GROWN_TOKENS = 64_000  # the most output that the large vendors' reasoning models all allow
# Models that reason, whose makers refuse a low temperature or advise against one.
_KEEPS_OWN_TEMPERATURE = re.compile(
    r"gemini-(?![12]\.)|claude|gpt-([5-9]|oss)|\bo\d\b|deepseek-r|qwq|qwen-?[3-9]|magistral|kimi|thinking",
    re.IGNORECASE,
)


class Place(BaseModel):
    """Where a seat with tools works: the run's workspace at a commit, or the user's own checkout."""

    workspace: Workspace
    commit: str
    live_checkout: Path | None = None  # if set, the seat reads this checkout in place of the workspace
    work: str = ""  # names what the seat edits for, so that edits that were cut off can be found again
    keeps_edits: bool = True  # start from the edits that an earlier turn at `work` left
    tooling: Tooling | None = None  # how the project is tested, for a seat that edits it
    test_env: dict[str, str] = Field(default={}, repr=False)  # as in `TestSetup.env`


class McpServer(BaseModel):
    """An MCP server whose tools a CLI seat is given, over Streamable HTTP with a bearer token."""

    name: str
    url: str = ""
    socket: Path | None = None  # in place of `url`: the sandbox provides a URL that forwards to this socket
    token: str


class NamedAgent(BaseModel):
    """An agent that is defined in a CLI's own configuration, with its own prompt, model and tools."""

    name: str
    project: Path  # the folder whose agent definitions are used as well as the user's own


class Turn(BaseModel):
    """One request to a model. With no prompt, it is the template from which a seat's requests are copied."""

    model_config = ConfigDict(hide_input_in_errors=True)

    provider_name: str
    provider: Provider
    agent: Agent
    model: str
    mode: Mode
    env: dict[str, str]  # only the variables that this provider needs
    price: Price | None = None  # the user's price for `model`
    other_prices: dict[str, Price] = {}  # the user's prices for other models, which a CLI may choose
    presumed_model: str = ""  # the model whose price applies, if `model` is empty or an alias
    weights: str | None = None  # a local model's GGUF file
    prompt: list[str] = []
    cache_points: list[int] = []  # after how many parts of `prompt` other calls' prompts may begin to differ
    reply_schema: dict[str, Any] | None = None
    place: Place | None = None
    shell_env: CommandEnv | None = None  # for the agent's commands; set where the call runs
    mcp: McpServer | None = None
    named_agent: NamedAgent | None = None
    sandbox: SandboxConfig = SandboxConfig()
    cluster: Cluster | None = None  # None if the call runs on this machine
    home: Path | None = None  # a sandboxed seat's home folder, kept between calls; None for a temporary one
    login: Path | None = None  # the folder of the login that sandboxed seats share
    session_file: Path | None = None  # where a CLI's session is saved, so that later turns can resume it
    preview_chars: int = 500  # how much of each tool's output is kept

    @property
    def text(self) -> str:
        """The whole prompt."""
        return "".join(self.prompt)

    @property
    def effort(self) -> str | None:
        """The reasoning effort to ask for, or None to leave it to the model."""
        return None if self.agent.effort == "none" else self.agent.effort

    @property
    def temperature(self) -> float | None:
        """The temperature to ask an API for, or None to leave it to the model."""
        if self.agent.temperature is not None:
            return self.agent.temperature
        return None if self.effort or _KEEPS_OWN_TEMPERATURE.search(self.model) else DEFAULT_TEMPERATURE

    def with_more_room(self) -> Self:
        """Return the turn with four times its `max_tokens`, or as much as a model is likely to allow."""
        limit = self.agent.max_tokens
        grown = max(limit, min(4 * limit, MAX_GROWN_TOKENS, self.provider.window_tokens))
        return self.model_copy(update={"agent": self.agent.model_copy(update={"max_tokens": grown})})

    def without_tools(self) -> Self:
        """Return the turn for a model that may read nothing but its prompt."""
        return self.model_copy(update={"mode": "answer", "mcp": None, "named_agent": None})

    @property
    def max_turns(self) -> int:
        """How many steps a CLI may take within this one call."""
        return self.provider.max_turns if self.mode == "answer" else self.agent.max_turns

    @property
    def context_chars(self) -> int:
        """How many characters of the repository a prompt may show."""
        if self.agent.context_chars is not None:
            return self.agent.context_chars
        # At about four characters a token, this is a quarter of an embedded model's window.
        return self.provider.window_tokens if self.provider.is_embedded else DEFAULT_CONTEXT_CHARS
