"""Paging, rate limits, conditional requests, size limits and redirects, against the stand-in for GitHub."""

import time
from contextlib import closing

import pytest

from roundtable.core.errors import GitError
from roundtable.core.outages import outage_in
from roundtable.forges import api
from roundtable.forges.errors import ForgeDown, ForgeError
from roundtable.forges.posts import Post
from roundtable.workspace.git import Git
from tests.support.forges.front import Front, Response
from tests.support.forges.hosted import STRANGER, WRITER


@pytest.fixture
def forge(github, tasks, connect):
    github.adopt(tasks).open_issue("Fix add")
    return connect().forge


@pytest.fixture
def elsewhere():
    with closing(Front(lambda request: Response.of(200, []))) as server:
        yield server


def test_a_second_look_is_conditional_and_misses_nothing(github, forge, monkeypatch):
    monkeypatch.setattr(forge, "page_size", {"per_page": 2})
    for count in range(1, 6):
        github.comment(1, f"comment {count}")
        assert len(forge.comments(1)) == count
    github.front.requests.clear()
    assert len(forge.comments(1)) == 5
    assert [request.status for request in github.front.requests] == [304, 304, 304]


def test_pages_with_no_link_are_found_by_their_total_count(github, forge):
    for count in range(5):
        github.comment(1, str(count))

    def counted(request):
        start = 2 * (int(request.query.get("page", 1)) - 1)
        return Response.of(200, github.comments(1)[start : start + 2], x_total_count=5)

    with github.front.answering("comments", counted):
        assert [each.text for each in forge.comments(1)] == list("01234")
    with github.front.answering("comments", Response.of(200, github.comments(1), x_total_count=9)):
        assert len(forge.comments(1)) == 5  # this server ignores `page`


def test_who_counts_as_a_writer_when_the_forge_does_not_say(github, forge, tasks, connect):
    repository = {"full_name": github.name, "default_branch": "main", "archived": False}
    for as_told_to_an_app in ({}, {"permissions": {"admin": False, "push": False, "pull": False}}):
        with github.front.answering("calc$", Response.of(200, repository | as_told_to_an_app)):
            assert forge.repository().can_push
    imported = Response.of(200, github.issue(1) | {"original_author": "someone-elsewhere"})
    with github.front.answering("issues/1$", imported):
        assert not forge.can_write(forge.issue(1).author)
    tasks.env[github.token_name] = github.token_of(STRANGER)
    assert not connect().forge.can_write(WRITER)


def test_a_full_page_of_checks_does_not_hide_the_next(github, forge, monkeypatch):
    monkeypatch.setattr(forge, "page_size", {"per_page": 2})
    for count in range(1, 4):
        github.status("abc", "success", f"ci/{count}")
        assert len(forge.checks("abc")) == count


@pytest.mark.parametrize(
    ("status", "headers", "wait_s"),
    [
        (429, {"retry_after": 120}, 120),
        (403, {"x_ratelimit_remaining": 0, "x_ratelimit_reset": 1_000_599}, 600),
        (403, {}, 60),
        (429, {"retry_after": 10**8}, 3600),
    ],
)
def test_nothing_is_sent_while_the_rate_is_limited(github, forge, monkeypatch, status, headers, wait_s):
    now = [1_000_000]
    monkeypatch.setattr(api, "time", type("Clock", (), {"time": lambda: now[0], "sleep": time.sleep}))
    github.front.requests.clear()
    refusal = Response.of(status, {"message": "You have exceeded a secondary rate limit"}, **headers)
    with github.front.answering("", refusal), pytest.raises(ForgeDown) as first:
        forge.issue(1)
    now[0] += wait_s - 1
    with pytest.raises(ForgeDown, match="limits the rate") as second:
        forge.comment(1, Post("Hello"))
    assert (first.value.retry_after_s, second.value.retry_after_s) == (wait_s, 1)
    assert (len(github.front.requests), outage_in(first.value).code) == (1, "forge_down")
    now[0] += 1
    assert forge.issue(1).title == "Fix add"


