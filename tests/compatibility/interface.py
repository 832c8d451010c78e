"""A description of Roundtable's public interface, and the comparison of two such descriptions.

A description maps the name of each command, flag, tool, argument, setting and route to what a user can rely
on: its type, default, choices and bounds, in the words of JSON Schema. A part is named `WHOLE > PART`.

Run this module to record the description of each release in `interfaces/`.
"""

import contextlib
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.compatibility.releases import RELEASES, extract, running_code_from
from tests.support.model import FakeModel
from tests.support.table import ACCEPT, Table
from tests.support.waiting import until

HERE = Path(__file__).parent
ROLES = ("chair", "architect", "implementer", "reviewer", "tester", "security", "memory_oracle", "debater")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
PROMPT_SETTING = "roundtable.json > defaultObserverPrompt"  # its default is a prompt, which may be reworded


def recorded(commit):
    """Return the recorded description of a release."""
    return json.loads((HERE / f"interfaces/{commit}.json").read_text())


def describe(table):
    """Return the description of the code that the table's commands run."""
    table.serve("run", "--run", "open", "--goal", "Serve the tools")
    script = [sys.executable, "-P", HERE / "print_declarations.py"]
    declared = json.loads(subprocess.check_output(script, env=table.env, cwd=table.cwd))
    parts = [*_command("roundtable", declared["commands"]), *_tools(table), *_routes(table)]
    for file, schema in declared["settings"].items():
        parts += _schema(file, schema, schema.get("$defs", {}))
    table.cli("cancel", "--run", "open")
    table.server.finish()
    description = {name: {k: v for k, v in facts.items() if v is not None} for name, facts in parts}
    description.get(PROMPT_SETTING, {}).pop("default", None)
    return description


def breaking_changes(old, new):
    """Return a line for each thing that `new` has removed, changed or tightened. Additions are allowed."""
    lines = [f"{name} is gone" for name in old if name not in new]
    for name, facts in new.items():
        if name in old:
            lines += [
                f"{name}: {key} was {old[name].get(key)!r} and is now {facts.get(key)!r}"
                for key in sorted({*old[name], *facts})
                if not _still_holds(key, old[name].get(key), facts.get(key))
            ]
        elif facts.get("required") and name.rpartition(" > ")[0] in old:
            lines.append(f"{name} is new and required")
    return lines


def _still_holds(key, old, new):
    if key in ("type", "enum"):
        return new is None or (old is not None and set(old) <= set(new))
    if key in LOWER_BOUNDS:
        return new is None or (old is not None and new <= old)
    if key in UPPER_BOUNDS:
        return new is None or (old is not None and new >= old)
    if key in ("required", "pattern"):
        return new in (None, old)
    if key == "roles":
        return set(old) <= set(new)
    return new == old


def _command(name, command):
    yield name, {}
    arguments = [each for each in command["params"] if each["param_type_name"] == "argument"]
    for parameter in command["params"]:
        # Users know an argument by its position, and an option by each of its spellings.
        spellings = [*parameter["opts"], *parameter["secondary_opts"]]
        for spelling in (
            [f"argument {arguments.index(parameter) + 1}"] if parameter in arguments else spellings
        ):
            if spelling not in ("-h", "--help") or name == "roundtable":
                yield f"{name} > {spelling}", _parameter(parameter)
    for word, subcommand in command.get("commands", {}).items():
        yield from _command(f"{name} {word}", subcommand)


def _parameter(parameter):
    kind = parameter["type"]
    return {
        "type": ["flag" if parameter.get("is_flag") else kind["name"].removesuffix(" range")],
        "required": parameter["required"] or None,
        "default": None if parameter["default"] is False else parameter["default"],
        "nargs": None if parameter["nargs"] == 1 else parameter["nargs"],
        "enum": kind.get("choices"),
        "minimum": kind.get("min"),
        "maximum": kind.get("max"),
    }


def _tools(table):
    until(lambda: "open: started" in table.server.output, "the run to start")
    # A role's name serves as its token. The product gives tokens only to the seats of a running team.
    for role in ROLES:
        row = (hashlib.sha256(role.encode()).hexdigest(), "open", role, role)
        table.change(f"INSERT INTO tokens (digest, run_id, agent_id, role) VALUES {row}")
    offered = {
        role: {tool["name"] for tool in table.rpc("tools/list", token=role)["tools"]} for role in ROLES
    }
    for tool in table.rpc("tools/list")["tools"]:
        name, roles = f"tool {tool['name']}", [role for role in ROLES if tool["name"] in offered[role]]
        yield name, {"roles": roles, "read_only": tool["annotations"]["readOnlyHint"]}
        yield from _schema_parts(name, tool["inputSchema"], {})


def _routes(table):
    ping = {"json": {"jsonrpc": "2.0", "id": 1, "method": "ping"}, "headers": ACCEPT}
    with httpx.Client(base_url=table.url.removesuffix("/mcp"), trust_env=False, timeout=60) as client:
        until(lambda: client.get("/healthz").status_code != 503, "the gateway to be ready")
        health = client.get("/healthz")
        yield "GET /healthz", {"status": health.status_code, "reply": health.json().get("status")}
        for path in ("/mcp", "/mcp/", "/session"):
            yield f"POST {path}", {"status": client.post(path, **ping).status_code}


def _schema(name, schema, definitions, required=False):
    forms = [_resolved(form, definitions) for form in schema.get("anyOf", [schema])]
    forms = [form for form in forms if form.get("type") != "null"]
    only = forms[0] if len(forms) == 1 else {}
    default = schema.get("default")
    facts = {
        "type": [form["type"] for form in forms] if all("type" in form for form in forms) else None,
        "required": required or None,
        "default": None if isinstance(default, dict) else default,  # a section's keys have their own
        "enum": [only["const"]] if "const" in only else only.get("enum"),
    }
    yield name, facts | {key: only.get(key) for key in (*LOWER_BOUNDS, *UPPER_BOUNDS, "pattern")}
    for form in forms:
        yield from _schema_parts(name, form, definitions)


def _schema_parts(name, schema, definitions):
    for key, part in schema.get("properties", {}).items():
        yield from _schema(f"{name} > {key}", part, definitions, key in schema.get("required", ()))
    for keyword, label in (("items", "item"), ("propertyNames", "name"), ("additionalProperties", "value")):
        if isinstance(schema.get(keyword), dict):
            yield from _schema(f"{name} > each {label}", schema[keyword], definitions)


def _resolved(schema, definitions):
    return definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def record(commit):
    """Write the description of a release, one name a line."""
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(FakeModel()) as model:
        source, table = extract(commit, Path(folder)), Table(Path(folder, "table"), model)
        with contextlib.closing(table), running_code_from(source, table):
            lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in describe(table).items()]
    (HERE / f"interfaces/{commit}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for commit in RELEASES.values():
        record(commit)
