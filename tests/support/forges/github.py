"""A repository on the stand-in for GitHub."""

import functools
import json
import secrets

from tests.support.forges.front import Request
from tests.support.forges.github_api import GitHubApi, user
from tests.support.forges.hosted import OWNER, STRANGER, WRITER, Hosted

PROTECTING_HOOK = """#!/bin/sh
while read -r old new ref; do
  case $ref in refs/heads/{glob})
    echo "error: GH006: Protected branch update failed for $ref." >&2; exit 1
  esac
done
"""


def _locked(method):
    """Make an action one step, which no request can see half done."""

    @functools.wraps(method)
    def locked(self, *args, **keys):
        with self.api.lock:
            return method(self, *args, **keys)

    return locked


class HostedOnGitHub(Hosted):
    kind, token_name = "github", "GH_ENTERPRISE_TOKEN"

    def __init__(self, folder, *, is_described):
        env = {}
        self.api = GitHubApi(folder / "bare.git", f"{OWNER}/calc", env, is_described)
        super().__init__(folder, self.api.front, "calc")
        env |= self.env
        self.git("init", "-q", "--bare", "-b", "main", self.api.bare)
        self.token, self._own_token = self.token_of(OWNER), self.token_of(OWNER)

    def close(self):
        self.front.close()
        self.api.storage.close()
        self.front.faults += self.api.storage.faults
        super().close()

    def line_comments(self, number):
        return self._get(f"pulls/{number}/comments")

    @_locked
    def open_issue(self, title, text="", by=WRITER):
        return self.api.add_issue(by, title, text)

    @_locked
    def edit_issue(self, number, **fields):
        issue = self.api.issues[number]
        if "title" in fields:
            self._event(
                number,
                "renamed",
                issue["user"]["login"],
                rename={"from": issue["title"], "to": fields["title"]},
            )
        if "body" in fields:
            self.api.edited_at[number] = issue["updated_at"] = self.api.now()
        issue.update(fields)

    @_locked
    def label(self, number, name, by=WRITER):
        self.api.issues[number]["labels"].append({"name": name})
        self._event(number, "labeled", by, label={"name": name})

    @_locked
    def unlabel(self, number, name, by=WRITER):
        self.api.issues[number]["labels"].remove({"name": name})
        self._event(number, "unlabeled", by, label={"name": name})

    def _event(self, number, event, by, **details):
        self.api.issues[number]["updated_at"] = now = self.api.now()
        fields = {"id": self.api.new_id(), "event": event, "actor": user(by), "created_at": now}
        self.api.events[number].append(fields | details)

    @_locked
    def comment(self, number, text, by=WRITER):
        self.api.add_comment(by, number, text)

    @_locked
    def open_pull(self, branch, title="A change", text=""):
        return self.api.add_pull(WRITER, branch, "main", title, text)

    @_locked
    def open_pull_from_fork(self, files, branch="patch", title="A change", text=""):
        self._commit("main", files, title)
        self.git("push", "-q", self._remote(), f"HEAD:refs/pull/{len(self.api.issues) + 1}/head")
        return self.api.add_pull(
            STRANGER, branch, "main", title, text, fork_commit=self.git("rev-parse", "HEAD")
        )

    @_locked
    def review(self, number, text="", state="commented", lines=(), by=WRITER):
        self.api.add_review(by, number, state.upper(), text, lines)

    @_locked
    def status(self, commit, state, name="ci", description="", url=""):
        fields = {"state": state, "context": name, "description": description, "target_url": url or None}
        self.api.statuses[commit][name] = fields | {"id": self.api.new_id()}

    @_locked
    def job(self, commit, conclusion, name="test", log=None):
        """Report a job of GitHub Actions, which is still running if it has no conclusion."""
        run = {"id": self.api.new_id(), "name": name, "head_sha": commit, "conclusion": conclusion}
        run |= {"status": "completed" if conclusion else "in_progress", "app": {"slug": "github-actions"}}
        run |= {"html_url": f"{self.url}/{self.name}/actions/runs/1/job/{run['id']}"}
        self.api.check_runs[commit][name] = run | {"output": dict.fromkeys(("title", "summary", "text"))}
        if log is not None:
            self.api.logs[run["id"]] = log

    @_locked
    def merge(self, number):
        head = self.fetch(f"refs/pull/{number}/head")
        self.git("checkout", "-q", "--detach", self.fetch("main"))
        self.git("merge", "-q", "--no-ff", "-m", f"Merge pull request #{number}", head)
        self.git("push", "-q", self._remote(), "HEAD:main")
        self.api.pulls[number]["merged_at"] = self.api.now()
        self.close_issue(number)
        self.api.update_pulls()

    @_locked
    def close_issue(self, number):
        self.api.issues[number]["state"] = "closed"
        self._event(number, "closed", WRITER)

    def protect(self, branch):
        (hook := self.api.bare / "hooks/pre-receive").parent.mkdir(exist_ok=True)
        hook.write_text(PROTECTING_HOOK.format(glob=branch))
        hook.chmod(0o755)

    def expire_token(self):
        del self.api.tokens[self.token]

    def token_of(self, login, *, read_only=False):
        token = secrets.token_hex(20)  # with no prefix by which a pattern would find it
        self.api.tokens[token] = (login, not read_only)
        return token

    def _remote(self):
        return self.api.bare

    def _get(self, path):
        headers = {"authorization": f"Bearer {self._own_token}", "user-agent": "tests"}
        target, found = f"/api/v3/repos/{self.name}/{path}", []
        while True:
            reply = self.api.answer(Request("GET", target, headers, b""))
            assert reply.status == 200, reply.body
            if not isinstance(data := json.loads(reply.body), list):
                return data
            found += data
            if not (target := reply.headers.get("link", "")[1:].partition(">")[0]):
                return found

    @_locked
    def _wait_for(self, branch, commit):
        self.api.update_pulls()
