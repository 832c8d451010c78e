"""A `roundtable` command on a thread, with the part of `subprocess.Popen` that tests use."""

import contextlib
import os
import signal
import sys
import traceback
from pathlib import Path

from roundtable.cli import execute
from tests.support.in_process.patches import route_streams
from tests.support.in_process.process import ThreadProcess


class InProcessCommand:
    """A running command. Its exit status is that of `roundtable.cli.execute`."""

    def __init__(self, args, *, cwd, env, stdout, stderr):
        """Start the command. `stdout` and `stderr` are paths, and its input is empty."""
        self.returncode = None
        with contextlib.ExitStack() as files:
            self._process = ThreadProcess(
                {name: os.fsdecode(value) for name, value in env.items()},
                argv=["roundtable", *map(os.fsdecode, args)],
                stdin=files.enter_context(Path(os.devnull).open(encoding="utf-8")),
                stdout=files.enter_context(stdout.open("w", 1, "utf-8", "replace")),
                stderr=files.enter_context(stderr.open("w", 1, "utf-8", "replace")),
            )
            self._process.at_exit.push(files.pop_all())
        route_streams()
        os.chdir(cwd)  # conftest.py changes back after the test
        self._process.start(self._run)

    @property
    def pid(self):
        raise AssertionError("a command in process has no pid; mark the test `real_processes`")

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.main_thread.join(timeout)
        assert self.returncode is not None, f"the command has not ended after {timeout} s"
        return self.returncode

    def send_signal(self, signum):
        """Deliver Ctrl-C, or a signal that the command handles. Other signals need a real process."""
        usual = signal.default_int_handler if signum == signal.SIGINT else None
        handler = self._process.signal_handlers.get(signum, usual)
        assert handler, f"a command in process cannot take {signum!r}; mark the test `real_processes`"
        if handler is signal.default_int_handler:
            self._process.raise_in(self._process.main_thread, KeyboardInterrupt)
        else:
            self._process.interrupts += 1

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def end(self):
        """End the command if it still runs, as repeated Ctrl-C would."""
        while self.returncode is None:
            self.send_signal(signal.SIGINT)
            self._process.main_thread.join(2)

    def _run(self):
        status = 1
        try:
            status = execute()
        except SystemExit as end:
            status = end.code or 0
        except KeyboardInterrupt:
            status = 130
        except Exception:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            self.returncode = status
