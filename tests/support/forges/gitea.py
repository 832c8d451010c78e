"""A real Gitea on loopback, from scripts/install-gitea."""

import getpass
import itertools
import socket
import subprocess
from pathlib import Path

import httpx

from tests.support.forges.front import Front, Response
from tests.support.forges.hosted import OWNER, STRANGER, WRITER, Hosted
from tests.support.waiting import until

PROGRAMS = Path(__file__).parents[3] / ".tools/gitea/bin"
PASSWORD = "only-for-tests-1"
SETTINGS = """
WORK_PATH = {folder}
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[oauth2]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = 5
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
_NOT_FORWARDED = ("connection", "content-length", "transfer-encoding", "date", "server")
_numbers = itertools.count(1)


class GiteaServer:
    """Gitea behind a `Front`, with three accounts. Its pages have five items, so that tests meet paging."""

    def __init__(self, folder):
        self._folder, self._process, self.front = folder, None, Front(self._forward)
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=120)

    def start(self):
        assert (PROGRAMS / "gitea").exists(), "run scripts/install-gitea"
        folder, settings = self._folder, self._folder / "app.ini"
        values = {"folder": folder, "user": getpass.getuser(), "port": self.port, "url": self.front.url}
        settings.write_text(SETTINGS.format(**values))
        gitea = [PROGRAMS / "gitea", "--config", settings]
        place = {"cwd": folder, "env": {"PATH": f"{PROGRAMS}:/usr/bin:/bin", "HOME": str(folder)}}
        place["env"]["USER"] = values["user"]
        with (folder / "log.txt").open("w") as log:
            self._process = subprocess.Popen([*gitea, "web"], stdout=log, stderr=log, **place)
        until(self._answers, "Gitea to start")
        account = ["--username", "admin1", "--password", PASSWORD, "--email", "admin1@example.com"]
        create = [*gitea, "admin", "user", "create", "--admin", "--must-change-password=false", *account]
        subprocess.run(create, check=True, capture_output=True, **place)
        for login in (OWNER, WRITER, STRANGER):
            user = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
            self.call("admin1", "POST", "admin/users", **user, must_change_password=False)

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log.txt").read_text()
        try:
            return self.client.get("/api/v1/version").is_success
        except httpx.TransportError:
            return False

    def close(self):
        self.front.close()
        self.client.close()
        if self._process:
            self._process.kill()
            self._process.wait()

    def call(self, login, method, path, /, **data):
        """Use the API as someone, and return the reply's JSON."""
        reply = self.client.request(method, f"/api/v1/{path}", json=data or None, auth=(login, PASSWORD))
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def _forward(self, request):
        headers = {name: value for name, value in request.headers.items() if name not in _NOT_FORWARDED}
        with self.client.stream(
            request.method, request.target, headers=headers, content=request.body
        ) as reply:
            body = b"".join(reply.iter_raw())
        self.client.cookies.clear()
        kept = {name: value for name, value in reply.headers.items() if name not in _NOT_FORWARDED}
        return Response(reply.status_code, body, kept)


