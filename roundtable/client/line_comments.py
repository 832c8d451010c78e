"""The user's comments on the lines of a diff, as one text for whoever wrote it."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, Refused
from roundtable.core.escape import escape_controls
from roundtable.core.text import listing, plural, shortened, well_formed
from roundtable.journal.follow_ups import MAX_TEXT_CHARS
from roundtable.views.approvals import named_approval
from roundtable.views.diffs.changes import proposal_diff, run_diff
from roundtable.views.diffs.lines import SIGNS, Line, Side
from roundtable.views.diffs.trees import TreeDiff
from roundtable.views.locate import FoundRun
from roundtable.views.store import Store
from roundtable.workspace.git import display_path

MAX_COMMENTS = 200
_MAX_QUOTED_LINES, _MAX_QUOTED_CHARS = 20, 200


class LineComment(BaseModel):
    """A comment on one line of a diff, or on a range of them. A range may go from one side to the other."""

    version: str  # of the whole change, when the user last saw this comment beside it
    pin: str  # the diff whose lines it names, which may be that of one commit
    file: str  # the id of a `ListedFile`
    first: tuple[Side, int]
    last: tuple[Side, int]
    text: str


@dataclass(frozen=True)
class Comments:
    """All that the user has to say about a change."""

    version: str  # of the whole change, as the user sees it
    summary: str = ""
    comments: Sequence[LineComment] = ()

    def __post_init__(self) -> None:
        if len(self.comments) > MAX_COMMENTS:
            raise ConfigError(f"there are more than {MAX_COMMENTS} comments", fix="delete or join some")

    def are_all_about(self, version: str) -> bool:
        return {self.version, *(each.version for each in self.comments)} == {version}


def follow_up_text(found: FoundRun, env: Mapping[str, str], said: Comments) -> str:
    """Return the text of one `continue` that holds all the comments. Refuses if the branch has moved."""
    diff = run_diff(found, env)
    if not diff.version:
        raise Refused(f"run {found.run.id} has put no change on a branch", code="not_found")
    if not said.are_all_about(diff.version):
        raise Refused(
            f"nothing was sent, because {diff.branch} has moved to {diff.version[:10]} since you looked; "
            "check your comments against it, and send them again",
            code="branch_changed",
        )
    quoted = []
    for comment in said.comments:
        part = diff.pinned(comment.pin)
        with part.opened() as trees:
            where = "" if part.tip == diff.tip else f", as of commit {part.tip[:10]}"
            quoted.append(_quoted(comment, trees, where))
    return _as_text(said.summary, quoted)


def denial_note(root: Root, env: Mapping[str, str], approval_id: str, said: Comments) -> str:
    """Return the comments as the reason for denying a patch. Refuses if the patch has been revised."""
    store = Store.of(root)
    approval = named_approval(store, approval_id)
    if not approval.proposal_id:
        raise Refused(f"{approval_id} is not about a patch, so it has no lines", code="not_found")
    place = store, root, env, approval.proposal_id
    latest = proposal_diff(*place)
    if not said.are_all_about(latest.version):
        raise Refused(
            f"nothing was sent, because the patch is at revision {latest.revision} now; "
            "check your comments against it, and send them again",
            code="stale_revision",
        )
    quoted = []
    for comment in said.comments:
        part = proposal_diff(*place, comment.pin)
        with part.opened() as trees:
            where = "" if part.pin == latest.pin else f", as of revision {part.revision}"
            quoted.append(_quoted(comment, trees, where))
    return _as_text(said.summary, quoted)


def _as_text(summary: str, quoted: Sequence[tuple[str, str]]) -> str:
    """Return the one text that the agents get. Its first line may become the subject of a commit."""
    parts = [summary.strip()]
    if quoted:
        paths = listing(dict.fromkeys(path for path, _ in quoted), 3)
        parts.append(f"Address {plural(len(quoted), 'review comment')} on {paths}.")
    parts += [f"Comment {number}, on {path}, {text}" for number, (path, text) in enumerate(quoted, start=1)]
    if not (text := well_formed("\n\n".join(filter(None, parts)))):
        raise ConfigError("there is nothing to send", fix="comment on a line, or write a summary")
    if len(text) > MAX_TEXT_CHARS:
        raise ConfigError(
            f"with their lines, the comments are over the limit of {MAX_TEXT_CHARS:,} characters",
            fix="shorten them, or send fewer",
        )
    return text


def _quoted(comment: LineComment, trees: TreeDiff, where: str) -> tuple[str, str]:
    """Return a comment's path, and its text under the lines that it is about."""
    file = trees.file(comment.file)
    path = escape_controls(display_path(file.path)).replace("\n", "\\n")
    every = [line for line in trees.read(file).lines if line.kind in SIGNS]
    first, last = sorted(_place(every, *end, path) for end in (comment.first, comment.last))
    if not comment.text.strip():
        raise ConfigError(f"a comment on {path} is empty", fix="write it, or delete it")
    lines = every[first : last + 1]
    if comment.first[0] == comment.last[0]:
        lines = [line for line in lines if line.number(comment.first[0])]
    code = [
        f"{SIGNS[line.kind]} {shortened(escape_controls(line.text), _MAX_QUOTED_CHARS)}" for line in lines
    ]
    if len(code) > _MAX_QUOTED_LINES:
        code[_MAX_QUOTED_LINES - 2 : -1] = [f"[{len(code) - _MAX_QUOTED_LINES + 1} more lines]"]
    # Indented, so that nothing in the code reads as the user's own words.
    block = textwrap.indent("\n".join(code), "    ")
    return path, f"{_numbers(lines)}{where}:\n\n{block}\n\n{comment.text.strip()}"


def _place(lines: Sequence[Line], side: Side, number: int, path: str) -> int:
    for at, line in enumerate(lines):
        if line.number(side) == number:
            return at
    raise ConfigError(f"the {side} version of {path} has no line {number}")


def _numbers(lines: Sequence[Line]) -> str:
    """Return "line 3", "lines 3 to 5" or, if all were removed, "removed line 3"."""
    kept = [line.new for line in lines if line.new]
    first, *others = kept or [line.old for line in lines if line.old]
    return ("" if kept else "removed ") + (f"lines {first} to {others[-1]}" if others else f"line {first}")
