"""What the gateway refuses, over HTTP and on the line-JSON socket."""

import datetime
import ipaddress
import json
import ssl
import stat
from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from roundtable.gateway.manifest import manifest
from roundtable.gateway.names import MAX_BODY_BYTES
from roundtable.tools import TOOLS
from tests.support.table import ACCEPT, Refusal
from tests.support.waiting import until

TOKEN = "operator-0123456789"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost"}, 200),
        ({"host": "[::1]:7117"}, 200),
        ({"origin": "http://localhost:6274"}, 200),
        ({"host": "pages.example"}, 421),
        ({"host": "localhost.pages.example"}, 421),
        ({"host": "[broken"}, 421),
        ({"origin": "https://pages.example"}, 403),
        ({"origin": "null"}, 403),
        ({"roundtable-root": "another"}, 421),
        ({"authorization": "Bearer wrong"}, 401),
        ({"authorization": "Bearer"}, 401),
        ({"authorization": "Basic eDp5"}, 401),
    ],
)
def test_host_origin_root_and_token(served, headers, status):
    assert served.post("tools/list", headers=headers).status_code == status


def test_a_body_past_the_limit_or_not_json(served):
    def post(content):
        headers = ACCEPT | {"content-type": "application/json"}
        return httpx.post(served.url, content=content, headers=headers, trust_env=False).status_code

    assert post(b" " * (MAX_BODY_BYTES + 1)) == 413
    assert post(iter([b" " * MAX_BODY_BYTES, b" "])) == 413
    assert post(b"{") == post(b"[" * 100_000) == 400


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("roundtabel", {}, "did you mean `roundtable`"),
        ("roundtable", {}, "prompt: Field required"),
        ("roundtable", {"prompt": "x", "agent": ["ann"]}, "agent: unknown argument; did you mean `agents`"),
        ("roundtable", {"prompt": "x", "agents": "ann"}, "agents: Input should be a valid list"),
        ("roundtable", {"prompt": "x", "agents": ["ann", "bob"], "rounds": "many"}, "rounds: "),
        ("available_agents", {"all": True}, "this tool takes none"),
        ("roundtable_result", {"sessionID": "ses_0", "wait_seconds": -1}, "wait_seconds: "),
    ],
)
def test_arguments_are_checked(served, tool, arguments, words):
    with pytest.raises(Refusal, match=words):
        served.call(tool, **arguments)
    assert not served.model.requests


def test_blank_optional_arguments_are_left_out(served):
    blanks = {"sessionID": "", "observer": "", "rounds": None, "title": None}
    assert (
        served.call("roundtable", prompt="Blanks", agents=["ann", "bob"], **blanks)["status"] == "succeeded"
    )


def test_schemas_are_plain_and_described():
    for tool in TOOLS.values():
        assert tool.description
        assert not any(word in json.dumps(tool.schema) for word in ("$ref", "anyOf", "null"))
        assert all(about.get("description") and about["type"] for about in tool.schema["properties"].values())


def test_tools_are_listed_with_plain_names_on_request(served):
    listed = served.with_client(lambda client: client.list_tools(), bridge=["--plain-names"]).tools
    assert [tool.name for tool in listed] == [name.replace(".", "_") for name in TOOLS]


def test_the_tools_page_is_what_the_declarations_give():
    assert (Path(__file__).parents[2] / "docs/tools.md").read_text() == manifest(), (
        "run scripts/generate-docs"
    )


def test_the_socket_answers_each_line(served):
    assert stat.S_IMODE((served.own / "mcp/roundtable.sock").stat().st_mode) == 0o600
    with served.line_socket() as ask:
        for line, words in [
            (b"{", "not JSON"),
            (b"\xff", "not JSON"),
            (b"[1]", "one JSON object"),
            ({"tool": "available_agents", "args": []}, "one JSON object"),
            ({"tool": "available_agents", "arguments": {}}, "one JSON object"),
            ({"tool": "nothing"}, "there is no tool"),
            ({"tool": "available_agents", "token": "wrong"}, "neither"),
            (b"x" * (2 * MAX_BODY_BYTES), "over the limit"),
        ]:
            reply = ask(line)
            assert (reply["ok"], words in reply["error"]) == (False, True), reply
        reply = ask(
            {"tool": "roundtable", "args": {"prompt": "Half a pair \ud83d", "agents": ["ann", "bob"]}}
        )
    assert (reply["ok"], reply["result"]["summary"]) == (True, "They agree.")


def test_a_seats_token_fixes_its_tools_and_ends_with_its_debate(served):
    told, go = served.root / "told", served.root / "go"
    claude = served.root / "claude"
    claude.write_text(
        f"""#!/bin/sh
case "$*" in *--mcp-config*) env > {told}.tmp; mv {told}.tmp {told};; *) exit 0;; esac
until [ -e {go} ]; do sleep 0.02; done
echo '{{"type": "result", "subtype": "success", "result": "Done."}}'
"""
    )
    claude.chmod(0o755)
    served.config["providers"]["reader"] = {"type": "cli", "cli": "claude", "binary": str(claude)}
    served.config["agents"]["ann"] = {"provider": "reader", "retries": 0}
    served.save()
    session = served.call("roundtable", prompt="Tokens", agents=["bob", "ann"], wait=False)["sessionID"]
    until(told.exists)
    token = next(line.partition("=")[2] for line in told.read_text().splitlines() if "=rts_" in line)

    seen = {tool["name"] for tool in served.rpc("tools/list", token=token)["tools"]}
    assert "active_roundtables" in seen
    assert all(TOOLS[name].only_reads for name in seen)
    with pytest.raises(Refusal, match="nested roundtables"):
        served.call("roundtable", token=token, prompt="Inside", agents=["bob", "cat"])
    with pytest.raises(Refusal, match="a debater may not use roundtable_cancel"):
        served.call("roundtable_cancel", token=token, sessionID=session)
    go.touch()
    assert served.call("roundtable_result", sessionID=session, wait_seconds=100)["status"] == "succeeded"
    assert served.post("tools/list", headers={"authorization": f"Bearer {token}"}).status_code == 401
    assert token.encode() not in b"".join(file.read_bytes() for file in served.own.glob("roundtable.db*"))


def test_a_public_address_needs_tls_and_a_token(table):
    assert "needs TLS (mcp.tls_cert_file and mcp.tls_key_file) and ROUNDTABLE_MCP_TOKEN" in (
        table.cli("start", "--address", "0.0.0.0:0", expect=2).stderr
    )
    table.config["mcp"] = {
        "http_address": "0.0.0.0:0",
        "tls_cert_file": "cert.pem",
        "tls_key_file": "key.pem",
    }
    table.save()
    table.env["ROUNDTABLE_MCP_TOKEN"] = TOKEN
    assert "cert.pem" in table.cli("start", expect=2).stderr

    write_a_certificate(table.repo)
    table.serve()
    trusting = {"verify": ssl.create_default_context(cafile=table.repo / "cert.pem")}
    bearer = {"authorization": f"Bearer {TOKEN}"}
    assert table.url.startswith("https://127.0.0.1:")
    assert table.post("tools/list", **trusting).status_code == 401
    assert table.post("tools/list", headers=bearer, **trusting).status_code == 200
    assert table.post("tools/list", headers=bearer | {"host": "table.example"}).status_code == 200
    assert table.post("tools/list", headers=bearer | {"host": "other.example"}).status_code == 421
    assert table.with_client(lambda client: client.list_tools(), bridge=[]).tools
    assert TOKEN not in table.stop().stdout


def write_a_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=table")
    names = [x509.DNSName("table.example"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
