"""The terminal UI that an interactive `run` opens.

It is a separate process, so it cannot slow or end the run.
"""

import contextlib
import os
import subprocess
import sys
import termios
from collections.abc import Mapping

from roundtable.cli.output import Terminal, say
from roundtable.config.root import Root

# Turns off mouse, focus, paste and key reports, turns on wrapping and the cursor, and shows the main screen.
_PLAIN = "\x1b[?1000;1003;1004;1006;1015;2004l\x1b[<u\x1b[?7;25h\x1b[0m\x1b[?1049l"


def has_a_terminal(env: Mapping[str, str]) -> bool:
    return os.isatty(0) and os.isatty(1) and os.isatty(2) and env.get("TERM") != "dumb"


class UiProcess:
    """A running `roundtable ui`. While it is open, this command prints nothing."""

    def __init__(self, root: Root, env: Mapping[str, str], run_id: str) -> None:
        far_end, self._lifeline = os.pipe()
        options = ["--root", str(root.path), f"--run={run_id}", "--lifeline", str(far_end)]
        command = [sys.executable, "-Pm", "roundtable", "ui", *options]
        self._modes = termios.tcgetattr(0)
        self._process = subprocess.Popen(command, env=env, pass_fds=[far_end])
        os.close(far_end)
        Terminal.is_taken = True

    def is_open(self, run_continues: bool = True) -> bool:
        """Return whether the UI is still open.

        Call this often: once the UI has closed, it also restores the terminal and, if `run_continues`, tells
        the user that the run goes on.
        """
        if Terminal.is_taken and self._process.poll() is not None:
            self._restore_terminal()
            if run_continues:
                say("The run goes on. Ctrl-C stops this command, and `roundtable ui` shows the table again.")
        return Terminal.is_taken

    def close(self) -> None:
        os.close(self._lifeline)
        try:
            self._process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._restore_terminal()

    def _restore_terminal(self) -> None:
        """Let this command print again, and reset the terminal if the UI was killed and left it raw."""
        if Terminal.is_taken and self._process.returncode < 0:
            with contextlib.suppress(OSError, termios.error):  # the terminal may be gone too
                termios.tcsetattr(0, termios.TCSAFLUSH, self._modes)
                os.write(2, _PLAIN.encode())
        Terminal.is_taken = False
