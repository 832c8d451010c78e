import pytest

from tests.support.sandboxes import offer_bwrap


@pytest.fixture(
    params=["bubblewrap", *(pytest.param(name, marks=pytest.mark.slow) for name in ("podman", "docker"))]
)
def confine(request):
    """Gives a project what it needs for each kind of sandbox in turn, and returns its `sandbox` settings."""

    def confine(project):
        if request.param == "bubblewrap":
            offer_bwrap(project)
            return {"kind": "bubblewrap"}
        engine = request.getfixturevalue(request.param)
        project.env |= engine.env
        return {"kind": "container", "image": engine.debian()}

    return confine
