"""An implementer's files: the commit that each round starts from, and the patch that the round makes."""

import base64
import string
import zlib
from functools import partial

from roundtable.core.errors import ConfigError
from roundtable.core.outages import outage_in
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import Journal, StepResult
from roundtable.patches.apply import Edit, File
from roundtable.patches.merge import Conflict, merged
from roundtable.workflows.team.spec import Seat, TeamSpec
from roundtable.workspace import contents
from roundtable.workspace.branch import copy_changes, diff, differences
from roundtable.workspace.git import SUBMODULE, display_path


class Change(StepResult):
    """Two commits, whose difference is the implementer's work and nothing else."""

    base: str
    commit: str


class RoundBase(StepResult):
    """The commits that one round of a task starts from.

    The target is the branch or checkout that the task lands on.
    """

    target: str  # as it was when the round began
    carried: str  # `target`, with the work of earlier rounds
    start: str  # `carried`, with whatever set-up changed
    dropped: list[str] = []  # files whose earlier work no longer merges
    answers: int = 0  # how many of the task's questions humans had answered
    additions: int = 0  # how many texts the user had added to the run

    @property
    def headline(self) -> str:
        return f"from {self.target[:10]}"


class TaskWorktree:
    """Prepares one implementer's worktree for each round, and turns its work into a patch."""

    def __init__(self, spec: TeamSpec, seat: Seat, journal: Journal) -> None:
        self._seat, self._git, self._keep = seat, spec.workspace.objects, spec.workspace.keep
        self._spec, self._check = spec, journal.check

    def start_round(self, name: str, target: str, earlier: Change | None) -> RoundBase:
        """Rebase the work of earlier rounds onto `target`, set the workspace up, and return the commits."""
        carried, dropped = self._rebase(earlier, target) if earlier else (target, [])
        prepared = self.set_up(target, carried)
        # Each round gets a commit of its own, to tell the seat's unfinished edits from those of another task.
        tree, git = self._git.tree_id(prepared), self._git.with_identity()
        start = git.text("commit-tree", "--no-gpg-sign", "-p", prepared, "-m", f"Start of {name}", tree)
        return RoundBase(target=target, carried=carried, start=self._keep(start), dropped=dropped)

    def set_up(self, target: str, carried: str) -> str:
        """Make the workspace ready for `carried`, and return that commit plus whatever set-up changed."""
        if not self._seat.has_files:
            self._seat.workspace.path.mkdir(parents=True, exist_ok=True)  # git needs a working directory
            return carried
        setup, _ = self._spec.test_setup.for_change(self._spec.workspace, target, carried)
        tests = TestRunner(setup, self._seat.workspace, self._spec.redact, self._check, trusted=[target])
        try:
            return tests.ensure_set_up(carried)
        except ConfigError as error:
            if carried == target or outage_in(error):
                raise
        # The earlier work has broken set-up, and its author needs a workspace to fix that in.
        return copy_changes(self._git, target, carried, self.set_up(target, target), "Earlier work")

    def change(self, base: RoundBase, work: str) -> Change:
        """Return the seat's commit `work` as a change to the target, without what set-up changed."""
        commit = copy_changes(self._git, base.start, work, base.carried, "The implementer's change")
        return Change(base=base.target, commit=self._keep(commit))

    def add_unfinished(self, base: RoundBase, earlier: Change) -> None:
        """Have the round at `base` go on from another attempt's work, as far as that still merges."""
        rebased, _ = self._rebase(earlier, base.target)
        edits = copy_changes(self._git, base.target, rebased, base.start, "Unfinished edits")
        self._seat.workspace.edits.add_saved(base.start, base.start, edits)

    def patch(self, change: Change) -> str:
        """Return a change as a patch.

        A patch is text, so a file in another encoding goes into it as binary. A file that has a git filter
        goes into it as it is stored.
        """
        quoting = ("-c", "core.quotePath=true")  # so that a name's bytes survive too
        options = (*quoting, "diff-tree", "-p", "--binary", "--full-index", "--ignore-submodules")
        whole = self._git.run(*options, "-M", change.base, change.commit)
        if _is_text(whole):
            return whole.decode()
        parts = []
        for path, entry in differences(self._git, change.base, change.commit).items():
            part = self._git.run(*options, change.base, change.commit, "--", f":(literal){path}")
            if not _is_text(part):
                after = next(self._git.blobs([entry.object_id])) if entry else b""
                part = part.partition(b"\n--- ")[0] + _as_binary(after)
            parts.append(part.decode(errors="replace"))
        return "".join(parts)

    def diff(self, change: Change) -> str:
        """Return a change as its author can read it."""
        return diff(self._git, change.base, change.commit)

    def _rebase(self, earlier: Change, target: str) -> tuple[str, list[str]]:
        """Merge earlier work onto `target`, and return the commit and the files that conflicted.

        The earlier work on those files is dropped.
        """
        ours, dropped = differences(self._git, earlier.base, earlier.commit), []
        theirs = differences(self._git, earlier.base, target)
        both, files = sorted(ours.keys() & theirs.keys()), {}
        is_union = partial(self._git.is_union_merged, commit=target)
        for path in both:
            del ours[path]
            before, after, now = (self._file(each, path) for each in (earlier.base, earlier.commit, target))
            try:
                files[path] = merged(path, Edit(before, after), now, self._git.env, is_union)
            except Conflict:
                dropped.append(display_path(path))
        tree = self._git.tree_with(target, ours)
        if files:
            tree = self._git.tree_with(tree, contents.store(self._git, tree, files))
        return self._git.commit(tree, target, "Earlier work"), dropped

    def _file(self, commit: str, path: str) -> File | None:
        entry = self._git.entries(commit, [path]).get(path)
        if not entry or entry.mode == SUBMODULE:
            return None
        return File(entry.mode, contents.read(self._git, commit, {path: entry})[path])


def _as_binary(content: bytes) -> bytes:
    """Encode a file as a git binary patch: deflated, then in base 85 with a letter for each line's length."""
    packed, lengths = zlib.compress(content), (string.ascii_uppercase + string.ascii_lowercase).encode()
    chunks = (packed[start : start + len(lengths)] for start in range(0, len(packed), len(lengths)))
    lines = (bytes([lengths[len(chunk) - 1]]) + base64.b85encode(chunk, pad=True) + b"\n" for chunk in chunks)
    return b"\nGIT binary patch\nliteral %d\n%b\n" % (len(content), b"".join(lines))


def _is_text(patch: bytes) -> bool:
    return b"\0" not in patch and patch.decode(errors="ignore").encode() == patch
