"""Acting on a root from the command line, with the operator's rights and no gateway."""

import contextlib
import sys
import threading
import uuid
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from roundtable.client.supervisor import SupervisorClient, tree
from roundtable.config.root import Root
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.store.rpc import CLAIMS, INTEGRATOR, SESSIONS, SUPERVISOR, Call

if TYPE_CHECKING:
    from roundtable.workflows.debate.spec import DebateSpec


@contextlib.contextmanager
def connected(root: Root, env: Mapping[str, str]) -> Iterator[Call]:
    """To the root's actors, which are hosted here if they run nowhere else. No key passes through it."""
    with _host_of(root, env) as host:

        def call(name: str, kind: str, body: Any, **options: Any) -> Any:
            root.create()
            return host.call(name, kind, host.redact.everywhere(body), **options)

        yield call


def use_tool(
    root: Root, env: Mapping[str, str], name: str, arguments: Mapping[str, Any], *, detach: bool = False
) -> dict[str, Any]:
    """With `detach`, a debate that has no supervisor to stay with it gets a command of its own."""
    from roundtable.config.load import secrets_at  # these bring pydantic, which a thin command does without
    from roundtable.tools import tool_for
    from roundtable.tools.declaration import Caller, Context
    from roundtable.workflows.debate import nesting

    with _host_of(root, env) as host:

        def call(*request: Any, **options: Any) -> Any:
            root.create()  # only now, so that reading and refusals leave nothing behind
            return host.call(*request, **options)

        def launch(spec: "DebateSpec") -> None:
            if root.folder.resident():
                children = tree.for_debate(spec, uuid.uuid4().hex, tethered=False)
                host.call(SUPERVISOR, "start_children", [vars(child) for child in children])
            elif detach:
                host.hand_over()
                _leave_to_itself(root, env, "debate", "--resume", spec.run_id)
            else:  # nobody else would see it through
                from roundtable.cli.debate_run import attend

                host.hand_over()
                attend(spec, None, env, quiet=True, then=int)

        caller = Caller(is_debating=lambda: nesting.is_inside_a_debate(env))
        context = Context(root, env, Redactor(secrets_at(root, env)), call, launch, caller)
        result = tool_for(name, caller).use(context, arguments)
        context.delivered()
        return result


def _leave_to_itself(root: Root, env: Mapping[str, str], *arguments: str) -> None:
    import subprocess

    with (root.folder.path / "start.log").open("ab") as log:
        command = [sys.executable, "-Pm", "roundtable", *arguments, "--root", str(root.path)]
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()


def _host_of(root: Root, env: Mapping[str, str]) -> SupervisorClient:
    redact = Redactor(find_secrets(env.items(), ()))
    needs = {CLAIMS: tree.table(root), SESSIONS: tree.table(root), INTEGRATOR: [tree.integrator(root, env)]}
    return SupervisorClient(root.folder, env, redact, tree.FOR_THE_TABLE, on_call=needs)
