"""Reading what a pull request asks of its run: writers' instructions, failed checks and conflicts."""

import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from roundtable.client.pull_requests.check_logs import useful_part
from roundtable.client.pull_requests.issues import fit_to_store
from roundtable.client.pull_requests.templates import TEXTS
from roundtable.core.text import clip, listing, one_line, shortened
from roundtable.forges.connect import Connection
from roundtable.forges.errors import MissingRight, NotFound
from roundtable.forges.posts import for_a_commit
from roundtable.forges.records import Check, LineComment, Written
from roundtable.journal.pull_requests import Feedback
from roundtable.workspace.git import display_path
from roundtable.workspace.merging import Merge

MAX_COMMENT_CHARS = 20_000
MAX_CONFLICT_CHARS = 30_000
MAX_ROUND_CHARS = 50_000  # whatever does not fit waits for the next round
_HUNK_LINES = 8
_COMMAND = re.compile(r"\s*/roundtable(?![\w-])[:,]?", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    """One piece of feedback, with what the agents are told of it."""

    feedback: Feedback
    subject: str  # of the commit, if this is all that it answers
    text: str


def new_requests(connection: Connection, number: int, head: str, done: Collection[str]) -> list[Request]:
    """Return the instructions and the failed checks whose keys are not `done`, as far as one round holds."""
    taken, room = list[Request](), MAX_ROUND_CHARS
    for source in (_instructions(connection, number, done), _failed_checks(connection, head, done)):
        for request in source:
            if (room := room - len(request.text)) < 0 and taken:
                return taken
            taken.append(request)
    return taken


def conflict(merge: Merge, other: str, key: str) -> Request:
    """Return the request to make again what a merge has left out. `other` names what is merged."""
    paths = _name(listing(map(display_path, merge.conflicts), 5))
    left_out = clip(merge.left_out, MAX_CONFLICT_CHARS)
    text = TEXTS.text("feedback.md", kind="conflict", other=other, left_out=left_out)
    feedback = Feedback(key=key, label=f"the conflict with {other} in `{paths}`")
    return Request(feedback, f"Resolve the conflict with {other}", text)


def requirement(requests: list[Request], connection: Connection) -> str:
    """Return the text for `continue`. Its first line becomes the subject of the commit."""
    subject = requests[0].subject if len(requests) == 1 else "Address the feedback on the pull request"
    texts = (request.text.strip() for request in requests)
    return fit_to_store("\n\n".join([for_a_commit(subject), *texts]), connection)


def _instructions(connection: Connection, number: int, done: Collection[str]) -> Iterator[Request]:
    """Yield each line comment, request for changes and `/roundtable` comment of a writer, oldest first."""
    forge = connection.forge
    can_write, reviews = functools.cache(forge.can_write), forge.reviews(number)
    dismissed = {each.id for each in reviews if each.state == "dismissed"}
    found: dict[str, Written] = {
        f"comment:{each.id}": each for each in forge.comments(number) if _COMMAND.match(each.text)
    }
    last_approval = {each.author: index for index, each in enumerate(reviews) if each.state == "approved"}
    for index, review in enumerate(reviews):
        is_withdrawn = last_approval.get(review.author, -1) > index
        asks_for_changes = review.state == "changes_requested" and not is_withdrawn
        if asks_for_changes or (_COMMAND.match(review.text) and review.id not in dismissed):
            found[f"review:{review.id}"] = review
    lines = {each.id: each for each in forge.line_comments(number)}
    found |= {f"line:{each.id}": each for each in lines.values() if each.review_id not in dismissed}
    for key, each in sorted(found.items(), key=lambda item: item[1].created_at):
        words = each.text[command.end() :] if (command := _COMMAND.match(each.text)) else each.text
        if key not in done and words.strip() and not each.is_ours and can_write(each.author):
            # "Please fix" under a finding of `review --post` means nothing without that finding.
            first = lines.get(each.thread_id) if isinstance(each, LineComment) else None
            is_a_reply = first and first is not each and first.is_ours and can_write(first.author)
            finding = first.text.partition("\n")[2].strip() if first and is_a_reply else ""
            words = shortened(connection.redact(words.strip()), MAX_COMMENT_CHARS)
            yield _instruction(key, each, words, shortened(finding, 4000))


def _instruction(key: str, written: Written, words: str, finding: str) -> Request:
    author = written.author
    if not isinstance(written, LineComment):
        what = key.partition(":")[0]
        text = TEXTS.text("feedback.md", kind="comment", author=author, words=words)
        feedback = Feedback(key=key, label=f"[{author}'s {what}]({written.url})")
        return Request(feedback, f"Address {author}'s {what}", text)
    path = _name(written.path)
    place = f"`{path}:{written.line}`" if written.line and not written.is_on_old_side else f"`{path}`"
    hunk = "\n".join(shortened(line, 400) for line in written.diff_hunk.rstrip().split("\n")[-_HUNK_LINES:])
    text = TEXTS.text(
        "feedback.md",
        kind="line_comment",
        author=author,
        words=words,
        place=place,
        hunk=hunk,
        finding=finding,
    )
    feedback = Feedback(key=key, label=f"[{author}'s comment]({written.url}) on {place}")
    return Request(feedback, f"Address {author}'s comment on {path}", text)


def _failed_checks(connection: Connection, head: str, done: Collection[str]) -> Iterator[Request]:
    """Yield the checks that have failed on a commit. One that is run again and fails again is not new."""
    for check in connection.forge.checks(head):
        name = _name(check.name)
        if check.state == "failed" and (key := f"check:{head}:{name}") not in done:
            summary = clip(connection.redact(check.summary.strip()), 2000)
            output = "\n\n".join(filter(None, [name, summary, _log_of(connection, check)]))
            text = TEXTS.text("feedback.md", kind="check", output=fit_to_store(output, connection))
            yield Request(Feedback(key=key, label=f"the failed check `{name}`"), "Fix a failing check", text)


def _log_of(connection: Connection, check: Check) -> str:
    try:
        return useful_part(connection.redact(connection.forge.check_log(check)))
    except (NotFound, MissingRight):
        return "[The log has expired, or the token may not read it.]"


def _name(text: str) -> str:
    """Return a path or a check's name as a short line that fits in a code span."""
    return one_line(text.replace("`", "'").replace("\0", ""), 200)
