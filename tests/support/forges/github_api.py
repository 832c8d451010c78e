"""The stand-in for GitHub Enterprise Server: one repository's state, its REST API, and git over HTTP.

Its replies have only the fields that matter here. With a `Description`, the other required ones are added.
"""

import base64
import hashlib
import itertools
import re
import subprocess
import threading
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from tests.support.forges.front import Front, Response
from tests.support.forges.hosted import OWNER, WRITER

PAGE = 5  # the most items on a page, so that tests meet paging
ROUTES = {}


def route(method, path):
    """Declare an operation, by its path below the repository's in GitHub's description."""

    def register(handler):
        ROUTES[method, "/repos/{owner}/{repo}" + path] = handler
        return handler

    return register


class Refusal(Exception):
    def __init__(self, status, message, detail=""):
        self.status, self.data = status, {"message": message, "documentation_url": "https://docs.github.com"}
        if detail:
            self.data["errors"] = [{"code": "custom", "message": detail}]


def user(login):
    return {"login": login, "type": "User"}


class GitHubApi:
    def __init__(self, bare, name, env, is_described):
        self.bare, self.name, self._env = bare, name, env
        self.lock, self._ids, self._last_time = threading.RLock(), itertools.count(1001), datetime.now(UTC)
        self.tokens = {}  # each is (login, whether it may write)
        self.permissions = {OWNER: "admin", WRITER: "write"}
        self.issues, self.pulls, self.edited_at, self.logs = {}, {}, {}, {}
        self.comments, self.events, self.reviews, self.line_comments = (defaultdict(list) for _ in range(4))
        self.statuses, self.check_runs = defaultdict(dict), defaultdict(dict)  # by commit, then by name
        self._description = None
        if is_described:
            from tests.support.forges.github_description import described

            self._description = described(tuple(ROUTES))
        self.front = Front(self.answer)
        self.storage = Front(self._stored_log)  # another server, as GitHub's is

    def git(self, *args, check=True):
        done = subprocess.run(
            ["git", "-C", self.bare, *args], env=self._env, capture_output=True, check=check
        )
        return None if done.returncode else done.stdout.decode().strip()

    def now(self):
        """Return the time, but always a second after the last. GitHub's times are whole seconds."""
        self._last_time = max(datetime.now(UTC), self._last_time + timedelta(seconds=1))
        return self._last_time.strftime("%Y-%m-%dT%H:%M:%SZ")

    def written(self, login, text, number):
        url = f"{self.front.url}/{self.name}/issues/{number}"
        return {
            "id": self.new_id(),
            "user": user(login),
            "body": text,
            "html_url": url,
            "created_at": self.now(),
        }

    def new_id(self):
        return next(self._ids)

    # Requests

    def answer(self, request):
        with self.lock:
            if request.path.startswith(f"/{self.name}.git/"):
                return self._serve_git(request)
            try:
                response = self._serve_api(request)
            except Refusal as refusal:
                response = Response.of(refusal.status, refusal.data)
            response.headers["x-github-request-id"] = str(self.new_id())
            return response

    def _serve_api(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if token not in self.tokens:
            raise Refusal(401, "Bad credentials")
        assert request.headers["user-agent"], "GitHub requires it"
        request.login, may_write = self.tokens[token]
        if request.path == "/api/graphql":
            return self._graphql(request.json)
        path = request.path.removeprefix("/api/v3")
        operation, values = self._operation(request.method, path)
        if request.method != "GET" and not may_write:
            refusal = {"message": "Resource not accessible by personal access token"}
            return Response.of(403, refusal, x_accepted_github_permissions="pull_requests=write")
        if self._description:
            self._description.check_request(operation, path, request)
        try:
            if request.body and len(request.json.get("body", "")) > 65536:
                raise Refusal(422, "Validation Failed", "Body is too long (maximum is 65536 characters)")
            response = ROUTES[operation](self, request, *values)
        except Refusal as refusal:
            response = Response.of(refusal.status, refusal.data)
        if not isinstance(response, Response):
            response = Response.of(200, response)
        # The description leaves out many of the errors that GitHub returns.
        if self._description and (
            response.status < 400 or self._description.describes(operation, response.status)
        ):
            response = self._description.checked_reply(operation, path, request, response)
        if (request.method, response.status) == ("GET", 200):
            response.headers["etag"] = etag = f'W/"{hashlib.sha256(response.body).hexdigest()}"'
            if request.headers.get("if-none-match") == etag:
                return Response(304, headers={"etag": etag})
        return response

    def _operation(self, method, path):
        for operation in ROUTES:
            pattern = re.sub(r"\{\w+\}", "([^/]+)", operation[1].replace("{owner}/{repo}", self.name))
            if operation[0] == method and (found := re.fullmatch(pattern, path)):
                return operation, [
                    int(each) if re.fullmatch(r"\d{1,9}", each) else each for each in found.groups()
                ]
        raise Refusal(404, "Not Found")

    def _page(self, request, items, wrap=lambda page: page):
        size, page = min(int(request.query.get("per_page", 30)), PAGE), int(request.query.get("page", 1))
        response = Response.of(200, wrap(items[(page - 1) * size : page * size]))
        if items[page * size :]:
            query = urlencode(request.query | {"page": page + 1})
            response.headers["link"] = f'<{self.front.url}{request.path}?{query}>; rel="next"'
        return response

    def _graphql(self, request):
        assert "lastEditedAt" in request["query"]
        issue = {"lastEditedAt": self.edited_at.get(request["variables"]["number"])}
        return Response.of(200, {"data": {"repository": {"issue": issue}}})

    def _serve_git(self, request):
        login = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
        if not (account := self.tokens.get(login.partition(":")[2])):
            return Response(401, b"Invalid username or token.", {"www-authenticate": 'Basic realm="GitHub"'})
        if "git-receive-pack" in request.target and not (account[1] and account[0] in self.permissions):
            return Response(403, b"Write access to repository not granted.", {"content-type": "text/plain"})
        self.update_pulls()
        variables = {
            "GIT_PROJECT_ROOT": str(self.bare),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": request.path.removeprefix(f"/{self.name}.git"),
            "QUERY_STRING": request.target.partition("?")[2],
            "REQUEST_METHOD": request.method,
            "REMOTE_USER": account[0],
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], env=self._env | variables, input=request.body, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.lower().split(": ", 1) for line in head.decode().splitlines())
        self.update_pulls()
        return Response(int(headers.pop("status", "200")[:3]), body, headers)

    def _stored_log(self, request):
        assert "authorization" not in request.headers, "the token was sent to another server"
        return Response(200, self.logs[int(request.path[1:])].encode(), {"content-type": "text/plain"})

    # State

    def add_issue(self, login, title, text):
        number = len(self.issues) + 1
        issue = self.written(login, text or None, number)
        issue |= {"number": number, "title": title, "state": "open", "labels": [], "updated_at": self.now()}
        self.issues[number] = issue
        return number

    def add_pull(self, login, branch, base, title, text, *, is_draft=False, fork_commit=None):
        number = self.add_issue(login, title, text)
        self.issues[number]["html_url"] = url = f"{self.front.url}/{self.name}/pull/{number}"
        self.issues[number]["pull_request"] = {"html_url": url}
        head = {"ref": branch, "sha": fork_commit, "repo": {"id": 2 if fork_commit else 1}}
        head["label"] = f"{login if fork_commit else OWNER}:{branch}"
        self.pulls[number] = {"head": head, "base": {"ref": base, "repo": {"id": 1}}, "draft": is_draft}
        self.pulls[number]["merged_at"] = None
        self.update_pulls()
        return number

    def update_pulls(self):
        """Bring the open pull requests up to date with their branches."""
        for number, pull in self.pulls.items():
            if self.issues[number]["state"] == "open":
                for end in (each for each in (pull["head"], pull["base"]) if each["repo"]["id"] == 1):
                    end["sha"] = self._branch(end["ref"]) or end["sha"]
                self.git("update-ref", f"refs/pull/{number}/head", pull["head"]["sha"])

    def add_comment(self, login, number, text):
        self.comments[number].append(comment := self.written(login, text, number))
        self._issue(number)["updated_at"] = comment["created_at"]
        return comment

    def add_review(self, login, number, state, text, lines, commit=None):
        pull = self._pull(number)
        commit = commit or pull["head"]["sha"]
        hunks = [self._hunk(pull["base"]["sha"], commit, path, line) for path, line, _ in lines]
        review = self.written(login, text, number) | {"state": state, "commit_id": commit}
        time = review.pop("created_at")
        self.reviews[number].append(review := review | ({} if state == "PENDING" else {"submitted_at": time}))
        for (path, line, body), hunk in zip(lines, hunks, strict=True):
            place = {"path": path, "line": line, "side": "RIGHT", "diff_hunk": hunk}
            thread = [each for each in self.line_comments[number] if place.items() <= each.items()]
            comment = self.written(login, body, number) | place | {"pull_request_review_id": review["id"]}
            comment |= {"in_reply_to_id": thread[0]["id"]} if thread else {}
            self.line_comments[number].append(comment)
        return review

    def _hunk(self, base, head, path, line):
        """Return the hunk of the diff that shows a line. GitHub refuses a whole review for one outside it."""
        for hunk in re.split(r"^(?=@@ )", self.git("diff", f"{base}...{head}", "--", path), flags=re.M)[1:]:
            start, count = re.match(r"@@ \S+ \+(\d+)(?:,(\d+))?", hunk).groups("1")
            if 0 <= line - int(start) < int(count):
                return hunk
        raise Refusal(422, "Unprocessable Entity")

    def _branch(self, name):
        return self.git("rev-parse", "-q", "--verify", f"refs/heads/{name}", check=False)

    def _issue(self, number):
        if number not in self.issues:
            raise Refusal(404, "Not Found")
        return self.issues[number]

    def _pull(self, number):
        if number not in self.pulls:
            raise Refusal(404, "Not Found")
        shared = ("id", "user", "body", "html_url", "created_at", "number", "title", "state")
        return {key: self.issues[number][key] for key in shared} | self.pulls[number]

    # Operations

    @route("GET", "")
    def get_repository(self, request):
        rights = {"pull": True, "push": request.login in self.permissions, "admin": request.login == OWNER}
        return {"full_name": self.name, "default_branch": "main", "archived": False, "permissions": rights}

    @route("GET", "/collaborators/{username}/permission")
    def get_permission(self, request, login):
        if request.login not in self.permissions:
            raise Refusal(403, "Must have push access to view collaborator permission.")
        return {"permission": self.permissions.get(login, "read")}

    @route("GET", "/issues")
    def list_issues(self, request):
        label = request.query["labels"].lower()
        issues = [each for each in self.issues.values() if each["state"] == request.query["state"]]
        return self._page(
            request, [i for i in issues if any(x["name"].lower() == label for x in i["labels"])]
        )

    @route("GET", "/issues/{issue_number}")
    def get_issue(self, request, number):
        return self._issue(number)

    @route("GET", "/issues/{issue_number}/events")
    def list_events(self, request, number):
        return self._page(request, self.events[self._issue(number)["number"]])

    @route("GET", "/issues/{issue_number}/comments")
    def list_comments(self, request, number):
        return self._page(request, self.comments[self._issue(number)["number"]])

    @route("POST", "/issues/{issue_number}/comments")
    def create_comment(self, request, number):
        return Response.of(201, self.add_comment(request.login, number, request.json["body"]))

    @route("GET", "/pulls")
    def list_pulls(self, request):
        state, head = request.query.get("state", "open"), request.query.get("head")
        pulls = [each for each in map(self._pull, reversed(self.pulls)) if state in ("all", each["state"])]
        return self._page(request, [each for each in pulls if head in (None, each["head"]["label"])])

    @route("POST", "/pulls")
    def create_pull(self, request):
        data = request.json
        head, base = data["head"], data["base"]
        if not (self._branch(head) and self._branch(base)):
            raise Refusal(422, "Validation Failed", "The head or the base is invalid.")
        pulls = (each for each in map(self._pull, self.pulls) if each["state"] == "open")
        if any(each["head"]["label"] == f"{OWNER}:{head}" for each in pulls):
            raise Refusal(422, "Validation Failed", f"A pull request already exists for {OWNER}:{head}.")
        if not self.git("rev-list", "-1", f"refs/heads/{base}..refs/heads/{head}"):
            raise Refusal(422, "Validation Failed", f"No commits between {base} and {head}")
        number = self.add_pull(request.login, head, base, data["title"], data["body"], is_draft=data["draft"])
        return Response.of(201, self._pull(number))

    @route("GET", "/pulls/{pull_number}")
    def get_pull(self, request, number):
        return self._pull(number)

    @route("PATCH", "/pulls/{pull_number}")
    def update_pull(self, request, number):
        self._issue(number).update(request.json)
        return self._pull(number)

    @route("GET", "/pulls/{pull_number}/reviews")
    def list_reviews(self, request, number):
        return self._page(request, self.reviews[self._pull(number)["number"]])

    @route("POST", "/pulls/{pull_number}/reviews")
    def create_review(self, request, number):
        data = request.json
        assert data["event"] == "COMMENT", "Roundtable neither approves nor requests changes"
        if any(
            (each["state"], each["user"]) == ("PENDING", user(request.login)) for each in self.reviews[number]
        ):
            raise Refusal(422, "User can only have one pending review per pull request")
        lines = [(each["path"], each["line"], each["body"]) for each in data["comments"]]
        return self.add_review(request.login, number, "COMMENTED", data["body"], lines, data["commit_id"])

    @route("GET", "/pulls/{pull_number}/comments")
    def list_line_comments(self, request, number):
        return self._page(request, self.line_comments[self._pull(number)["number"]])

    @route("GET", "/commits/{ref}/status")
    def get_status(self, request, commit):
        return self._page(request, list(self.statuses[commit].values()), lambda page: {"statuses": page})

    @route("GET", "/commits/{ref}/check-runs")
    def list_check_runs(self, request, commit):
        return self._page(request, list(self.check_runs[commit].values()), lambda page: {"check_runs": page})

    @route("GET", "/actions/runs")
    def list_workflow_runs(self, request):
        runs = [{"id": each["id"]} for each in self.check_runs[request.query["head_sha"]].values()]
        return self._page(request, runs, lambda page: {"workflow_runs": page})

    @route("GET", "/actions/runs/{run_id}/jobs")
    def list_jobs(self, request, run):
        """Each workflow run has one job, with the same id."""
        (job,) = (each for runs in self.check_runs.values() for each in runs.values() if each["id"] == run)
        shared = ("id", "name", "head_sha", "status", "conclusion", "html_url")
        return {"jobs": [{key: job[key] for key in shared}]}

    @route("GET", "/actions/jobs/{job_id}/logs")
    def get_log(self, request, job):
        if job not in self.logs:
            raise Refusal(404, "Not Found")
        return Response(302, headers={"location": f"{self.storage.url}/{job}?signature=x"})
