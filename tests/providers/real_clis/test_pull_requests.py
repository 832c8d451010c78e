"""From an issue to a merged pull request: real CLIs change published projects, on a real Gitea."""

from contextlib import closing

import pytest

from tests.providers.real_clis.test_do import case, downloaded, script  # noqa: F401
from tests.support.forges.gitea import GiteaServer, HostedOnGitea
from tests.support.pull_requests import meets_all
from tests.support.waiting import until

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


@pytest.fixture
def own_gitea(tmp_path_factory):
    """The session's Gitea would be outside this test's network namespace."""
    with closing(GiteaServer(tmp_path_factory.mktemp("gitea"))) as server:
        server.start()
        with closing(HostedOnGitea(tmp_path_factory.mktemp("hosted"), server)) as hosted:
            yield hosted


def test_an_issue_is_done_reviewed_and_merged(tasks, case, own_gitea):  # noqa: F811
    gitea = own_gitea.adopt(tasks)
    issue = gitea.open_issue("Add `answer`", "It should return 42.")
    script(tasks, case, "answer")
    first = tasks.cli("do", "--issue", str(issue), "--pr", "--json")
    number, branch = first["pr"]["number"], first["branch"]

    script(tasks, case, "another")
    tasks.model.script("validator", meets_all)
    gitea.comment(number, "/roundtable Add `another` that does the same")
    gitea.status(gitea.branches()[branch], "failure", description="another is missing")
    tasks.cli("pr", "--once")
    (reply,) = [each["body"] for each in gitea.comments(number)[1:]]
    assert "fail_to_pass" in reply
    gitea.merge(number)
    assert tasks.cli("pr", "--follow", "--json")["state"] == "merged"
    until(lambda: gitea.issue(issue)["state"] == "closed", "the merge to close the issue")
    assert not any(gitea.token in str(request.body) for request in tasks.model.requests)