def test_the_token_goes_to_no_other_server(github, forge, elsewhere, tasks, connect):
    git = connect().with_token(Git(tasks.repo, tasks.env))
    moved = Response(307, headers={"location": f"{elsewhere.url}/x?key=1"})
    with github.front.answering("", moved):
        with pytest.raises(ForgeError, match=r"redirects to http://127\.0\.0\.1/x;"):
            forge.issue(1)
        with pytest.raises(GitError, match="307"):
            git.run("fetch", "origin")
    link = f'<{elsewhere.url}/comments?page=2>; rel="next"'
    github.comment(1, "Hello")

    def linked(request):
        return Response.of(200, [] if "page" in request.query else github.comments(1), link=link)

    with github.front.answering("comments", linked):
        assert len(forge.comments(1)) == 1
    assert (elsewhere.requests, github.front.requests[-1].query) == ([], {"page": "2"})


def test_a_renamed_repository_is_followed(github, forge):
    def moved(request):
        return Response(301, headers={"location": f"/api/v3/repos/{github.name}/issues/1"})

    with github.front.answering("issues/7", moved):
        assert forge.issue(7).number == 1
        with pytest.raises(ForgeError, match="has moved"):  # a client would make it a GET
            forge.comment(7, Post("Hello"))
    with github.front.answering("", moved), pytest.raises(ForgeError, match="more than 5 times"):
        forge.issue(1)


def test_the_end_of_a_job_s_log_is_fetched_without_the_token(github, forge):
    github.job("abc", "failure", "test", log="noise\n" * 400_000 + f"token {github.token}\n1 failed\n")
    github.job("abc", "timed_out", "expired")
    github.job("abc", None, "running")
    github.job("abc", "cancelled", "old")
    test, expired, *_ = checks = forge.checks("abc")
    assert [each.state for each in checks] == ["failed", "failed", "pending", "cancelled"]
    log = forge.check_log(test)  # the storage fails the test if it is sent a token
    assert log.endswith("token [redacted:forge token]\n1 failed\n")
    assert len(log) <= api.KEPT_LOG_BYTES
    assert forge.check_log(expired) == ""
    with github.api.storage.answering("", None):  # as behind a firewall
        assert forge.check_log(test) == ""


def test_an_edit_is_told_from_other_changes(github, forge):
    github.comment(1, "Hello")
    assert forge.last_edit(1) is None
    for fields in ({"title": "Other"}, {"body": "Other"}):
        github.label(1, "go")
        github.edit_issue(1, **fields)
        assert forge.last_edit(1) > forge.label_events(1)[-1].created_at
    limited = Response.of(200, {"errors": [{"type": "RATE_LIMITED", "message": "Slow down"}]})
    with github.front.answering("graphql", limited), pytest.raises(ForgeDown):
        forge.last_edit(1)


def test_a_bad_reply_is_a_clear_error(github, forge, monkeypatch):
    monkeypatch.setattr(api, "MAX_REPLY_BYTES", 2**20)
    monkeypatch.setattr(api, "MAX_PAGES", 3)
    github.comment(1, "Hello")
    for response, message in [
        (None, "cannot be reached"),
        (Response(200, b"<html>Sign in</html>"), "not what its API describes"),
        (Response(200, b"[" * 100_000), "not what its API describes"),
        (Response.of(200, [{"user": 7}]), "not what its API describes"),
        (Response(200, b" " * 2**21), "over the limit of 1 MiB"),
        (Response.of(200, github.comments(1), link='<?page=2>; rel="next"'), "more than 3 pages"),
        (Response.of(422, {"message": f"\x1b[2J {github.token}"}), r"\\x1b\[2J \[redacted"),
    ]:
        with github.front.answering("", response), pytest.raises(ForgeError, match=message):
            forge.comments(1)
    github.comment(1, "half \ud83d")
    assert forge.comments(1)[-1].text == "half \ufffd"
