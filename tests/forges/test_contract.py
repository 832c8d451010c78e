"""What every `Forge` must do. Each test runs against a real Gitea, and against the stand-in for GitHub."""

import pytest

from roundtable.core.errors import GitError
from roundtable.forges.errors import ForgeDown, MissingRight, NotFound, Rejected, TokenRejected
from roundtable.forges.posts import LinePost, Post
from roundtable.workspace.git import Git
from tests.support.forges.front import Response
from tests.support.forges.hosted import OWNER, STRANGER, WRITER
from tests.support.waiting import until

pytestmark = pytest.mark.slow
FIXED = {"calc.py": "def add(a, b):\n    return a + b\n"}
MORE_THAN_A_PAGE = 7


def test_issues_and_who_may_write(hosted, tasks, connect):
    hosted.adopt(tasks)
    connection = connect()
    forge = connection.forge
    assert (connection.site.kind, connection.site.repository) == (hosted.kind, hosted.name)
    assert (forge.repository().default_branch, forge.repository().can_push) == ("main", True)
    people = (OWNER, WRITER, STRANGER, "nobody", "", "..", "a/b?c")
    assert [login for login in people if forge.can_write(login)] == [OWNER, WRITER]

    number = hosted.open_issue("Añadir is wrong", "line 1\r\nline 2", by=STRANGER)
    issue = forge.issue(number)
    assert (issue.title, issue.text, issue.author) == ("Añadir is wrong", "line 1\nline 2", STRANGER)
    assert (issue.is_open, issue.is_pull_request, issue.is_ours) == (True, False, False)
    assert connection.site.number_in(issue.url) == number
    assert forge.labelled_issues("good first") == []  # no such label exists yet

    others = [hosted.open_issue(f"Issue {index}") for index in range(MORE_THAN_A_PAGE)]
    for each in (*others[1:], number):
        hosted.label(each, "good first")
    hosted.close_issue(others[1])
    assert [each.number for each in forge.labelled_issues("good first")] == [number, *others[2:]]

    hosted.label(number, "bug", by=OWNER)
    hosted.unlabel(number, "good first")
    events = forge.label_events(number)
    assert [(each.label, each.is_added, each.actor) for each in events] == [
        ("good first", True, WRITER),
        ("bug", True, OWNER),
        ("good first", False, WRITER),
    ]
    hosted.edit_issue(number, body="Something else")
    assert forge.last_edit(number) >= events[-1].created_at

    for index in range(MORE_THAN_A_PAGE):
        hosted.comment(number, f"comment {index}", by=STRANGER)
    posted = forge.comment(number, Post(f"Ask @{WRITER}. Fixes #{others[0]}. {hosted.token}", key="run/1"))
    *theirs, ours = forge.comments(number)
    assert [(each.text, each.is_ours) for each in theirs] == [(f"comment {i}", False) for i in range(7)]
    assert (ours.id, ours.key, ours.author) == (posted.id, "run/1", OWNER)
    assert not any(word in ours.text for word in (f"@{WRITER}", f"#{others[0]}", hosted.token))


