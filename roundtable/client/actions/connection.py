"""The connection through which actions reach a root's actors."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from roundtable.config.root import Root
from roundtable.core.secrets import Redactor
from roundtable.store import rpc
from roundtable.views.store import Store

R = TypeVar("R")


@dataclass(frozen=True)
class Connection:
    """Access to a root with the operator's rights."""

    root: Root
    env: Mapping[str, str]
    call: rpc.Call
    redact: Redactor

    @property
    def store(self) -> Store:
        return Store.of(self.root)

    def write(self, command: rpc.ReturnsReply[R]) -> R:
        return rpc.write(self.call, self.redact, command)

    def use_tool(self, name: str, **arguments: object) -> dict[str, Any]:
        """Call an MCP tool in this process, so that an action obeys the same rules as an agent's call."""
        from roundtable.client.operator import use_tool

        return use_tool(self.root, self.env, name, arguments)


@contextlib.contextmanager
def connect(root: Root, env: Mapping[str, str], *, redact: Redactor | None = None) -> Iterator[Connection]:
    """Connect to a root's actors. If they run nowhere else, the first call starts them in this process.

    Show an action's result inside the block: leaving it waits for any run that another command has begun
    under those actors. The secrets in `env` are always kept out of the store, and `redact` can add more.
    """
    from roundtable.client.operator import connected  # it loads ZeroMQ, which `claims hook` does not need

    with connected(root, env) as call:
        yield Connection(root, env, call, redact or Redactor({}))
