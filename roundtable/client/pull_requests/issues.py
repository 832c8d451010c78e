"""Making a task from an issue. Only the words of those who may write to the repository are instructions."""

import functools
from dataclasses import replace

from roundtable.client.launch.task import MAX_TASK_CHARS, TaskRequest
from roundtable.client.pull_requests.templates import TEXTS
from roundtable.config.task import TaskIssue
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line, well_formed
from roundtable.forges.connect import Connection
from roundtable.forges.errors import NotFound
from roundtable.forges.records import Issue


def read_issue(connection: Connection, reference: str) -> Issue:
    """Return the open issue with a number or an address, or raise `ConfigError`."""
    number = connection.site.number_in(reference)
    try:
        issue = connection.forge.issue(number)
    except NotFound:
        connection.forge.repository()  # it raises if the token cannot see the repository at all
        raise ConfigError(f"{connection.site.repository} has no issue {number}", code="not_found") from None
    if issue.is_pull_request:
        raise ConfigError(f"{number} is a pull request, and not an issue", fix="see `roundtable review --pr`")
    if not issue.is_open:
        raise ConfigError(f"issue {number} is closed", fix="reopen it first")
    return issue


def with_issue(request: TaskRequest, connection: Connection, issue: Issue) -> TaskRequest:
    """Return a request whose task is the issue with its writers' comments, and then the request's own text.

    If the issue's author may not write to the repository, the run can only start in a sandbox.
    """
    forge = connection.forge
    can_write = functools.cache(forge.can_write)
    is_by_a_stranger = not can_write(issue.author)
    text = TEXTS.text(
        "issue.md",
        issue=issue,
        is_by_a_stranger=is_by_a_stranger,
        comments=[
            each for each in forge.comments(issue.number) if not each.is_ours and can_write(each.author)
        ],
        own_words=request.text.strip(),
    )
    if len(text) > MAX_TASK_CHARS:
        raise ConfigError(
            f"issue {issue.number} and its comments are over the limit of {MAX_TASK_CHARS:,} characters",
            fix='shorten them, or give the task in your own words with `roundtable do "TASK"`',
        )
    source = TaskIssue(
        repository=connection.site.repository_url,
        number=issue.number,
        title=one_line(connection.redact(issue.title)),
        is_by_a_stranger=is_by_a_stranger,
    )
    return replace(request, text=fit_to_store(text, connection), issue=source, forge_keys=connection.run_keys)


def fit_to_store(text: str, connection: Connection) -> str:
    """Return text from a forge as valid Unicode, with plain line ends and with no NUL or secret."""
    return connection.redact(well_formed(text).replace("\r\n", "\n").replace("\0", "")).strip()
