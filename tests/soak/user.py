"""A user who goes on using git in the checkout, and remembers what should be there afterwards."""

import contextlib
import time
from collections import Counter

DRAFT, DIARY = "user/draft", "user/diary"  # the first is never committed again; the second always is
FILES = {DRAFT: "empty\n", DIARY: "empty\n"}
HABITS = {"commit": 4, "stash": 4, "work_on_a_branch": 3, "visit_the_run": 1, "delete_the_run": 1}


class User:
    def __init__(self, table, hardships):
        self._table, self._hardships, self._git = table, hardships, table.git
        self.done = Counter()
        self._draft, self._stashed = FILES[DRAFT], []  # each entry's commit and draft, newest first
        self._main = self._git("rev-parse", "main")
        self._branches = {"main"}

    def act(self, name, chance):
        time.sleep(chance.uniform(0.5, 3))
        (habit,) = chance.choices(list(HABITS), list(HABITS.values()))
        with self._hardships.disk_has_room:
            self.done[habit] += getattr(self, f"_{habit}")(chance) is not False

    def faults(self):
        """Yield each way in which the checkout, the stash and the branches are not as the user left them."""
        git = self._git
        changed = (line[3:] for line in git("status", "--porcelain").splitlines())
        branches = git("branch", "--format=%(refname:short)").split()
        for what, found, expected in [
            ("HEAD", git("symbolic-ref", "HEAD"), "refs/heads/main\n"),
            ("main", git("rev-parse", "main"), self._main),
            ("stash", git("stash", "list", "--format=%H").split(), [commit for commit, _ in self._stashed]),
            ("draft", (self._table.repo / DRAFT).read_text(), self._draft),
            ("index", git("diff", "--cached", "--name-only"), ""),
            ("other changes", [p for p in changed if not p.startswith((DRAFT, "pairs/", ".roundtable"))], []),
            ("branches", {name for name in branches if not name.startswith("roundtable/")}, self._branches),
        ]:
            if found != expected:
                yield f"the user's {what} should be {expected!r}, and is {found!r}"

    def _commit(self, chance):
        self._write_and_commit(chance)
        self._main = self._git("rev-parse", "main")

    def _stash(self, chance):
        """Stash a new draft, or take back the newest one that is stashed."""
        if self._stashed and self._draft == FILES[DRAFT] and chance.random() < 0.4:
            self._git("stash", "pop")
            _, self._draft = self._stashed.pop(0)
            assert (self._table.repo / DRAFT).read_text() == self._draft, "the stash held another's entry"
        else:
            self._table.write({DRAFT: (draft := f"{chance.random()}\n")})
            self._git("stash", "push", "--", DRAFT)
            self._stashed.insert(0, (self._git("rev-parse", "stash").strip(), draft))
            self._draft = FILES[DRAFT]

    def _work_on_a_branch(self, chance):
        branch = f"user-{chance.getrandbits(32):x}"
        self._git("switch", "-c", branch)
        self._write_and_commit(chance)
        time.sleep(chance.uniform(0, 2))
        self._git("switch", "main")
        if chance.random() < 0.8:
            self._git("branch", "-D", branch)
        else:
            self._branches.add(branch)

    def _visit_the_run(self, chance):
        """Have the branch of a team at work checked out for a while, so that nothing can land on it."""
        if not (branch := self._branch_at_work()):
            return False
        self._git("switch", branch)
        time.sleep(1)
        if self._git("status", "--porcelain", "team"):  # git has no lock between a switch and a landing
            self._git("restore", "--source=HEAD", "--staged", "--worktree", "team")
        tip = self._git("rev-parse", "HEAD")
        time.sleep(chance.uniform(2, 8))
        assert self._git("rev-parse", "HEAD") == tip, f"{branch} was moved while it was checked out"
        self._git("switch", "main")
        return True

    def _delete_the_run(self, chance):
        """Delete the branch of a team at work. The team must put it back, unless it had landed everything."""
        if not (branch := self._branch_at_work()):
            return False
        deleted = self._git("branch", "-D", branch).rpartition("(was ")[2].partition(")")[0]
        if branch != self._branch_at_work(must_exist=False):
            with contextlib.suppress(AssertionError):  # the team may have put it back all the same
                self._git("branch", branch, deleted)
        return True

    def _branch_at_work(self, must_exist=True):
        """Return the branch of the team that has a task left to land, if there is one."""
        query = "SELECT DISTINCT run_id FROM tasks WHERE run_id IS NOT NULL AND status != 'done'"
        branches = [f"roundtable/{run_id}" for (run_id,) in self._table.query(query)]
        return next((each for each in branches if not must_exist or self._git("branch", "-l", each)), None)

    def _write_and_commit(self, chance):
        self._table.write({DIARY: f"{chance.random()}\n"})
        self._git("commit", "-qm", "diary", DIARY)
