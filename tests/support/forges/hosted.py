"""`Hosted`: a repository on a forge, in which a test acts as other people."""

import os
import shutil
import subprocess
from abc import ABC, abstractmethod

OWNER = "olga"  # owns the repository. Roundtable has a token of hers
WRITER = "wanda"
STRANGER = "sam"  # has an account, and no rights


class Hosted(ABC):
    """What both forges offer a test. `front` has Roundtable's requests, and makes the forge fail."""

    kind: str
    token_name: str  # the variable in which Roundtable looks by default
    token: str

    def __init__(self, folder, front, name):
        self.folder, self.front, self.name = folder, front, f"{OWNER}/{name}"
        self.url, self.clone_url = front.url, f"{front.url}/{self.name}.git"
        self.env = {"PATH": os.path.dirname(shutil.which("git")), "HOME": str(folder)}  # noqa: PTH120
        self.env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
        self._clone = folder / "clone"
        self.git("init", "-q", "-b", "main", self._clone, cwd=folder)

    def close(self):
        assert not self.front.faults, "\n".join(self.front.faults)

    def adopt(self, project):
        """Make this the origin of a `Project`, push its main branch, and export the token."""
        project.git("remote", "add", "origin", self.clone_url)
        self.git("push", "-q", self._remote(), "main", cwd=project.repo)
        project.git("update-ref", "refs/remotes/origin/main", "main")
        project.env[self.token_name] = self.token
        self._wait_for("main", project.git("rev-parse", "main").strip())
        return self

    def git(self, *args, cwd=None):
        """Run git in a clone that belongs to the other people."""
        command = ["git", "-c", "user.name=Other", "-c", "user.email=other@example.com", *args]
        done = subprocess.run(command, cwd=cwd or self._clone, env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def fetch(self, branch):
        """Fetch a branch into the clone of `git`, and return its commit."""
        self.git("fetch", "-q", self._remote(), branch)
        return self.git("rev-parse", "FETCH_HEAD")

    def branches(self):
        """Return the commit of each branch, by name."""
        lines = self.git("ls-remote", "--heads", self._remote()).splitlines()
        return {line.partition("refs/heads/")[2]: line.split()[0] for line in lines}

    def file(self, branch, path):
        return self.git("show", f"{self.fetch(branch)}:{path}")

    def push(self, branch, files, message="Change it"):
        """Push a commit as the writer, and return it. A new branch starts from main."""
        self._commit(branch if branch in self.branches() else "main", files, message)
        self.git("push", "-q", self._remote(), f"HEAD:refs/heads/{branch}")
        self._wait_for(branch, commit := self.git("rev-parse", "HEAD"))
        return commit

    def _commit(self, start, files, message):
        self.git("checkout", "-q", "--detach", self.fetch(start))
        for name, text in files.items():
            (path := self._clone / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.git("add", "-Af")
        self.git("commit", "-qm", message)

    # What is on the forge, as its API gives it. Both have `number`, `title`, `body`, `state` and `user`.

    def pulls(self):
        return sorted(self._get("pulls?state=all"), key=lambda pull: pull["number"])

    def issue(self, number):
        return self._get(f"issues/{number}")

    def comments(self, number):
        return self._get(f"issues/{number}/comments")

    def reviews(self, number):
        return self._get(f"pulls/{number}/reviews")

    @abstractmethod
    def line_comments(self, number):
        """Return them with `path`, `line` and `body`."""

    # What people do.

    @abstractmethod
    def open_issue(self, title, text="", by=WRITER):
        """Return its number."""

    @abstractmethod
    def edit_issue(self, number, **fields):
        """Change its `title` or `body`, as its author."""

    @abstractmethod
    def label(self, number, name, by=WRITER): ...

    @abstractmethod
    def unlabel(self, number, name, by=WRITER): ...

    @abstractmethod
    def comment(self, number, text, by=WRITER): ...

    @abstractmethod
    def open_pull(self, branch, title="A change", text=""):
        """Open a pull request from a branch as the writer, and return its number."""

    @abstractmethod
    def open_pull_from_fork(self, files, branch="patch", title="A change", text=""):
        """Open a pull request as the stranger, and return its number."""

    @abstractmethod
    def review(self, number, text="", state="commented", lines=(), by=WRITER):
        """`state` may be approved, changes_requested or pending too. `lines` has (path, line, text)."""

    def comment_on_line(self, number, path, line, text, by=WRITER):
        self.review(number, lines=[(path, line, text)], by=by)

    @abstractmethod
    def status(self, commit, state, name="ci", description="", url=""):
        """Report as an outside CI does: pending, success, failure or error."""

    @abstractmethod
    def merge(self, number): ...

    @abstractmethod
    def close_issue(self, number):
        """Close an issue or a pull request."""

    @abstractmethod
    def protect(self, branch):
        """Refuse every push to the branches that match a glob."""

    @abstractmethod
    def expire_token(self): ...

    @abstractmethod
    def token_of(self, login, *, read_only=False):
        """Return a new token."""

    @abstractmethod
    def _remote(self):
        """Return where the writer pushes. It is not behind `front`."""

    @abstractmethod
    def _get(self, path): ...

    @abstractmethod
    def _wait_for(self, branch, commit):
        """Wait until the API knows of a push."""
