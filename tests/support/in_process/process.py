"""A stand-in for an OS process: a group of threads with its own environment, streams and signals.

A thread belongs to the group of the thread that started it. `patches` makes the standard library answer for
the calling thread's group. The working folder is still shared by all.
"""

import asyncio
import contextlib
import ctypes
import gc
import os
import threading
import traceback

import psutil

_crashes = []  # tracebacks of the exceptions that would have ended a real process


class ThreadProcess:
    """A group of threads that start, fail and end together."""

    def __init__(self, env, **sys_attributes):
        """Make a group with no threads. `sys_attributes` can be argv, stdin, stdout and stderr."""
        self.env, self.sys_attributes = dict(env), sys_attributes
        self.signal_handlers, self.interrupts = {}, 0
        self.event_loops, self.clients, self.locked_descriptors = [], [], set()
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
                    with self._lock:
                        self._threads.add(thread)
                    if not self.has_ended:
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
            if thread in self._threads and thread.is_alive():  # a dead thread's id may be another's by now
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
        """Take an ending thread out of the group. The last one closes what the group has left open."""
        with self._lock:
            self._threads.discard(thread)
            if self._threads or not self.has_ended:
                return
        for client in self.clients:  # a call that was in flight has given its connection back by now
            client.close()
        while self.locked_descriptors:
            os.close(self.locked_descriptors.pop())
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
        gc.freeze()  # what is left is nearly all modules, which the next collection can pass over


def current():
    """Return the calling thread's `ThreadProcess`, or None on a thread of the test itself."""
    return getattr(threading.current_thread(), "process", None)
