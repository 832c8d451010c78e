"""Each target is given a folder, and returns its seeds and a check that raises on a fault.

A parser must return, or raise our own error with a message. What it returns must be fit to store and send.
"""

import contextlib
import fnmatch
import io
import json
import math
import os
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from pydantic import ValidationError

from roundtable.agents.replies import Implementation
from roundtable.agents.structured import parse_reply
from roundtable.checks.runners.base import Context, UnreadableReport
from roundtable.checks.runners.junit import read_junit
from roundtable.checks.runners.sources import Sources
from roundtable.checks.suite import SuiteRun
from roundtable.client.pull_requests.check_logs import useful_part
from roundtable.config import load
from roundtable.config.backends import CLIS, known_clis
from roundtable.config.document import Document
from roundtable.config.placement import Sandbox
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.schema import Agent
from roundtable.core import globs
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import assignments
from roundtable.forges.origin import parse_remote
from roundtable.forges.posts import Post, Sanitizer, key_in
from roundtable.journal.budget import Allowance
from roundtable.patches.apply import Edit, File, applied
from roundtable.patches.diffs import parse
from roundtable.patches.merge import merged
from roundtable.patches.secrets import added_secrets
from roundtable.providers import cli_for, failures
from roundtable.providers.cli.launch_env import LaunchEnv
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn
from roundtable.sandbox.discovery import find_engine
from roundtable.sandbox.hosts import AllowList, Forbidden, Target
from roundtable.sandbox.multiplexer import CREDIT, DATA, END, EXIT, HEADER, OPEN, READY, STOP
from roundtable.sandbox.proxy import read_request
from roundtable.sandbox.relay_client import RelayClient
from roundtable.symbols import syntax
from roundtable.table.resolve import resolve
from roundtable.web.markdown import markdown
from roundtable.web.server import read_fields
from roundtable.workflows.debate.voting import read_ballot
from roundtable.workflows.pipeline import plan_text as pipeline_plan
from roundtable.workflows.pipeline import replies as pipeline
from roundtable.workflows.team import plan_text as team_plan
from roundtable.workflows.team import replies as team
from roundtable_supervisor import wire
from tests.fuzz import project_targets
from tests.fuzz.inputs import ENV, may_refuse, text_of

REPOSITORY = Path(__file__).parents[2]
RECORDINGS = REPOSITORY / "tests/providers/recordings"
NATIVE_CLIS = [name for name in known_clis() if name in CLIS]
SOURCE = "import os\n\n\nclass A:\n    def f(self):\n        return 1  # one\n\n\ndef g():\n    return 2\n"


def blocks(language):
    """The docs' examples."""
    pages = (page.read_text() for page in sorted(REPOSITORY.glob("docs/*.md")))
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)]


def envelopes(_):
    def check(data):
        for decode in (wire.decode_call, wire.decode_reply):
            with may_refuse():
                frame = wire.encode(decode(data))
                assert wire.encode(decode(frame)) == frame

    call = wire.Call("1", 2.5, "claim", {"resources": ["file:a.py"], "ttl": 1.5, "raw": b"\0", "none": None})
    return map(wire.encode, (call, wire.Reply("1", None, [1, True]), wire.Reply("2", "busy", "wait"))), check


def requests(_):
    from roundtable.gateway import jsonl  # slow to import
    from roundtable.tools import tool_for
    from roundtable.tools.context import Caller

    def check(data):
        with may_refuse():
            name, arguments, _ = jsonl._parse(data)
            tool_for(name, Caller()).checked(arguments).model_dump_json()

    claim = {"agent_id": "a", "task_id": "T-1", "resources": ["file:a.py"], "ttl_seconds": 1.5}
    calls = {
        "resource.claim": claim,
        "task.create": {"title": "A task", "body_md": "Do it.", "depends_on": ["T-1"], "priority": 1},
        "memory.query": {"query": "tabs", "limit": 5},
        "repo.read_file": {"path": "a.py", "start_line": 1, "end_line": 2},
        "roundtable": {"prompt": "Tabs?", "agents": ["ann", "bob"], "rounds": 2},
    }
    return [json.dumps({"tool": name, "args": calls[name], "token": None}) for name in calls], check


