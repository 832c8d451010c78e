"""`Tasks`: a repository with no file of Roundtable's, where `do` takes its seats from the user's defaults."""

import yaml

from tests.support.project import QUICK_TEST, Project


class Tasks(Project):
    """A `Project` whose commands run in the repository, with `defaults` as the user's config.yaml."""

    def __init__(self, root, model, **options):
        super().__init__(root, model, **options)
        self.cwd, self.own = self.repo, self.repo / ".roundtable"
        self.folder, self.database = self.own / "runs", self.own / "roundtable.db"
        self.defaults = {
            "providers": {"fake": self.provider()},
            "agents": {"engineer": self.agent("writer"), "validator": self.agent("checker")},
            "test_command": QUICK_TEST,
        }

    def agent(self, model, **keys):
        """Return an agent that calls the fake model under this model's name."""
        return {"provider": "fake", "model": model, "retry_backoff_s": 0, **keys}

    def save(self):
        self.write({".config/roundtable/config.yaml": yaml.safe_dump(self.defaults)}, under=self.home)

    def configure(self, **keys):
        """Write the repository's own .roundtable/config.yaml."""
        self.write({".roundtable/config.yaml": yaml.safe_dump(keys)})

    def begin(self, *flags, task="Fix add in calc.py", stdin=None):
        """Start `roundtable do`, and return at once."""
        self.save()
        return self.launch("do", task, "--json", *flags, stdin=stdin)

    def do(self, *flags, expect=0, **options):
        """Run `roundtable do` to its end, and return the `Result`."""
        return self.begin(*flags, **options).finish(expect)

    @property
    def calls(self):
        """The role and the model's name of each call so far."""
        return [(request.role, request.body["model"]) for request in self.model.requests]

    def go_on(self, *words, expect=0):
        """Run `roundtable continue` to its end, and return the `Result`."""
        return self.cli("continue", *words, "--json", expect=expect)
