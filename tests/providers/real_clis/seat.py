"""One real CLI, asked in a workspace like Roundtable's: a linked worktree with a detached HEAD."""

import re

from roundtable.config.provider import Provider
from roundtable.providers.readiness import separate_login
from roundtable.sandbox import SandboxConfig
from tests.support.turns import ask


class Seat:
    def __init__(self, program, project, sandbox=None):
        self.program, self.project, self.model = program, project, project.model
        self.provider = program.sandboxed_provider() if sandbox else program.provider()
        self.sandbox = sandbox or SandboxConfig()
        self.folder = project.root / "workspace"
        project.git("worktree", "add", "-q", "--detach", self.folder)

    def commit(self, files):
        self.project.commit(files, under=self.folder)

    def script(self, *replies):
        self.model.script(None, in_order(self.program, replies))

    def ask(self, prompt="Say hello.", *, agent=None, **fields):
        provider, env, agent = self.provider, self.project.env, {"timeout_s": 120} | (agent or {})
        login = separate_login(Provider(**provider), env, self.sandbox)
        fields = {"model": provider["model"], "sandbox": self.sandbox, "login": login} | fields
        return ask(provider, self.folder, env, prompt, agent=agent, **fields)

    @property
    def requests(self):
        return [request for request in self.model.requests if not self.program.is_side_call(request)]

    @property
    def changes(self):
        return self.project.git("status", "--porcelain", "--ignored", cwd=self.folder).splitlines()

    def users_files(self):
        """The CLI's configuration, and the names in the user's repository."""
        home, repo = self.project.home, self.project.repo
        configuration = {name: (home / name).read_text() for name in self.program.configuration()}
        by_our_commits = re.compile(r"/\.git/objects/|COMMIT_EDITMSG")
        return configuration, {path for path in repo.rglob("*") if not by_our_commits.search(str(path))}


def in_order(program, replies):
    """A script for the model that a CLI's calls for titles and summaries do not use up."""
    waiting = list(replies)

    def reply(request):
        if program.is_side_call(request):
            return "A title"
        return waiting.pop(0) if len(waiting) > 1 else waiting[0]

    return reply
