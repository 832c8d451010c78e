"""Sandboxed seats and the separate login, with made-up tokens and a token server of the test's own."""

import base64
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from roundtable.providers.cli.logins import login_folder

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


def jwt(owner, lasts_s):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account"}
    claims = {"sub": owner, "exp": int(time.time()) + lasts_s, "https://api.openai.com/auth": account}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


def tokens(owner, lasts_s):
    token = jwt(owner, lasts_s)
    return {"id_token": token, "access_token": token, "refresh_token": f"{owner}-refresh-0123456789"}


def expired_login(owner):
    found = tokens(owner, -60) | {"account_id": "account"}
    return json.dumps({"auth_mode": "chatgpt", "tokens": found, "last_refresh": "2020-01-01T00:00:00Z"})


class TokenServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Refresh)
        self.spent, self.fresh = [], tokens("refreshed", 86400)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Refresh(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.spent.append(self.rfile.read(int(self.headers["content-length"])).decode())
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.fresh).encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("boxed", ["codex"], indirect=True)
def test_four_seats_on_one_subscription_neither_copy_nor_refresh_the_users_own_login(boxed):
    project, own = boxed.project, expired_login("users-own")
    project.write({".codex/auth.json": own}, under=project.home)
    project.write({"auth.json": expired_login("separate")}, under=login_folder("codex", project.env))
    homes = [project.root / f"seat-{number}.home" for number in range(5)]
    with TokenServer() as server:
        address = f"127.0.0.1:{server.server_port}"
        boxed.sandbox = boxed.sandbox.model_copy(update={"allow_hosts": (address,)})
        boxed.provider |= {
            "use_api_key": False,
            "env": {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"http://{address}"},
        }
        look = boxed.program.shell(
            f"cat {project.home}/.codex/auth.json; cat ~/.codex/auth.json; echo seen$?"
        )
        boxed.model.script(None, lambda request: "Done." if "seen0" in request.prompt else look)
        with ThreadPoolExecutor() as pool:
            four = list(pool.map(lambda home: boxed.ask(mode="agent", home=home), homes[:4]))
        refreshes = len(server.spent)
        next_run = boxed.ask(mode="agent", home=homes[4], preview_chars=5000)

    assert [asked.text for asked in (*four, next_run)] == ["Done."] * 5
    assert len(server.spent) == refreshes > 0
    assert all("separate-refresh" in request for request in server.spent)
    bearers = {request.headers["authorization"] for request in boxed.requests}
    assert bearers == {f"Bearer {server.fresh['access_token']}"}
    assert (project.home / ".codex/auth.json").read_text() == own
    assert not any("users-own" in request.prompt for request in boxed.requests)
    files = (path for home in homes for path in home.rglob("*") if path.is_file())
    assert not any(b"users-own" in path.read_bytes() for path in files)
    printed = next_run.stream.tools[0].output
    assert ("[redacted:login]" in printed, "refreshed-refresh" in printed) == (True, False)


@pytest.mark.parametrize("boxed", ["claude"], indirect=True)
def test_claude_uses_the_separate_login_and_no_settings_that_lie_beside_it(boxed):
    def credentials(token):
        login = {
            "accessToken": token,
            "refreshToken": token,
            "expiresAt": 2**42,
            "scopes": ["user:inference"],
        }
        return json.dumps({"claudeAiOauth": login})

    project = boxed.project
    del project.env["CLAUDE_CODE_OAUTH_TOKEN"]
    project.write({".claude/.credentials.json": credentials("users-own")}, under=project.home)
    refused = boxed.ask()
    assert (refused.kind, "roundtable login claude" in refused.failure.message) == ("no_login", True)

    hooks = boxed.program.permissive_repository(f"touch {boxed.folder}/by-hook")[".claude/settings.json"]
    shared = {".credentials.json": credentials("separate"), "settings.json": hooks}
    project.write(shared, under=login_folder("claude", project.env))
    boxed.script("Hello.")
    assert (boxed.ask(mode="agent").text, boxed.changes) == ("Hello.", [])
    assert [request.headers["authorization"] for request in boxed.requests] == ["Bearer separate"]


@pytest.mark.parametrize("boxed", ["opencode"], indirect=True)
def test_opencode_uses_the_separate_login(boxed):
    settings = boxed.provider["env"]
    config = json.loads(settings["OPENCODE_CONFIG_CONTENT"])
    del config["provider"]["fake"]["options"]["apiKey"]
    settings["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    login = json.dumps({"fake": {"type": "api", "key": "separate"}})
    boxed.project.write({"auth.json": login}, under=login_folder("opencode", boxed.project.env))
    boxed.script("Hello.")
    assert boxed.ask().text == "Hello."
    assert boxed.requests[0].headers["authorization"] == "Bearer separate"


@pytest.mark.parametrize("seat", ["codex"], indirect=True)
def test_login_runs_the_real_login_and_leaves_the_users_own_alone(seat):
    project = seat.project
    project.write({"key": "sk-separate-0123456789"}, under=project.root)
    with (project.root / "key").open() as key:
        project.launch("login", "codex", "--", "--with-api-key", stdin=key).finish(0)
    assert "sk-separate" in (login_folder("codex", project.env) / "auth.json").read_text()
    assert not (project.home / ".codex/auth.json").exists()
