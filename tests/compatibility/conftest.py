"""Tests that today's code keeps the promises of every release: its stores, commands, tools and settings.

They use the product only as a user does, so they hold whatever becomes of the Python modules.
"""

import pytest

pytest.register_assert_rewrite("tests.compatibility.releases", "tests.compatibility.stores")

from tests.compatibility.releases import RELEASES, copy_with_reworded_prompts, extract  # noqa: E402


@pytest.fixture(scope="session", params=RELEASES.values())
def commit(request):
    """The commit of each release in turn."""
    return request.param


@pytest.fixture(scope="session")
def release(commit, tmp_path_factory):
    """A folder with the source code of the release."""
    return extract(commit, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def reworded(tmp_path_factory):
    """A folder with today's source code, in which the wording of every prompt has been changed."""
    return copy_with_reworded_prompts(tmp_path_factory.mktemp("reworded"))
