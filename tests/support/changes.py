"""`Changes`: two commits in a project's repository, for tests of code that compares them."""

from roundtable.workspace.git import Git


class Changes:
    def __init__(self, project):
        self.project, self.git = project, Git(project.repo, project.env)

    def make(self, before, after):
        """Commit `before` and then `after`, in which None deletes a file. Return (git, start, change)."""
        return self.git, self.commit(before), self.commit(after)

    def commit(self, files):
        for name in (name for name, text in files.items() if text is None):
            (self.project.repo / name).unlink()
        self.project.write({name: text for name, text in files.items() if text is not None})
        self.project.git("add", "-Af")
        self.project.git("commit", "-qm", "work", "--allow-empty")
        return self.git.commit_id("HEAD")
