"""A stand-in for an OS process: a group of threads with its own environment, streams and signals.

A thread belongs to the group of the thread that started it. `os.environ`, `sys.argv` and the standard streams
are replaced by proxies that answer for the calling thread's group. The working folder is still shared by all.
"""

import asyncio
import contextlib
import ctypes
import gc
import os
import signal
import sqlite3
import sys
import threading
import traceback
from collections.abc import MutableMapping

import psutil

from roundtable.client.interrupts import Interrupts
from roundtable_supervisor.client import Client

_crashes = []  # tracebacks of the exceptions that would have ended a real process


class ThreadProcess:
    """A group of threads that start, fail and end together."""

    def __init__(self, env, **sys_attributes):
        """`sys_attributes` can be argv, stdin, stdout and stderr."""
        self.env, self.sys_attributes = dict(env), sys_attributes
        self.signal_handlers, self.interrupts = {}, 0
        self.event_loops, self.clients = [], []
        self.at_exit = contextlib.ExitStack()  # closed by the last thread to end
        self.has_ended = False
        self._threads, self._lock = set(), threading.RLock()

    def start(self, main):
        """Run `main` on the group's first thread. When it returns, the other threads are ended."""

        def run():
            try:
                main()
            finally:
                self._end_other_threads()

        self.main_thread = threading.Thread(target=run, daemon=True)
        self.adopt(self.main_thread)
        self.main_thread.start()

    def adopt(self, thread):
        """Make a thread that has not started yet a member of the group."""
        run = thread.run

        def run_as_member():
            with contextlib.suppress(SystemExit):
                try:
                    if not self.has_ended:
                        with self._lock:
                            self._threads.add(thread)
                        run()
                except BaseException as error:
                    if not self.has_ended:
                        self.on_exception(error)
                finally:
                    self._leave(thread)

        thread.process, thread.run = self, run_as_member

    def on_exception(self, error):
        """Handle an exception that has ended one of the threads."""
        _crashes.append("".join(traceback.format_exception(error)))

    def raise_in(self, thread, exception_type):
        """Raise an exception in a member, as soon as it next runs Python code."""
        with self._lock:
            if thread in self._threads:
                set_exception = ctypes.pythonapi.PyThreadState_SetAsyncExc
                set_exception(ctypes.c_ulong(thread.ident), ctypes.py_object(exception_type))

    def _end_other_threads(self):
        """End the threads that count on their process's exit, such as timers and servers."""
        self.has_ended = True
        for loop in filter(asyncio.BaseEventLoop.is_running, self.event_loops):
            _stop_servers(loop)
        with self._lock:
            for thread in self._threads - {self.main_thread}:
                self.raise_in(thread, SystemExit)
        for client in self.clients:
            client.close()

    def _leave(self, thread):
        with self._lock:
            self._threads.discard(thread)
            if self._threads or not self.has_ended:
                return
        for client in self.clients:  # a call that was in flight has given its connection back by now
            client.close()
        self.at_exit.close()


def _stop_servers(loop):
    """Cancel the tasks of a loop that runs on another thread, and close its sockets."""
    thread = next(each for each in threading.enumerate() if each.ident == loop._thread_id)

    def cancel():
        for key in list(loop._selector.get_map().values()):
            owner = getattr(key.data[0] and key.data[0]._callback, "__self__", None)
            if isinstance(owner, asyncio.Transport):
                owner.abort()
        for task in asyncio.all_tasks(loop):
            task.cancel()

    loop.call_soon_threadsafe(cancel)
    thread.join(5)
    if not loop.is_running():
        loop.close()


def assert_nothing_crashed():
    """Fail if an exception has ended a thread of a `ThreadProcess` since this was last called."""
    crashes = [_crashes.pop(0) for _ in range(len(_crashes))]
    assert not crashes, "\n".join(crashes)


def close_leftover_descriptors():
    """Collect garbage once many descriptors are open. Some, such as a mailbox's pipe, close only then."""
    if psutil.Process().num_fds() > 400:
        gc.collect()


def current():
    """Return the calling thread's `ThreadProcess`, or None on a thread of the test itself."""
    return getattr(threading.current_thread(), "process", None)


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


def route_streams():
    """Put the proxies in `sys`. pytest replaces the streams for each phase of a test, so repeat this then."""
    for name in ("argv", "stdin", "stdout", "stderr"):
        if not isinstance(getattr(sys, name), _SysAttribute):
            setattr(sys, name, _SysAttribute(name))


class _InterruptCount:
    """`Interrupts.count`, for the calling thread's process."""

    def __get__(self, instance, owner):
        return process.interrupts if (process := current()) else 0


def install(patch):
    start_thread, wait, set_handler = threading.Thread.start, threading.Event.wait, signal.signal
    new_event_loop, create_client, connect = asyncio.new_event_loop, Client.__init__, sqlite3.connect

    def start_in_process(thread):
        if (process := current()) and not hasattr(thread, "process"):
            process.adopt(thread)
        start_thread(thread)

    def wait_in_slices(event, timeout=None):
        """Wake every second, because an exception from `raise_in` reaches only a thread that runs."""
        while timeout is None and current() and not wait(event, 1):
            pass
        return wait(event, timeout)

    def set_handler_in_process(signum, handler):
        if not (process := current()):
            return set_handler(signum, handler)
        process.signal_handlers[signum] = handler
        return signal.SIG_DFL

    def new_event_loop_in_process():
        loop = new_event_loop()
        if process := current():
            process.event_loops.append(loop)
        return loop

    def create_client_in_process(client, *args, **options):
        create_client(client, *args, **options)
        if process := current():
            process.clients.append(client)

    def connect_in_process(*args, **options):
        if not (process := current()):
            return connect(*args, **options)
        db = connect(*args, **options | {"check_same_thread": False})
        process.at_exit.callback(db.close)
        return db

    patch.setattr(sqlite3, "connect", connect_in_process)
    patch.setattr(threading.Thread, "start", start_in_process)
    patch.setattr(threading.Event, "wait", wait_in_slices)
    patch.setattr(signal, "signal", set_handler_in_process)
    patch.setattr(asyncio, "new_event_loop", new_event_loop_in_process)
    patch.setattr(Client, "__init__", create_client_in_process)
    patch.setattr(os, "environ", _Environment(os.environ))
    patch.setattr(Interrupts, "count", _InterruptCount())