def project(folder):
    (folder / "loop").symlink_to("loop")

    def check(data):
        (file := folder / "project.yaml").write_bytes(data)
        with may_refuse():
            load.load_project(Document(file, ENV, allow_unset=True), ENV).model_dump_json()

    return [file.read_bytes() for file in sorted(REPOSITORY.glob("docs/examples/**/*.yaml"))], check


def config(folder):
    root = Root(folder, folder / "db")
    root.own_folder.mkdir()
    (folder / "loop").symlink_to("loop")

    def check(data):
        assignments(text_of(data))  # as a copied .env file
        for file in (root.config_file, root.own_folder / "policy.yaml"):
            file.write_bytes(data)
        with may_refuse():
            Root.at(folder, ENV)
        with may_refuse():
            found, _ = load.load_root_config(root, ENV)
            json.dumps([found.model_dump_json(), found.ids, load.secrets_of(found, ENV)])
            AllowList.of(found.sandbox.allow_hosts, None)
        with may_refuse():
            load.load_policy(root, ENV).high_risk_among(["src/a.py"])

    policy = "approvals_required: 2\nhigh_risk_paths: ['src/**/*.{py,js}', '[!a-c]*', db/]\n"
    more = (
        "sandbox: {allow_hosts: ['[::1]:80', '*.a.test'], memory: 2g}\nadapters: {a: {command: x -y}}\n"
        "providers: {p: &p {type: api, sdk: ollama, base_url: 'http://u:p@a.test:1/v1'}, q: {<<: *p}}\n"
        "storage: {sqlite_path: a.db}\npricing: ~/prices.yaml\nenv: {A: '${B:-c}'}\n"
    )
    return [*blocks("yaml"), policy, more], check


def resources(folder):
    (folder / "src").mkdir()
    (folder / "src/a.py").write_text(SOURCE)
    (folder / "link").symlink_to("src")
    (folder / "loop").symlink_to("loop")

    def check(data):
        with may_refuse():
            one, other = (resolve(folder, each) for each in text_of(data).partition("\n")[::2])
            assert one.overlaps(other) == other.overlaps(one)
            if one.type == "glob" and other.type == "file" and not re.search(r"[/{^\[]|\*\*", one.path):
                matches = "/" not in other.path and fnmatch.fnmatchcase(other.path, one.path)
                assert one.overlaps(other) == matches
            if other.type == "file":
                assert globs.intersect(
                    globs.parse(globs.escape(other.path))[0], globs.literal_pattern(other.path)
                )

    ids = (
        "file:b.py",
        "dir:link/",
        "glob:*.p?",
        "glob:src/**/[!b-d]*.{py,js}",
        "symbol:src/a.py#A.f",
        "db:é",
    )
    return [f"{one}\n{other}" for one in ids for other in ids], check


def _git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, env=ENV, capture_output=True).stdout


def patches(folder):
    syntax.CPU_SECONDS = 0.05  # tree-sitter's own allowance for a file is above the fuzzer's cap
    before = {"a.py": SOURCE.encode(), "b c.txt": b"x\r\ny\r\n" * 9, "é": b"no end", "bin": b"\0\1" * 9}
    moved_on = File("100644", SOURCE.replace("return 2", "return 3").encode())

    def check(data):
        with may_refuse():
            found = parse(text_of(data))
            names = {name for each in found for name in (each.old, each.new) if name}
            files = {name: File("100644", before[name]) if name in before else None for name in names}
            edits = applied(found, files, lambda _: (), ENV)
            added_secrets(edits)
            if "a.py" in edits:
                merged("a.py", edits["a.py"], moved_on, ENV)

    _git(folder, "init", "-q")
    for name, data in before.items():
        (folder / name).write_bytes(data)
    _git(folder, "add", "-A")
    tree, seeds = _git(folder, "write-tree").strip(), []
    for change in (
        "sed -i s/1/0/ a.py",
        "echo z >> 'b c.txt'; echo z >> é",
        "mv a.py d.py; chmod +x d.py",
        "rm é; ln -s a.py link; echo 'token = \"sk-a1\" -----BEGIN PRIVATE KEY-----' > new",
        "echo z >> bin",
    ):
        subprocess.run(change, shell=True, cwd=folder, env=ENV, check=True)
        _git(folder, "add", "-A")
        seeds.append(_git(folder, "diff", "--cached", "--binary", "-M", tree))
        _git(folder, "read-tree", "--reset", "-u", tree)
    by_a_model = "Here:\n```diff\n--- a/a.py\n+++ b/a.py\n@@\n def g():\n-    return 2\n+    return 4\n```\n"
    return [*seeds, by_a_model], check


