from tests.support.sandboxes import podman  # noqa: F401
