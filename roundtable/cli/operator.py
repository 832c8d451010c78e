"""Using a tool from the command line, with the operator's rights and no gateway."""

import uuid
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from roundtable.calling import SUPERVISOR
from roundtable.cli.host import Host, tree
from roundtable.debate import nesting
from roundtable.keys import Redactor, find_secrets
from roundtable.root import Root
from roundtable.tools import tool_for
from roundtable.tools.declaring import Caller, Context

if TYPE_CHECKING:
    from roundtable.debate.spec import DebateSpec


def use_tool(root: Root, env: Mapping[str, str], name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    with Host(root.folder, env, Redactor(find_secrets(env.items(), ()))) as host:

        def call(*request: Any, **options: Any) -> Any:
            root.create()  # only now, so that reading and refusals leave nothing behind
            return host.call(*request, **options)

        def launch(spec: "DebateSpec") -> None:
            if root.folder.resident():
                children = tree.for_debate(spec, uuid.uuid4().hex, tethered=False)
                host.call(SUPERVISOR, "start_children", [asdict(child) for child in children])
            else:  # nobody else would see it through
                from roundtable.cli.debate import attend

                host.hand_over()
                attend(spec, None, env, quiet=True, then=int)

        caller = Caller(is_debating=lambda: nesting.is_inside_a_debate(env))
        context = Context(root, env, call, launch, caller)
        result = tool_for(name, caller).use(context, arguments)
        context.delivered()
        return result