def against_git(folder):
    """Two versions of a file, with a `|` between. git's patch must give the second."""

    def check(data):
        old, _, new = (each.encode() for each in text_of(data).partition("|"))
        if old == new:
            return
        for side, content in (("a", old), ("b", new)):
            (folder / side).mkdir(exist_ok=True)
            (folder / side / "f.py").write_bytes(content)
        patch = _git(folder, "diff", "--no-index", "--no-prefix", "--binary", "a/f.py", "b/f.py").decode()
        edit = applied(parse(patch), {"f.py": File("100644", old)}, lambda _: (), ENV)["f.py"]
        assert edit.after.data == new
        assert merged("f.py", Edit(edit.before, edit.after), edit.before, ENV) == edit.after

    pairs = ["a\r\nb\r\n|a\r\nc\n", "a|a\n", "|-- a\n", "-- a\n\n|++ b\n\n", "\ufeffa\n|a\n", "a\n|\0"]
    return [f"{SOURCE}|{SOURCE.replace('1', '0')}", *pairs], check


def replies(folder):
    models = (pipeline.Plan, pipeline.Critique, Implementation, pipeline.Validation, team.Ballot)

    def check(data):
        text = text_of(data)
        for model in models:
            with may_refuse():
                reply = parse_reply(text, model)
                assert parse_reply(reply.model_dump_json(), model) == reply
        with may_refuse():
            assert set(read_ballot(text, 3).ranking) <= {1, 2, 3}
        with may_refuse():
            team.validate_plan(parse_reply(text, team.Plan), folder)

    task = {"title": "A", "body_md": "b", "resources": ["file:a.py"], "depends_on": []}
    said = [
        {"summary": "s", "steps": ["a"], "acceptance_criteria": [{"requirement": 1, "text": "t"}]},
        {"verdict": "revise", "issues": [{"severity": "major", "text": "t"}]},
        {"summary": "s", "files": [{"path": "a.py", "content": SOURCE}], "delete": None},
        {"checks": [{"requirement": 1, "met": True, "evidence": ["a", 1]}]},
        {"vote": "Approve", "reason_md": "r", "ranking": [2, 1], "reason": "r"},
        {"tasks": [task, task | {"depends_on": [1]}]},
    ]
    prose = ["Ranking: Answer 2 > Answer 1.\nIt is plainer.", "I think\n\n[2, 1, 3]\n"]
    return [*(f"So:\n```json\n{json.dumps(each)}\n```" for each in said), *prose], check


def plans(folder):
    """A plan as the user has edited it, read as a pipeline's and as a team's."""

    def check(data):
        with may_refuse():
            pipeline_plan.as_text(pipeline_plan.from_text(text_of(data), 2)).encode()
        with may_refuse():
            team.validate_plan(team_plan.from_text(text_of(data)), folder)

    of_a_pipeline = (
        "# Plan\n\n\\# Fix it.\n\n## Acceptance criteria\n- Requirement 1: it adds\n   two numbers\n"
        "## Existing tests that must change\n- `a::b`: wrong\n## Steps\n1. Edit\n2) Test\n"
    )
    of_a_team = (
        "# Plan\n- Cancel: task-1 (A)\n## Task 1: B\n- Changes: file:a.py\n- Changes test: `a::b`: wrong\n"
        "\\## Do it.\n## Task 7. C\n- Changes: glob:*.md\n- After: 1, task-2\n"
    )
    return [of_a_pipeline, of_a_team], check


