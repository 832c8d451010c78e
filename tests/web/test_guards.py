"""Who may read the page and who may act, over plain HTTP."""

import os
import re
import socket
import ssl
from contextlib import closing

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.sandbox.hosts import AllowList, Forbidden, Target
from roundtable.web.markdown import markdown
from roundtable.web.server import MAX_BODY_BYTES
from roundtable.web.sign_in import LINK_LIFE_S
from tests.gateway.test_guards import write_a_certificate
from tests.support.model import FakeModel
from tests.support.tasks import Tasks
from tests.support.web import Site

KEY = {"idempotency-key": "0123456789"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with (
        closing(FakeModel()) as model,
        closing(Tasks(tmp_path_factory.mktemp("web"), model, in_process=True)) as tasks,
        Site(tasks) as site,
    ):
        yield site


@pytest.fixture
def stranger(site):
    with httpx.Client(base_url=site.origin, trust_env=False, timeout=120) as client:
        yield client


@pytest.mark.parametrize("path", ["/", "/new", "/events", "/runs/a/b", "/?token=wrong", "/nowhere"])
def test_nothing_is_shown_without_signing_in(stranger, path):
    response = stranger.get(path)
    assert response.status_code == 401
    assert "roundtable web" in response.text


def test_a_link_works_once_and_web_prints_another_for_the_same_server(site, stranger):
    assert stranger.get(site.link).status_code == 401
    link = site.project.cli("web", "--no-open", "--json")["url"]
    assert link.startswith(f"{site.origin}/?token=")
    assert stranger.get(link, headers={"sec-purpose": "prefetch"}).status_code == 503
    cookie = stranger.get(link).headers["set-cookie"]
    assert cookie.startswith(f"roundtable-{site.http.base_url.port}=")
    assert "HttpOnly" in cookie
    assert "page-secret" not in stranger.get("/").text
    assert "page-secret" not in stranger.get(link, follow_redirects=True).text
    site.get("/")  # the earlier session goes on


def test_an_old_link_is_refused_and_no_file_holds_a_token(site, stranger):
    link, own_folder = site.new_link(), site.project.home / ".local/state/roundtable/web"
    stored = b"".join(bytes(file) + file.read_bytes() for file in own_folder.rglob("*") if file.is_file())
    for secret in (link.partition("=")[2], site.secret, *site.http.cookies.values()):
        assert secret.encode() not in stored
    for file in (own_folder / "links").iterdir():
        os.utime(file, (0, file.stat().st_mtime - LINK_LIFE_S - 1))
    assert stranger.get(link).status_code == 401


def test_an_action_needs_the_cookie_and_that_sessions_secret(site, stranger):
    def status(client, secret):
        return client.post("/actions/none", json={}, headers=KEY | {"x-page-secret": secret}).status_code

    assert status(stranger, site.secret) == 401
    assert [status(site.http, each) for each in ("", *site.http.cookies.values())] == [403, 403]
    stranger.get(site.new_link())
    assert status(stranger, site.secret) == 403
    assert status(site.http, site.secret) == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "other.example"}, 421),
        ({"host": "127.0.0.1.other.example"}, 421),
        ({"host": "other.example@127.0.0.1"}, 421),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site", "sec-fetch-dest": "script"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"}, 403),
    ],
)
def test_another_host_or_origin_is_refused(site, headers, status):
    site.get("/", status, headers=headers)
    headers = headers | KEY | {"x-page-secret": site.secret}
    assert site.http.post("/actions/start-task", json={}, headers=headers).status_code == status


def test_a_link_from_another_site_opens_the_page(site):
    site.get("/", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"})


@pytest.mark.parametrize(
    ("path", "status"),
    [("/", 200), ("/static/page.js", 200), ("/runs/a/b", 404), ("/new/poem", 404), ("/?page=x", 400)],
)
def test_every_answer_has_the_policy(site, path, status):
    policy = site.get(path, status).headers["content-security-policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        (b"", 400, "JSON object"),
        (b"[" * 100_000, 400, "JSON object"),
        (b'{"text": 1}', 400, "JSON object"),
        (b'{"repository": ".", "text": " "}', 400, "The task: it is empty"),
        (b'{"repository": "no\\u0000\\ud800", "text": "a"}', 400, "is not a folder"),
        (b'{"repository": "~", "text": "a"}', 400, "git"),
        (b'{"repository": ".", "text": "a", "max_cost_usd": "nan"}', 400, "The cap on cost"),
        (b'{"repository": ".", "text": "a", "agents": "nobody"}', 400, "no agent is named"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "over the limit"),
    ],
    ids=range(9),
)
def test_a_bad_form_is_refused_with_the_reason(site, own, body, status, reason):
    headers = {"x-page-secret": site.secret, "idempotency-key": own("-bad-form")}
    response = site.http.post("/actions/start-task", content=body, headers=headers)
    assert (response.status_code, reason in response.json()["error"]) == (status, True), response.text
    assert not site.project.own.exists()


def test_a_sandbox_may_not_reach_the_port_even_if_it_is_listed(tasks, serve):
    site = serve(tasks)
    target = Target("localhost", site.http.base_url.port)
    allowed = AllowList.of([str(target)], None)
    with pytest.raises(Forbidden, match="own web page"):
        allowed.require_safe_addresses(target, ["127.0.0.1"])
    site.stop()
    allowed.require_safe_addresses(target, ["127.0.0.1"])


def test_an_address_that_cannot_be_used_is_explained(tasks):
    def refusal(*flags, expect=2):
        return tasks.cli("web", "--no-open", *flags, expect=expect).stderr

    assert "needs TLS" in refusal("--address", "0.0.0.0:0")
    assert "HOST:PORT" in refusal("--address", "7118")
    assert "PEM certificate" in refusal("--tls-cert", str(tasks.repo / "calc.py"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in refusal("--address", f"127.0.0.1:{taken.getsockname()[1]}", expect=1)


def test_a_second_server_at_another_address_is_refused(site):
    refusal = site.project.cli("web", "--no-open", "--address", "0.0.0.0:0", expect=2).stderr
    assert f"at {site.origin}" in refusal


def test_with_tls_the_certificates_names_are_hosts_and_the_cookie_is_secure(tasks, serve):
    write_a_certificate(tasks.root)
    flags = "--tls-cert", str(tasks.root / "cert.pem"), "--tls-key", str(tasks.root / "key.pem")
    site = serve(tasks, *flags, verify=ssl.create_default_context(cafile=tasks.root / "cert.pem"))
    assert "Secure" in site.get(site.new_link()).headers["set-cookie"]
    site.get("/static/page.js", headers={"host": "table.example", "origin": "https://table.example"})


PIECES = ["<script>", "<img src=x>", "![a](http://a.test/b)", "[a](javascript:b)", "[a](/sign-out)", "[a]: "]
PIECES += [
    "http://a.test",
    "<http://a.test>",
    "|a|\n|:-:|\n",
    '"',
    "```",
    "\n",
    "\n\n",
    "# ",
    "&lt;",
    "**",
    " ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_markdown_loads_nothing_and_runs_nothing(text):
    for name, attributes in re.findall(r"<(\w+)([^>]*)>", markdown(text)):
        assert re.fullmatch(r"div|p|a|h[3-6]|pre|code|em|strong|hr|br|table|thead|tbody|t[rhd]", name)
        values = dict(re.findall(r'(\w+)="([^"]*)"', attributes))
        assert set(values) <= {"class", "href", "rel", "target", "title"}
        assert values.get("href", "http://").startswith("http://")
