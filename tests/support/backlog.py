"""`Backlog`: a `Pulls` repository under `roundtable start`, with `forge.label` set."""

import re
import signal

from tests.support.forges.hosted import WRITER
from tests.support.model import FIXED, writes
from tests.support.pull_requests import Pulls
from tests.support.waiting import until

LABEL = "roundtable"


class Backlog(Pulls):
    """The first change of each run mends calc.py, and each later one adds a file."""

    def __init__(self, tasks, hosted):
        super().__init__(tasks, hosted)
        self.server, self.settings = None, tasks.defaults["forge"]
        self.settings |= {"label": LABEL, "poll_s": 0.1}
        self.model.script("engineer", self.change)

    def change(self, request):
        return (
            self.adds_a_file(request)
            if "This is feedback" in request.prompt
            else writes(**{"calc.py": FIXED})
        )

    def start(self, *flags):
        self.tasks.save()
        self.server = self.tasks.launch("start", "--address", "127.0.0.1:0", *flags)
        self.wait_for_log("socket at")

    def stop(self):
        """Stop `start` with Ctrl-C, and return its log."""
        self.server.send_signal(signal.SIGINT)
        return self.server.finish(0).stdout

    def kill(self):
        self.server.kill()
        self.server.wait()
        self.tasks.assert_nothing_is_left()

    def labelled(self, title="add subtracts", text="", by=WRITER, labelled_by=WRITER):
        """Open an issue with the label, and return its number."""
        self.hosted.label(number := self.hosted.open_issue(title, text, by=by), LABEL, by=labelled_by)
        return number

    def relabel(self, issue):
        self.hosted.unlabel(issue, LABEL)
        self.hosted.label(issue, LABEL)

    def reports(self, issue):
        """Return Roundtable's comments on an issue, without their markers."""
        bodies = (each["body"] for each in self.hosted.comments(issue))
        return [body.partition("\n\n")[2] for body in bodies if body.startswith("<!-- roundtable ")]

    def wait(self, condition, what="the backlog"):
        """Wait for a condition, and show the log if it does not come."""
        try:
            value = until(lambda: condition() or self.server.poll() is not None, what)
            assert self.server.poll() is None
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.server.output}{self.server.progress}") from None
        return value

    def wait_for_log(self, text):
        self.wait(lambda: text in self.server.output, text)

    def wait_for_report(self, issue, text):
        return self.wait(lambda: next((each for each in self.reports(issue) if text in each), None), text)

    def wait_for_pull(self, issue):
        """Wait until the issue's pull request is reported, and make it the one that `Pulls` looks at."""
        self.number = int(
            re.search(r"pull request (\d+)", self.wait_for_report(issue, "The change is in"))[1]
        )
        (pull,) = (each for each in self.hosted.pulls() if each["number"] == self.number)
        self.branch = pull["head"]["ref"]
        return pull

    def wait_for_looks(self, count=2):
        """Wait until `count` whole looks at the forge have begun and ended from now on."""
        front, listing = self.hosted.front, "GET .*/issues$"
        wanted = len(front.sent(listing)) + count + 1
        self.wait(lambda: len(front.sent(listing)) >= wanted)

    @property
    def statuses(self):
        """Those of all runs, oldest first."""
        return [status for (status,) in self.tasks.query("SELECT status FROM runs ORDER BY rowid")]