def streams(folder):
    """The first byte picks the CLI. Only its program is left out: the bytes arrive as its output would."""
    os.fsync = bool  # a session's note would wait for the disk in every case
    turns = [
        Turn(
            provider_name="p",
            provider=Provider(type="cli", cli=cli),
            agent=Agent(provider="p"),
            env=ENV,
            prompt=["Say hello."],
            model="m",
            mode="agent",
            session_file=folder / "session.json",
        )
        for cli in NATIVE_CLIS
    ]
    classes = [cli_for(turn.provider) for turn in turns]

    def check(data):
        number, (stdout, _, stderr) = sum(data[:1]) % len(turns), data[1:].partition(b"\f")

        def run(_, *, on_stdout, on_stderr, check, **__):
            for at in range(0, len(stdout), 4096):
                on_stdout(stdout[at : at + 4096])
                check()
            on_stderr(stderr)
            check()
            return 1 if stderr else 0

        stream, failure = Stream(turns[number], Allowance(), threading.Event()), None
        cli = classes[number](LaunchEnv(turns[number], ENV, folder, run), folder, stream, None)
        cli.arguments = list
        try:
            cli.run()
        except failures.ProviderError as error:
            failure = error
        if failure:
            failure.failure.model_dump_json()
            assert 0 <= (failure.failure.retry_at or 0) < 2**37
        assert 0 <= (stream.usage(failure).cost_usd or 0) < math.inf
        for text in (stream.text, stream.session_id or "", stream.model or ""):
            text.encode()
        for tool in stream.tools:
            tool.model_dump_json()

    seeds = [
        bytes([number]) + file.read_bytes() + b"\f" + file.with_suffix(".stderr").read_bytes()
        for number, cli in enumerate(NATIVE_CLIS)
        for file in sorted(RECORDINGS.glob(f"{cli}/*.stdout"))
    ]
    return seeds, check


def acp_messages(folder):
    """An ACP agent's lines, each passed on as the SDK and the conversation would."""
    import acp

    from roundtable.providers.acp import channel, client, errors

    provider = Provider(type="acp", agent="copilot")
    turn = Turn(
        provider_name="p", provider=provider, agent=Agent(provider="p"), env=ENV, model="m", mode="read"
    )

    def check(data):
        stream = Stream(turn, Allowance(), threading.Event())
        call = cli_for(provider)(LaunchEnv(turn, ENV, folder, None), folder, stream, None)
        seat = client.SeatClient(call, None)
        for message in filter(None, map(channel.parse_message, data.splitlines())):
            match message:
                case {"error": dict(error)}:
                    error = acp.RequestError(error.get("code"), error.get("message"), error.get("data"))
                    call.failure(errors.cli_error(error)).failure.model_dump_json()
                case {"result": {"usage": dict(usage)}}:
                    seat.meter.on_turn_usage(usage)
                case {"params": params}:
                    with contextlib.suppress(ValidationError, failures.ProviderError):
                        seat.on_update(acp.schema.SessionNotification.model_validate(params).update)
        assert 0 <= (stream.usage(None).cost_usd or 0) < math.inf
        stream.text.encode()
        for tool in stream.tools:
            tool.model_dump_json()

    text, usage = {"type": "text", "text": "Hello."}, {"totalTokens": 9, "inputTokens": 7, "outputTokens": 2}
    updates = {
        "agent_message_chunk": {"content": text, "_meta": {"usage": usage}},
        "tool_call": {"toolCallId": "1", "title": "Read", "rawInput": {"path": "a"}, "status": "completed"},
        "tool_call_update": {"toolCallId": "2", "status": "failed", "rawOutput": {"content": [text]}},
        "usage_update": {"used": 5, "size": 9, "cost": {"amount": 0.5, "currency": "USD"}},
    }
    messages = [
        *(
            {"params": {"sessionId": "s", "update": {"sessionUpdate": kind} | updates[kind]}}
            for kind in updates
        ),
        {"result": {"stopReason": "end_turn", "usage": usage}},
        {
            "error": {
                "code": -32603,
                "message": "Internal error",
                "data": {"details": "401 Incorrect API key"},
            }
        },
    ]
    return [json.dumps({"jsonrpc": "2.0"} | each) for each in messages], check


