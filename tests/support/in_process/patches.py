"""Patches that tie the state of an OS process to the calling thread's `ThreadProcess`.

On a thread of the test itself, each of them behaves as the original does.
"""

import asyncio
import fcntl
import functools
import os
import signal
import sqlite3
import sys
import threading
from collections.abc import MutableMapping

from roundtable.client.interrupts import Interrupts
from roundtable_supervisor.client import Client
from tests.support.in_process.process import current


class _Environment(MutableMapping):
    """`os.environ`, as the calling thread's process has it."""

    def __init__(self, real):
        self._real = real

    @property
    def _own(self):
        return process.env if (process := current()) else self._real

    def __getitem__(self, name):
        return self._own[name]

    def __setitem__(self, name, value):
        self._own[name] = value

    def __delitem__(self, name):
        del self._own[name]

    def __iter__(self):
        return iter(self._own)

    def __len__(self):
        return len(self._own)

    def __or__(self, other):
        return self.copy() | dict(other)

    def __ior__(self, other):  # or `os.environ |= ...` would put a plain dict in this object's place
        self.update(other)
        return self

    def __ror__(self, other):
        return dict(other) | self.copy()

    def copy(self):
        return dict(self._own)


class _SysAttribute:
    """`sys.argv` or a standard stream, as the calling thread's process has it."""

    def __init__(self, name):
        self._name, self._real = name, getattr(sys, name)

    @property
    def _own(self):
        return process.sys_attributes.get(self._name, self._real) if (process := current()) else self._real

    def __getattr__(self, name):
        return getattr(self._own, name)

    def __getitem__(self, index):
        return self._own[index]

    def __iter__(self):
        return iter(self._own)

    def __len__(self):
        return len(self._own)

    def __bool__(self):
        return bool(self._own)


def route_streams():
    """Put the proxies in `sys`. pytest replaces the streams for each phase of a test, so repeat this then."""
    for name in ("argv", "stdin", "stdout", "stderr"):
        if not isinstance(getattr(sys, name), _SysAttribute):
            setattr(sys, name, _SysAttribute(name))


class _InterruptCount:
    """`Interrupts.count`, for the calling thread's process."""

    def __get__(self, instance, owner):
        return process.interrupts if (process := current()) else 0


def _start_thread(process, start, thread):
    if not hasattr(thread, "process"):
        process.adopt(thread)
    start(thread)


def _wait_for_event(process, wait, event, timeout=None):
    """Wake every second, because an exception from `raise_in` reaches only a thread that runs."""
    while timeout is None and not wait(event, 1):
        pass
    return wait(event, timeout)


def _set_signal_handler(process, _, signum, handler):
    previous = process.signal_handlers.get(signum, signal.SIG_DFL)
    process.signal_handlers[signum] = handler
    return previous


# The others note what an OS process would give up by exiting.


def _lock_file(process, flock, file, operation):
    flock(file, operation)
    if isinstance(file, int):
        process.locked_descriptors.add(file)


def _close_descriptor(process, close, descriptor):
    process.locked_descriptors.discard(descriptor)
    close(descriptor)


def _connect_to_sqlite(process, connect, *args, **options):
    db = connect(*args, **options | {"check_same_thread": False})
    process.at_exit.callback(db.close)
    return db


def _new_event_loop(process, new_event_loop):
    process.event_loops.append(loop := new_event_loop())
    return loop


def _new_client(process, initialise, client, *args, **options):
    initialise(client, *args, **options)
    process.clients.append(client)


def _in_a_process(replacement, original):
    """Return `original`, made to call `replacement(process, original, ...)` on a process's threads."""

    @functools.wraps(original)
    def patched(*args, **options):
        if process := current():
            return replacement(process, original, *args, **options)
        return original(*args, **options)

    return patched


def install(patch):
    for owner, name, replacement in [
        (threading.Thread, "start", _start_thread),
        (threading.Event, "wait", _wait_for_event),
        (signal, "signal", _set_signal_handler),
        (fcntl, "flock", _lock_file),
        (os, "close", _close_descriptor),
        (sqlite3, "connect", _connect_to_sqlite),
        (asyncio, "new_event_loop", _new_event_loop),
        (Client, "__init__", _new_client),
    ]:
        patch.setattr(owner, name, _in_a_process(replacement, getattr(owner, name)))
    patch.setattr(os, "environ", _Environment(os.environ))
    patch.setattr(Interrupts, "count", _InterruptCount())