def test_a_pull_request_from_its_push_to_its_merge(hosted, tasks, connect):
    hosted.adopt(tasks)
    connection, branch = connect(), "roundtable/fix+é"
    forge, git = connection.forge, connection.with_token(Git(tasks.repo, tasks.env))
    issue, other = hosted.open_issue("Fix add"), hosted.open_issue("Another")
    tasks.commit(FIXED)
    commit = tasks.git("rev-parse", "HEAD").strip()
    git.run("push", "origin", f"HEAD:refs/heads/{branch}")
    assert forge.find_pull_request(branch) is None

    post = Post(f"It also fixes #{other}.\n\n```\ncloses #{other}", key="run", closes=issue)
    pull = forge.open_pull_request(branch, "main", f"Fix add, closes #{other}", post)
    assert (pull.state, pull.is_draft, pull.is_from_fork, pull.key) == ("open", False, False, "run")
    assert (pull.head_branch, pull.head_commit, pull.base_branch) == (branch, commit, "main")
    assert connection.site.number_in(pull.url) == pull.number
    assert forge.issue(pull.number).is_pull_request
    with pytest.raises(Rejected, match="already exists"):
        forge.open_pull_request(branch, "main", "Again", post)
    assert forge.find_pull_request(branch).number == pull.number
    longer = Post(post.text + " 😀" * 70_000, key="run", closes=issue)
    assert "its end is left out" in forge.update_pull_request(pull.number, longer).text

    assert forge.checks(commit) == []
    for index in range(MORE_THAN_A_PAGE):
        hosted.status(commit, "pending", f"ci/{index}")
    hosted.status(commit, "failure", "ci/0", "2 failed", url="https://ci.invalid/1")
    hosted.status(commit, "success", "ci/1")
    checks = {each.name: each for each in forge.checks(commit)}
    assert [checks[name].state for name in sorted(checks)] == ["failed", "passed", *["pending"] * 5]
    assert (checks["ci/0"].summary, forge.check_log(checks["ci/0"])) == ("2 failed", "")

    hosted.review(pull.number, "No", "changes_requested", [("calc.py", 2, "Name it")])
    for index in range(MORE_THAN_A_PAGE - 2):
        hosted.review(pull.number, f"Hello {index}", by=STRANGER)
    (asked,) = forge.line_comments(pull.number)
    assert (asked.author, asked.path, asked.line, asked.text) == (WRITER, "calc.py", 2, "Name it")
    assert "+    return a + b" in asked.diff_hunk
    hosted.comment_on_line(pull.number, "calc.py", 2, "I agree", by=OWNER)
    lines = [LinePost("calc.py", 1, Post("Here"))]
    review = forge.post_review(pull.number, commit, Post("Overall", key="review"), lines)
    hosted.review(pull.number, "A draft", "pending", [("calc.py", 1, "Not sent yet")], by=OWNER)
    with pytest.raises(Rejected, match="pending review"):  # the user's own draft must not be published
        forge.post_review(pull.number, commit, Post("Again"))

    first, *_, last = reviews = forge.reviews(pull.number)
    assert (first.state, first.author, first.commit, first.id) == (
        "changes_requested",
        WRITER,
        commit,
        asked.review_id,
    )
    assert (len(reviews), last.id, last.key, last.state) == (8, review.id, "review", "commented")
    _, reply, ours = forge.line_comments(pull.number)
    assert (reply.text, reply.thread_id, reply.line) == ("I agree", asked.id, 2)
    assert (ours.is_ours, ours.thread_id, ours.line, ours.review_id) == (True, ours.id, 1, review.id)

    hosted.merge(pull.number)
    assert forge.pull_request(pull.number).state == forge.find_pull_request(branch).state == "merged"
    if hosted.kind == "gitea":  # the stand-in does not read references
        assert [forge.issue(each).is_open for each in (issue, other)] == [False, True]


def test_a_fork_s_branch_is_not_ours(hosted, tasks, connect):
    hosted.adopt(tasks)
    forge = connect().forge
    theirs = hosted.open_pull_from_fork(FIXED, branch="work")
    assert forge.pull_request(theirs).is_from_fork
    assert forge.find_pull_request("work") is None

    hosted.push("work", FIXED)
    draft = forge.open_pull_request("work", "main", "x" * 1000, Post("Not done"), is_draft=True)
    hosted.close_issue(draft.number)
    found = forge.find_pull_request("work")
    assert (found.number, found.is_draft, found.state) == (draft.number, True, "closed")


def test_each_failure_is_named(hosted, tasks, connect):
    hosted.adopt(tasks)
    connection, number = connect(), hosted.open_issue("Fix add")
    forge, git = connection.forge, connection.with_token(Git(tasks.repo, tasks.env))
    for read in (forge.issue, forge.pull_request, forge.comments):
        with pytest.raises(NotFound, match="99"):
            read(99)
    with hosted.front.down(), pytest.raises(ForgeDown, match="503"):
        forge.issue(number)
    hosted.protect("locked")
    with pytest.raises(GitError, match=r"(?i)protected branch"):
        git.run("push", "origin", "main:locked")

    tasks.env[hosted.token_name] = hosted.token_of(WRITER, read_only=True)
    reader = connect().forge
    assert [login for login in (OWNER, WRITER, STRANGER) if reader.can_write(login)] == [OWNER, WRITER]
    assert (connection.token_may_push(), connect().token_may_push()) == (True, False)
    with pytest.raises(MissingRight, match=hosted.token_name):
        reader.comment(number, Post("Hello"))
    tasks.env[hosted.token_name] = hosted.token_of(STRANGER)
    assert not connect().forge.repository().can_push

    hosted.expire_token()
    with pytest.raises(TokenRejected, match=f"{hosted.token_name}, which has expired"):
        forge.issue(number)