def resets(_):
    def check(data):
        header, _, message = text_of(data).partition("\n")
        wait_s = failures.retry_after({"retry-after": header}, message)
        assert 0 <= (wait_s or 0) < math.inf
        failures.failure_code(message)
        for moment in (wait_s and time.time() + wait_s, failures.reset_time(message, time.time())):
            failures.ProviderError(failures.classify(429, message, wait_s), message, retry_at=moment)

    said = (
        "try again in 2h 5.5m",
        "try again at 7:53 AM",
        "resets Dec 27th, 2026 7pm",
        '"retryDelay": "31s"',
    )
    return ["12\n", "Wed, 21 Oct 2026 07:28:00 +0100\n", *(f"\nusage limit; {each}" for each in said)], check


def proxy(_):
    """Only the reading and the judging of a request: nothing is looked up or dialled."""
    allowed = AllowList.of(["a.test", "*.b.test:81"], None)

    def check(data):
        with contextlib.suppress(ValueError, Forbidden):  # the proxy answers 400 and 403
            target, _ = read_request(SimpleNamespace(recv=io.BytesIO(data).read))
            allowed.require_listed(target)
            assert target.host.endswith(".b.test") if target.port == 81 else target.host == "a.test"

    heads = ("CONNECT a.test:443", "CONNECT c.b.test:81", "CONNECT [::1]:1", "GET http://u@a.test:80/a?b")
    return [f"{head} HTTP/1.1\r\nHost: a.test\r\nConnection: x\r\n\r\n" for head in heads], check


def frames(_):
    """What a sandbox sends to the outside. Its only port leads to a handler that hangs up."""

    def check(data):
        output = bytearray()
        with open(os.devnull, "wb") as relay_stdin, tempfile.TemporaryFile() as stream:  # noqa: PTH123
            stream.write(data)
            stream.seek(0)
            client = RelayClient(relay_stdin.fileno(), {80: bool}, b"input", output.extend, bool)
            with contextlib.closing(client), contextlib.suppress(ConfigError):
                if client.run({stream.fileno(): client.receive}, bool):
                    assert client.job_status(1, "") == 1
        assert len(output) <= len(data)

    job = [
        (READY, 0, 0),
        (OPEN, 3, 80),
        (DATA, 3, 0),
        (CREDIT, 0, 5),
        (STOP, 3, 0),
        (END, 3, 0),
        (DATA, 1, 2),
    ]
    ending = [(END, 1, 0), (END, 2, 0), (EXIT, 0, 0)]
    first, last = (b"".join(HEADER.pack(*frame) for frame in part).decode() for part in (job, ending))
    return [f"{first}hi{last}"], check


def hosts(_):
    """A pattern that the configuration accepts must be one that the proxy can use."""

    def check(data):
        try:
            patterns = Sandbox(allow_hosts=[text_of(data)]).allow_hosts
        except ValidationError:
            return
        allowed = AllowList.of(patterns, None)
        allowed.require_listed(Target.parse(patterns[0].replace("*", "a"), 443))

    return ["a.test", "*.b.test:81", "A.test.", "[::1]:5432", "[::ffff:192.0.2.1]", "192.0.2.1:80"], check


def contexts(folder):
    """The file of a Docker context that a variable names, so that no socket is tried."""
    (meta := folder / "contexts/meta/a").mkdir(parents=True, exist_ok=True)

    def check(data):
        (meta / "meta.json").write_bytes(data)
        json.dumps(
            find_engine(ENV | {"DOCKER_CONFIG": str(folder), "DOCKER_CONTEXT": "a"}), ensure_ascii=False
        ).encode()

    return [json.dumps({"Name": "a", "Endpoints": {"docker": {"Host": "unix:///a.sock"}}})], check


