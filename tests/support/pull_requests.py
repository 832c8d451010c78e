"""`Pulls`: a `Tasks` repository whose origin is on a forge, with a model that answers any feedback."""

import itertools
import re

from tests.support.model import FIXED, writes
from tests.support.team import APPROVE, makes, task, title_of


def meets_all(request):
    """Return a validator's reply that finds every requirement met, even those of several paragraphs."""
    added = re.search(r"The user added requirements? .*?(\d+) after", request.prompt)
    numbers = range(1, int(added[1]) + 1 if added else 2)
    return {"checks": [{"requirement": number, "met": True, "evidence": "it does"} for number in numbers]}


class Pulls:
    """Runs `do --pr` and `pr`. The first change mends calc.py, and each later one adds a file."""

    def __init__(self, tasks, hosted):
        self.tasks, self.hosted, self.model = tasks, hosted.adopt(tasks), tasks.model
        self.number = self.branch = self.run_id = None
        tasks.defaults["forge"] = {"poll_s": 0.05}
        numbers = itertools.count(1)
        self.adds_a_file = lambda _: writes(**{f"more{next(numbers)}.txt": "more\n"})
        self.model.script("engineer", None, self.adds_a_file)
        self.model.script("validator", meets_all)
        self.model.script(
            "chair",
            {"tasks": [task("one", "file:calc.py")]},
            lambda _: {"tasks": [task(name := f"more{next(numbers)}", f"file:{name}.txt")]},
        )
        self.model.script(
            "implementer",
            makes(**{"calc.py": FIXED}),
            lambda asked: makes(**{f"{title_of(asked)}.txt": "x\n"}),
        )
        self.model.script("reviewer", APPROVE)

    def do(self, *flags, team=False, **options):
        """Run `roundtable do`, as a pipeline with no plan or as a team."""
        kind = ("--team", "--sandbox", "host") if team else ("--quick",)
        result = self.tasks.do(*kind, *flags, **options)
        if result.stdout:
            self.run_id, self.branch = result["run_id"], result["branch"]
            self.number = result["pr"] and result["pr"]["number"]
        return result

    def pr(self, *flags, expect=0):
        return self.tasks.cli("pr", "--json", *flags, expect=expect)

    def look(self, *flags, expect=0):
        return self.pr("--once", *flags, expect=expect)

    @property
    def head(self):
        """The tip of the run's branch on the forge."""
        return self.hosted.branches()[self.branch]

    @property
    def subjects(self):
        """Those of the pull request's commits, oldest first."""
        main, head = self.hosted.fetch("main"), self.hosted.fetch(self.branch)
        return self.hosted.git("log", "--reverse", "--first-parent", "--format=%s", f"{main}..{head}").split(
            "\n"
        )

    @property
    def replies(self):
        """The comments that Roundtable has posted."""
        bodies = (each["body"] for each in self.hosted.comments(self.number))
        return [body for body in bodies if re.match(r"<!-- roundtable [0-9a-f]{16}", body)]
