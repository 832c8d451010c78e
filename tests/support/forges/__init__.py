"""Forges on loopback: a real Gitea, and a stand-in for GitHub. Both give a test a `Hosted` repository.

| Fixture | Is | Tier |
|---|---|---|
| `github` | The stand-in. Outside the quick tier, GitHub's OpenAPI description checks its traffic | Any |
| `gitea` | A new repository on the session's Gitea | Slow |
| `hosted` | Each of the two in turn | Slow |
"""

from contextlib import closing

import pytest


@pytest.fixture
def github(request, tmp_path_factory):
    from tests.support.forges.github import HostedOnGitHub

    is_described = any(request.node.get_closest_marker(tier) for tier in ("slow", "long"))
    with closing(HostedOnGitHub(tmp_path_factory.mktemp("github"), is_described=is_described)) as hosted:
        yield hosted


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    from tests.support.forges.gitea import GiteaServer

    with closing(GiteaServer(tmp_path_factory.mktemp("gitea"))) as server:
        server.start()
        yield server


@pytest.fixture
def gitea(gitea_server, tmp_path_factory):
    from tests.support.forges.gitea import HostedOnGitea

    with closing(HostedOnGitea(tmp_path_factory.mktemp("hosted"), gitea_server)) as hosted:
        yield hosted


@pytest.fixture(params=["github", "gitea"])
def hosted(request):
    return request.getfixturevalue(request.param)