def junit(folder):
    """Also as the tests' output, which is searched where there is no report."""

    def check(data):
        (file := folder / "junit.xml").write_bytes(data)
        context = Context("", {}, Sources(folder, ["a.py", "c.js"]), folder, folder)
        try:
            outcomes = {case.id: case.outcome for case in read_junit(context, file, "") or ()}
        except UnreadableReport:
            outcomes = None
        run = SuiteRun(exit_status=1, output=text_of(data), outcomes=outcomes)
        json.dumps([run.model_dump_json(), run.headline, run.could_not_start])

    report = (
        '<testsuites><testsuite><testcase classname="a" name="b[1]"><failure>&e;</failure></testcase>'
        '<testcase name="c"><skipped/></testcase><testcase name="c"/></testsuite></testsuites>'
    )
    head = '<?xml version="1.0" encoding="utf-8"?><!DOCTYPE a [<!ENTITY d "dd"><!ENTITY e "&d;&d;">]>'
    output = "F.\n=== 1 failed, 1 passed in 0.12s ===\npython: No module named a.b\n"
    return [head + report, report.replace("&e;", "no"), output], check


def check_logs(_folder):
    def check(data):
        excerpt = useful_part(text_of(data), 2000)
        assert len(excerpt.encode().decode()) < 3000

    step = "2026-01-01T00:00:00.0Z \x1b[31ma.py:1:2: error: no\x1b[0m\r\n10%\r100%\n"
    return [step * 200 + "##[error]Process completed\nPost job cleanup\n", "ok\n" * 900], check


def posts(_):
    safe = Sanitizer({"s3cr3t-value": "CORP"}, Path("/work/calc"))

    def check(data):
        body = safe.body(Post(text_of(data), key="run/1"))
        assert (key_in(body), "s3cr3t-value" in body) == ("run/1", False)
        assert max(len(body) - 65_536, len(safe.title(text_of(data))) - 250) <= 0

    text = "Fixes #1, o/r#2 and closes https://a.test/o/r/issues/3 @ann &#64;b\n```\n@x\n```\n/go <!-- a -->"
    return [text, "![a](b) /work/calc/a.py file:///home/a/b.py:1 s3cr3t-value token: ab12"], check


def remotes(_):
    def check(data):
        if (remote := parse_remote(text_of(data))) and remote.host:
            json.dumps([remote.repository, remote.front_page.encode().decode()])
            assert parse_remote(f"{remote.front_page}/o/r").host == remote.host

    return ["https://u:p@a.test:8/x/o/r.git", "git@a.test:o/r", "ssh://git@[::1]:22/o/r", "../o/r"], check


def web(_):
    """The body of an action of the web page, and the same as an agent's Markdown."""

    def check(data):
        assert "<img" not in markdown(text_of(data))
        with may_refuse():
            json.dumps(read_fields(data), ensure_ascii=False).encode()

    text = "# A\n\n- **b** [c](http://d.test) ![e](f)\n\n|g|\n|:-:|\n|`h`|\n\n> <i>\n"
    return [json.dumps({"text": text, "run": "a"}), text], check


TARGETS = {
    "wire": envelopes,
    "requests": requests,
    "project": project,
    "config": config,
    "resources": resources,
    "patches": patches,
    "git": against_git,
    "replies": replies,
    "plans": plans,
    "streams": streams,
    "acp": acp_messages,
    "resets": resets,
    "proxy": proxy,
    "frames": frames,
    "hosts": hosts,
    "contexts": contexts,
    "junit": junit,
    "runners": project_targets.runners,
    "test_code": project_targets.changed_tests,
    "detection": project_targets.detection,
    "check_logs": check_logs,
    "posts": posts,
    "remotes": remotes,
    "web": web,
}
