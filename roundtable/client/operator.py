"""Calling a root's actors and tools from a command, with the operator's rights and without the gateway."""

import contextlib
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roundtable.client.prefork import ACTORS_MARK
from roundtable.client.supervisor import SupervisorClient, tree
from roundtable.config.root import Root
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.store.rpc import CLAIMS, INTEGRATOR, SESSIONS, SUPERVISOR, Call, redacting
from roundtable_supervisor import processes

if TYPE_CHECKING:
    import subprocess

    from roundtable.client.launch import Launch
    from roundtable.workflows.base.spec import RunSpec


@contextlib.contextmanager
def connected(root: Root, env: Mapping[str, str]) -> Iterator[Call]:
    """Yield a `Call` to the root's actors, which this process supervises if no other does.

    Secrets are removed from every request.
    """
    with _client_of(root, env) as client:

        def call(name: str, kind: str, body: Any, **options: Any) -> Any:
            root.create()
            return client.call(name, kind, body, **options)

        yield redacting(call, client.redact)


def use_tool(
    root: Root,
    env: Mapping[str, str],
    name: str,
    arguments: Mapping[str, Any],
    *,
    follow: Callable[["Launch"], object] | None = None,
) -> dict[str, Any]:
    """Call one MCP tool, and return its result.

    If the tool starts a debate and no daemon is there to run it, `follow` is called to see it to its end.
    With no `follow`, the debate gets a command of its own in the background, as any other run does.
    """
    from roundtable.client.hand_over import HandOvers
    from roundtable.client.launch import Launch
    from roundtable.config.load import secrets_at  # these load pydantic, which is slow to import
    from roundtable.tools import tool_for
    from roundtable.tools.context import Caller, Context
    from roundtable.workflows.debate import nesting

    with _client_of(root, env) as client:

        def call(*request: Any, **options: Any) -> Any:
            root.create()  # only now, so that reading and refusals leave nothing behind
            return client.call(*request, **options)

        def launch(spec: "RunSpec", epoch: str = "") -> None:
            if root.folder.daemon():
                children = tree.for_run(spec, env, epoch or uuid.uuid4().hex, is_followed=False)
                client.call(SUPERVISOR, "start_children", [vars(child) for child in children])
                return
            client.hand_over()
            if spec.kind in ("pipeline", "review"):
                start_detached(root, env, "continue", "--run", spec.run_id)
            elif follow:
                follow(Launch(spec))
            else:
                start_detached(root, env, "debate", "--resume", spec.run_id)

        caller = Caller(
            is_debating=lambda: nesting.is_inside_a_debate(env),
            is_inside_a_run=lambda: processes.is_marked(os.getpid(), ACTORS_MARK),
            is_the_user=True,
        )
        redact, hand_overs = Redactor(secrets_at(root, env)), HandOvers(root, env, call, launch)
        context = Context(root, env, redact, call, launch, hand_overs, caller)
        result = tool_for(name, caller).use(context, arguments)
        context.delivered()
        return result


def start_detached(
    root: Root, env: Mapping[str, str], *arguments: str, log: Path | None = None, stdin: int | None = None
) -> "subprocess.Popen[bytes]":
    """Start a `roundtable` command that outlives this process and its terminal. Its stderr goes to `log`."""
    import subprocess

    with (log or root.folder.path / "start.log").open("ab") as file:
        command = [sys.executable, "-Pm", "roundtable", *arguments, "--root", str(root.path)]
        process = subprocess.Popen(
            command,
            env=env,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=file,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _client_of(root: Root, env: Mapping[str, str]) -> SupervisorClient:
    redact = Redactor(find_secrets(env.items(), ()))
    needs = {CLAIMS: tree.table(root), SESSIONS: tree.table(root), INTEGRATOR: [tree.integrator(root, env)]}
    return SupervisorClient(root.folder, env, redact, tree.TABLE_MODULES, actors_for=needs)
