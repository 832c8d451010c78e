"""Cutting a test off from every network."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def no_network():
    """Enter a namespace with only loopback. It holds for this thread, and for what the thread starts."""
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
