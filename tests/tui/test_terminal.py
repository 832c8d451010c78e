"""The real command in a real terminal."""

import contextlib
import re
import shlex
import shutil
import signal
import subprocess

import psutil
import pytest

from tests.support.scene import GOAL, set_the_scene, wait_for_the_middle
from tests.support.waiting import processes_with_home, until

pytestmark = pytest.mark.slow


class Tmux:
    def __init__(self, team, *arguments, **env):
        self._tmux = [shutil.which("tmux"), "-u", "-f", "/dev/null", "-S", team.root / "tmux"]
        self._env = team.env | {"SHELL": shutil.which("sh")} | env
        command = f"trap : INT; {shlex.join([*team.command, *arguments])}; echo exit status $?; cat"
        self.run("new-session", "-d", "-x", "80", "-y", "24", "-c", team.repo, command)

    def run(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], env=self._env, text=True)

    def press(self, *keys):
        self.run("send-keys", *keys)

    def sees(self, *texts):
        until(lambda: all(text in self.run("capture-pane", "-pJ") for text in texts), str(texts))

    def close(self):
        self.run("kill-server")


def test_run_opens_the_ui_and_goes_on_when_it_is_left(team):
    holds = set_the_scene(team)
    with contextlib.closing(Tmux(team, "run", "--goal", GOAL, "--auto", NO_COLOR="1")) as terminal:
        wait_for_the_middle(team, holds)
        terminal.sees("approve?  Let only owners export", "implement: Test the export", "/$5.00", "landed")
        colours = re.findall(r"\x1b\[[\d;]*?[34]8;2;(\d+);(\d+);(\d+)", terminal.run("capture-pane", "-pe"))
        assert all(len(set(colour)) == 1 for colour in colours)
        terminal.press("a", "Enter")
        terminal.sees("It is approved.")
        terminal.press("q")
        terminal.sees("The run goes on.")
        for hold in holds:
            hold.released.set()
        terminal.sees("exit status 0")
        assert "Done: 6 of 6 tasks landed" in terminal.run("capture-pane", "-pJ", "-S", "-")


def test_an_interactive_run_waits_in_the_ui_for_more_tasks(team):
    team.save()
    with contextlib.closing(Tmux(team, "run", "--goal", "Tidy up")) as terminal:
        for title in ("first", "second"):
            terminal.sees("Tidy up", "t Task")
            terminal.press("t", title, "Enter")
            terminal.sees(f"landed  {title}", "succeeded")
        terminal.press("q", "t")
        terminal.sees("Done: 2 of 2 tasks landed", "exit status 0")
        assert "Traceback" not in terminal.run("capture-pane", "-p", "-S", "-")


@pytest.mark.parametrize(
    ("arguments", "signum"), [(["ui"], signal.SIGTERM), (["run", "--goal", "Tidy up"], signal.SIGKILL)]
)
def test_a_ui_that_is_ended_by_a_signal_leaves_the_terminal_as_it_was(team, arguments, signum):
    team.save()
    with contextlib.closing(Tmux(team, *arguments)) as terminal:
        terminal.sees("t Task")
        shell = psutil.Process(int(terminal.run("display", "-p", "#{pane_pid}")))
        next(each for each in shell.children(recursive=True) if "ui" in each.cmdline()).send_signal(signum)
        terminal.sees("exit status 0" if arguments == ["ui"] else "The run goes on.")
        assert terminal.run("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}") == "001\n"
        terminal.press("echoed")
        terminal.sees("echoed")
        if arguments != ["ui"]:
            terminal.press("C-c")
            terminal.sees("exit status")


@pytest.mark.long
def test_a_task_that_the_ui_started_outlasts_its_terminal(tasks, model):
    tasks.save()
    model.script("engineer", turn := model.hold())
    with contextlib.closing(Tmux(tasks, "ui")) as terminal:
        terminal.sees("D Do")
        terminal.press("D", "Fix add", "Enter")
        terminal.sees("implement")
    turn.released.set()
    until(lambda: not processes_with_home(tasks.home), "the background command to end")
    assert tasks.query("SELECT status FROM runs") == [("succeeded",)]
