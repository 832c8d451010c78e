"""`Team`: a table with a chair, two implementers and a reviewer on the fake model, and replies for them."""

import contextlib
import json
import re
import sqlite3

from tests.support.table import Table
from tests.support.waiting import until

SHAPES = "def area(w, h):\n    return 0\n\n\ndef perimeter(w, h):\n    return 0\n"
APPROVE = {"vote": "approve", "reason_md": "It does its task."}
REVISE = {"vote": "revise", "reason_md": "Name things better."}


def task(title, *resources, after=()):
    """Return a task of the chair's plan. `after` has the numbers of the tasks that it depends on."""
    return {"title": title, "body_md": f"Do {title}.", "resources": resources, "depends_on": after}


def title_of(request):
    return re.search(r"^# (?:Your|The) task: (.+)$", request.prompt, re.MULTILINE)[1]


def seat_of(request):
    return re.search(r"Your id is (\S+)\.", request.prompt)[1]


def makes(**files):
    """Return an implementer's reply that writes whole files."""
    return {"summary": "Made it.", "files": [{"path": path, "content": text} for path, text in files.items()]}


def replaces(path, old, new):
    """Return an implementer's reply that edits one file."""
    return {"summary": "Changed it.", "edits": [{"path": path, "old": old, "new": new}]}


def its_own_file(request):
    return makes(**{f"{title_of(request)}.txt": "done\n"})


class Team(Table):
    """A `Table` with a team. By default each task makes a file named after itself, and is approved."""

    def reset(self):
        super().reset()
        seat = {"provider": "fake", "model": "m", "retry_backoff_s": 0}
        self.config |= {
            "test_command": "true",
            "budget": {"max_calls": 100},
            "agents": {"chair": seat, "implementers": seat | {"count": 2}, "reviewers": dict(seat)},
        }
        self.policy("")
        self.plan(task("one", "file:one.txt"))
        self.implement()
        self.model.script("reviewer", APPROVE)

    def policy(self, text):
        self.write({".roundtable/policy.yaml": text})

    def plan(self, *tasks):
        """Have the chair plan these tasks."""
        self.model.script("chair", {"tasks": tasks})

    def implement(self, **replies):
        """Give each task, by its title, a list of replies to use before the usual one."""

        def reply_to(request):
            waiting = replies.get(title_of(request))
            reply = waiting.pop(0) if waiting else its_own_file
            return reply(request) if callable(reply) else reply

        self.model.script("implementer", reply_to)

    def seat(self, name, **keys):
        """Add or replace an agent that calls the fake model."""
        self.config["agents"][name] = {"provider": "fake", "model": "m", "retry_backoff_s": 0} | keys

    def seat_program(self, name, *command, **keys):
        """Add or replace an agent that is a program, run as a generic CLI."""
        self.config["providers"][name] = {"type": "cli", "cli": "generic", "command": list(map(str, command))}
        self.config["agents"][name] = {"provider": name, "retry_backoff_s": 0} | keys

    def begin(self, *flags, goal="Finish the project", headless=True):
        """Start `roundtable run --auto`, or resume it, and return at once."""
        self.save()
        how = flags if "--resume" in flags else ("--goal", goal, "--auto", *flags)
        return self.launch("run", *how, "--json", "--interval", "50ms", *["--headless"] * headless)

    def go(self, *flags, expect=0, **options):
        """Run the team to its end, and return the `Result`."""
        return self.begin(*flags, **options).finish(expect)

    def go_on(self, *words, expect=0):
        """Run `roundtable continue` to its end, and return the `Result`."""
        return self.cli("continue", *words, "--json", expect=expect)

    def wait_for_the_run(self):
        """Wait until the store has a run. A command may listen before it has made its store."""

        def has_a_run():
            with contextlib.suppress(sqlite3.OperationalError):
                return self.query("SELECT 1 FROM runs")

        until(has_a_run, "the run to begin")

    def asked(self, role, title=None):
        """Return a role's requests to the model, for one task or for all."""
        mine = (each for each in self.model.requests if each.role == role)
        return [each for each in mine if title in (None, title and title_of(each))]

    def subjects(self, branch):
        """Return the subjects of a branch's commits since main, oldest first."""
        return self.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()

    def statuses(self):
        return dict(self.query("SELECT title, status FROM tasks"))

    def events(self, type):
        return [json.loads(data) for (data,) in self.query(f"SELECT data FROM events WHERE type = '{type}'")]