def test_the_log_of_a_failed_job(hosted, tasks, connect):
    hosted.adopt(tasks)
    workflow = "name: CI\non: push\njobs: {test: {runs-on: tests, steps: [run: make]}}\n"
    commit, log = hosted.push("work", {".github/workflows/ci.yml": workflow}), "make\n1 failed\n"
    forge = connect().forge
    if hosted.kind == "gitea":
        until(lambda: forge.checks(commit), "the job to be pending")
        hosted.fail_next_job(log)
    else:
        hosted.job(commit, "failure", log=log)
    (check,) = forge.checks(commit)
    assert (check.state, forge.check_log(check).endswith("1 failed\n")) == ("failed", True)
    # That is what GitHub tells a fine-grained token, whatever its rights.
    refusal = Response.of(403, {"message": "Resource not accessible by personal access token"})
    with hosted.front.answering("check-runs", refusal):
        assert forge.checks(commit) == [check]


def test_doctor_is_content_with_a_good_token(hosted, tasks):
    hosted.adopt(tasks)
    tasks.save()
    checks = [each for each in tasks.cli("doctor", "--json")["checks"] if each["name"].startswith("forge")]
    assert [each["status"] for each in checks] == ["ok", "ok"]
    assert {request.method for request in hosted.front.requests} == {"GET"}


def test_gitea_s_half_posted_review_is_replaced(gitea, tasks, connect):
    gitea.adopt(tasks)
    commit = gitea.push("work", FIXED)
    connection, number = connect(), gitea.open_pull("work")
    gitea.review(number, "x", "pending", [("calc.py", 2, connection.sanitizer.body(Post("Here")))], by=OWNER)
    connection.forge.post_review(number, commit, Post("Overall"), [LinePost("calc.py", 2, Post("Here"))])
    assert (len(gitea.reviews(number)), len(gitea.line_comments(number))) == (1, 1)


def test_on_gitea_a_newer_request_for_changes_does_not_dismiss_the_one_before(gitea, tasks, connect):
    gitea.adopt(tasks).push("work", FIXED)
    number = gitea.open_pull("work")
    gitea.review(number, "Wrong", "changes_requested", by=OWNER)
    gitea.call(
        OWNER, "POST", f"pulls/{number}/reviews/{gitea.reviews(number)[0]['id']}/dismissals", message="No"
    )
    for text in ("One thing", "And another"):
        gitea.review(number, text, "changes_requested", by=OWNER)
    states = [each.state for each in connect().forge.reviews(number)]
    assert states == ["dismissed", "changes_requested", "changes_requested"]


def test_in_a_gitea_organization_a_team_can_make_someone_a_writer(gitea, tasks, connect):
    call, organization = gitea.server.call, gitea.name.replace("/", "-")
    gitea.call(OWNER, "DELETE", f"collaborators/{WRITER}")
    call(OWNER, "POST", "orgs", username=organization)
    name = gitea.call(OWNER, "POST", "transfer", new_owner=organization)["full_name"]
    tasks.git("remote", "add", "origin", f"{gitea.url}/{name}.git")

    def add_team(login, code):
        rights = {"repo.code": code, "repo.issues": "write", "repo.pulls": "write"}
        team = call(OWNER, "POST", f"orgs/{organization}/teams", name=code, units_map=rights)["id"]
        call(OWNER, "PUT", f"teams/{team}/members/{login}")
        call(OWNER, "PUT", f"teams/{team}/repos/{name}")

    def seen_by(login, *scopes):
        tasks.env["GITEA_TOKEN"] = gitea.token_of(login, *scopes)
        return connect().forge

    def writers(forge):
        return [login for login in (OWNER, WRITER, STRANGER, "nobody") if forge.can_write(login)]

    add_team(WRITER, code="write")
    assert writers(seen_by(OWNER)) == writers(seen_by(WRITER)) == [OWNER, WRITER]
    seen_by(WRITER).require_known_writers()

    add_team(STRANGER, code="read")  # now he can be assigned too
    assert writers(seen_by(OWNER, "read:organization")) == [OWNER, WRITER]
    assert seen_by(WRITER, "read:organization").can_write(WRITER)
    forge = seen_by(OWNER)
    assert not forge.can_write("nobody")
    for ask in (forge.require_known_writers, lambda: forge.can_write(STRANGER)):
        with pytest.raises(MissingRight, match="read:organization"):
            ask()