class HostedOnGitea(Hosted):
    kind, token_name = "gitea", "GITEA_TOKEN"

    def __init__(self, folder, server):
        name = f"calc{next(_numbers)}"
        super().__init__(folder, server.front, name)
        self.server, self._labels = server, {}
        server.front.requests.clear()
        server.front.faults.clear()
        server.call(OWNER, "POST", "user/repos", name=name, default_branch="main")
        self.call(OWNER, "PUT", f"collaborators/{WRITER}", permission="write")
        self.token = self.token_of(OWNER)
        self._token_id = self._last_token_id

    def call(self, login, method, path, /, **data):
        """Use the repository's part of the API as someone."""
        return self.server.call(login, method, f"repos/{self.name}/{path}", **data)

    def line_comments(self, number):
        paths = (f"pulls/{number}/reviews/{review['id']}/comments" for review in self.reviews(number))
        return [each | {"line": each["position"]} for path in paths for each in self._get(path)]

    def pulls(self):
        return sorted(self._every_page("pulls?state=all&"), key=lambda pull: pull["number"])

    def reviews(self, number):
        return self._every_page(f"pulls/{number}/reviews?")

    def _every_page(self, path):
        pages = (self._get(f"{path}limit=5&page={page}") for page in itertools.count(1))
        return [each for page in itertools.takewhile(bool, pages) for each in page]

    def open_issue(self, title, text="", by=WRITER):
        return self.call(by, "POST", "issues", title=title, body=text)["number"]

    def edit_issue(self, number, **fields):
        self.call(self.issue(number)["user"]["login"], "PATCH", f"issues/{number}", **fields)

    def label(self, number, name, by=WRITER):
        if name not in self._labels:
            self._labels[name] = self.call(OWNER, "POST", "labels", name=name, color="#00aabb")["id"]
        self.call(by, "POST", f"issues/{number}/labels", labels=[self._labels[name]])

    def unlabel(self, number, name, by=WRITER):
        self.call(by, "DELETE", f"issues/{number}/labels/{self._labels[name]}")

    def comment(self, number, text, by=WRITER):
        self.call(by, "POST", f"issues/{number}/comments", body=text)

    def open_pull(self, branch, title="A change", text=""):
        return self.call(WRITER, "POST", "pulls", head=branch, base="main", title=title, body=text)["number"]

    def open_pull_from_fork(self, files, branch="patch", title="A change", text=""):
        fork = self.call(STRANGER, "POST", "forks", name=f"fork{next(_numbers)}")["full_name"]
        self._commit("main", files, title)
        self.git("push", "-q", self._remote(STRANGER, fork), f"HEAD:refs/heads/{branch}")
        head = f"{STRANGER}:{branch}"
        return self.call(STRANGER, "POST", "pulls", head=head, base="main", title=title, body=text)["number"]

    def review(self, number, text="", state="commented", lines=(), by=WRITER):
        event = {"commented": "COMMENT", "changes_requested": "REQUEST_CHANGES"}.get(state, state.upper())
        comments = [{"path": path, "new_position": line, "body": body} for path, line, body in lines]
        self.call(by, "POST", f"pulls/{number}/reviews", event=event, body=text, comments=comments)

    def status(self, commit, state, name="ci", description="", url=""):
        fields = {"state": state, "context": name, "description": description, "target_url": url}
        self.call(WRITER, "POST", f"statuses/{commit}", **fields)

    def fail_next_job(self, log):
        """Act as a runner of Gitea Actions, with the label `tests`: take a job, send this log, and fail."""

        def call(method, login=None, /, **data):
            url = f"/api/actions/runner.v1.RunnerService/{method}"
            return self.server.client.post(url, json=data, headers=login).raise_for_status().json()

        token = self.call(OWNER, "POST", "actions/runners/registration-token")["token"]
        runner = call("Register", name="tests", token=token, labels=["tests"])["runner"]
        login = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = until(lambda: call("FetchTask", login).get("task"), "a job")["id"]
        now = "2030-01-01T00:00:00Z"
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        call("UpdateLog", login, taskId=task, rows=rows, noMore=True)
        call("UpdateTask", login, state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": now})

    def merge(self, number):
        until(lambda: self._get(f"pulls/{number}")["mergeable"], "Gitea to look for conflicts")
        self.call(WRITER, "POST", f"pulls/{number}/merge", Do="merge")

    def close_issue(self, number):
        self.call(WRITER, "PATCH", f"issues/{number}", state="closed")

    def protect(self, branch):
        self.call(OWNER, "POST", "branch_protections", rule_name=branch, enable_push=False)

    def expire_token(self):
        self.server.call(OWNER, "DELETE", f"users/{OWNER}/tokens/{self._token_id}")

    def token_of(self, login, *more_scopes, read_only=False):
        scopes = [f"{'read' if read_only else 'write'}:{part}" for part in ("repository", "issue")]
        scopes += more_scopes
        made = self.server.call(
            login, "POST", f"users/{login}/tokens", name=f"t{next(_numbers)}", scopes=scopes
        )
        self._last_token_id = made["id"]
        return made["sha1"]

    def _remote(self, login=WRITER, name=None):
        return f"http://{login}:{PASSWORD}@127.0.0.1:{self.server.port}/{name or self.name}.git"

    def _get(self, path):
        return self.call(OWNER, "GET", path)

    def _wait_for(self, branch, commit):
        def is_known():
            ours = (each for each in self.pulls() if each["head"]["repo_id"] == each["base"]["repo_id"])
            pulls = [each for each in ours if (each["state"], each["head"]["ref"]) == ("open", branch)]
            heads = (
                self.git("ls-remote", self._remote(), f"refs/pull/{each['number']}/head") for each in pulls
            )
            return all(head.startswith(commit) for head in heads)

        until(lambda: not self.server.call(OWNER, "GET", f"repos/{self.name}")["empty"], "the first push")
        until(is_known, "the pull request to have the push")
