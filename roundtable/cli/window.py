"""The UI that an interactive `run` opens. As a process of its own, it cannot slow or end the run."""

import os
import subprocess
import sys
from collections.abc import Mapping

from roundtable.cli.common import Terminal, say
from roundtable.root import Root


def has_a_terminal(env: Mapping[str, str]) -> bool:
    return os.isatty(0) and os.isatty(1) and os.isatty(2) and env.get("TERM") != "dumb"


class Window:
    """While it is open, this command prints nothing."""

    def __init__(self, root: Root, env: Mapping[str, str], run_id: str) -> None:
        far_end, self._lifeline = os.pipe()
        options = ["--root", str(root.path), f"--run={run_id}", "--lifeline", str(far_end)]
        command = [sys.executable, "-Pm", "roundtable", "ui", *options]
        self._process = subprocess.Popen(command, env=env, pass_fds=[far_end])
        os.close(far_end)
        Terminal.is_taken = True

    def is_open(self, goes_on: bool = True) -> bool:
        """Call this often: it also notices that the user has left."""
        if Terminal.is_taken and self._process.poll() is not None:
            Terminal.is_taken = False
            if goes_on:
                say("The run goes on. Ctrl-C stops this command, and `roundtable ui` shows the table again.")
        return Terminal.is_taken

    def close(self) -> None:
        os.close(self._lifeline)
        try:
            self._process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        Terminal.is_taken = False
