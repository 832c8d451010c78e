"""The limits of a table's tools, at and just past each, and ten times their usual load."""

import itertools

import pytest

from roundtable.tools import TOOLS
from tests.support.landing import configure, diff, land, propose
from tests.support.table import Refusal

pytestmark = [pytest.mark.long, pytest.mark.real_processes]
MIB = 2**20


def edges(schema):
    """Pairs of a value at a bound and one just past it."""
    if "maxLength" in schema:
        yield "é" * schema["maxLength"], "é" * (schema["maxLength"] + 1)
    if "maximum" in schema:
        yield schema["maximum"], schema["maximum"] + 1
    if "minimum" in schema:
        yield schema["minimum"], schema["minimum"] - 1
    if "items" in schema:
        yield from (([at], [past]) for at, past in edges(schema["items"]))


def test_every_bound_of_every_schema(served, own):
    configure(served)
    me, paths = {"agent_id": own("dev")}, (own(f"-{n}.txt") for n in itertools.count())
    task_id = served.call("task.create", title="t", body_md="")["task"]["id"]
    note = {"scope": "s", "kind": "note", "title": "t", "body_md": "b"}
    usual = note | {
        "task_id": task_id,
        "memory_id": served.call("memory.record", **note)["memory"]["id"],
        "patch": diff(own(".md"), None, "a\n"),
        "path": "calc.py",
        "vote": "approve",
        "request_event_id": 1,
    }
    for tool in TOOLS.values():
        properties = tool.schema["properties"]
        for name, at, past in ((key, *edge) for key in properties for edge in edges(properties[key])):
            given = {key: usual.get(key, "x") for key in tool.schema.get("required", ())}
            given |= me if "agent_id" in properties else {}
            given |= {"resource_id": f"lock:{name}"} if tool.name == "resource.claim" else {}
            if "proposal_id" in given:
                path = next(paths)
                given["proposal_id"] = propose(
                    served, diff(path, None, "a\n"), f"file:{path}", agent=own("dev")
                )
                given |= {"agent_id": own("critic")} if "vote" in given or "security" in tool.name else {}
            if "claim_id" in given:
                given["claim_id"] = served.call("resource.claim", resource_id="lock:x", **me)["claim"]["id"]
            with pytest.raises(Refusal, match=rf"{tool.name}: {name}\b"):
                served.call(tool.name, **given | {name: past})
            try:
                served.call(tool.name, **given | {name: at})
            except Refusal as refusal:
                said = str(refusal)  # it may still name something that is not there
                assert not said.startswith(f"{tool.name}:"), said
                assert "Error" not in said


def test_lists_and_resource_ids(served, own):
    def claim(*resources):
        return served.call("resource.claim", agent_id=own("dev"), resources=resources)["claims"]

    folder = own("d")
    deep = (f"{folder}/" + f"{'x' * 200}/" * 6)[:1023] + "y"
    for at, past, says in (
        ([f"lock:{folder}{n}" for n in range(200)], [f"lock:{n}" for n in range(201)], "at most 200"),
        ([f"file:{deep}"], [f"file:{deep}y"], "up to 1024"),
        ([f"file:{folder:x<255}"], [f"file:{folder:x<256}"], "at most 255"),
        ([f"glob:{folder:?<256}"], [f"glob:{folder:?<257}"], "at most 256"),
        ([f"glob:{folder}{'{a,b}' * 5}"], [f"glob:{{{','.join('a' * 33)}}}"], "more than 32"),
    ):
        assert len(claim(*at)) == len(at)
        with pytest.raises(Refusal, match=says):
            claim(*past)


def test_many_tasks_and_claims(served, own):
    tasks = [served.call("task.create", title=own("t"), body_md="b" * 5000)["task"]["id"] for _ in range(201)]
    served.call("task.create", title="Last", body_md="", depends_on=tasks[:200])
    with pytest.raises(Refusal, match="at most 200"):
        served.call("task.create", title="Last", body_md="", depends_on=tasks)
    for batch in range(6):
        files = [f"file:{own('src')}/{batch}/{n}.py" for n in range(200)]
        served.call("resource.claim", agent_id=own("ann"), resources=files)
    with pytest.raises(Refusal, match=own("ann")) as refusal:
        served.call("resource.claim", agent_id=own("bob"), resource_id=f"directory:{own('src')}")
    assert len(str(refusal.value)) < 5000
    assert len(served.call("resource.claim_status", limit=1000)["claims"]) == 1000
    assert len(served.call("table.watch", limit=201)["events"]) == 200
    for command in ("claims list", "watch"):
        served.cli(*command.split())


def test_a_patch_of_two_mib(served, own):
    configure(served)
    name, lines = own(".txt"), f"{'x' * 62}\n" * (2 * MIB // 64 - 2)
    spare = 2 * MIB - len(diff(name, None, f"{lines}\n"))
    text = f"{lines}{'y' * spare}\n"
    with pytest.raises(Refusal, match="over the limit of 2 MiB"):
        propose(served, diff(name, None, f"y{text}"))
    land(served, propose(served, diff(name, None, text), f"file:{name}"))
    assert (served.repo / name).read_text() == text


def test_a_patch_of_2000_files(served, own):
    configure(served, "tests_required: false")
    patches = [diff(f"{own('d')}/{n}.py", None, f"def f():\n    return {n}\n") for n in range(2001)]
    with pytest.raises(Refusal, match="more than 2000 files"):
        propose(served, "".join(patches))
    land(served, propose(served, "".join(patches[:2000]), f"directory:{own('d')}"))
    assert len(list((served.repo / own("d")).iterdir())) == 2000


def test_no_patch_reads_or_makes_a_file_past_32_mib(table):
    text = "first\n".ljust(32 * MIB - 1, "x").replace("x" * 128, f"{'x' * 127}\n") + "\n"
    table.write({"at.txt": text, "past.txt": f"{text}\n"})
    table.serve()

    def patch(name, word):
        return f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-first\n+{word}\n"

    for name, word in (("past.txt", "FIRST"), ("at.txt", "longer")):
        with pytest.raises(Refusal, match="32 MiB"):
            propose(table, patch(name, word))


def test_what_the_repo_tools_read(served, own):
    def names(text):
        served.write({own(".py"): text})
        return [each["name"] for each in served.call("repo.symbols", path=own(".py"))["symbols"]]

    assert names(f"def {'a' * 500}(): 1\ndef {'b' * 501}(): 1\n") == ["a" * 500]
    assert names("def f(): 1\n#".ljust(4 * MIB, "x")) == ["f"]
    with pytest.raises(Refusal, match="limit of 4 MiB"):
        names("def f(): 1\n#".ljust(4 * MIB + 1, "x"))
    for indentations, found in ((300, ["f"]), (301, [])):
        assert names("def f(): 1\n" + "".join(f"{' ' * (n + 1)}#\n" for n in range(indentations))) == found


def test_a_line_of_four_mib(served):
    request = b'{"tool": "task.list"}'
    with served.line_socket() as ask:
        assert ask(request.ljust(4 * MIB))["ok"]
        assert "over the limit of 4 MiB" in ask(request.ljust(4 * MIB + 1))["error"]
