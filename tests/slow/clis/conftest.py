"""The real CLIs never meet the network: each test runs where loopback is all there is."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

import pytest

from tests.slow.clis.image import cell_of, contained
from tests.slow.clis.programs import PROGRAMS, install
from tests.slow.clis.seat import Seat
from tests.support.model import FakeModel
from tests.support.sandboxes import podman  # noqa: F401

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
libc = ctypes.CDLL(None, use_errno=True)


@pytest.fixture(autouse=True)
def loopback_only():
    """A new network namespace for this thread, and so for the threads and processes that it starts."""
    with Path("/proc/thread-self/ns/net").open() as outside:
        failed = libc.unshare(CLONE_NEWNET)
        assert not failed, f"no network namespace ({os.strerror(ctypes.get_errno())}); run this suite as root"
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            assert [name for _, name in socket.if_nameindex()] == ["lo"]
            yield
        finally:
            assert libc.setns(outside.fileno(), CLONE_NEWNET) == 0


@pytest.fixture
def model(loopback_only):
    model = FakeModel()
    yield model
    model.close()


@pytest.fixture(params=PROGRAMS)
def seat(request, project):
    """Also checks, after every test, that the user's files are as they were."""
    seat = Seat(install(request.param, project), project)
    before = seat.users_files()
    yield seat
    assert seat.users_files() == before


@pytest.fixture(params=PROGRAMS)
def boxed(request, project, podman):  # noqa: F811
    """A seat in a container. Also checks, after every test, that none is left."""
    yield Seat(contained(request.param, project, podman), project, cell_of(project, podman))
    assert podman.containers() == []
