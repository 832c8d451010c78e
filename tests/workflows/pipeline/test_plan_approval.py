"""With `confirm_plan`, a pipeline builds nothing until the user has accepted its plan."""

import os
import pty

import pytest

from tests.support.waiting import until
from tests.workflows.pipeline.follow_ups import all_met, plan


def set_editor(project, script):
    """Make a shell script the user's editor. Its `$1` is the file."""
    editor = project.root / "my editor"
    editor.write_text(f"#!/bin/sh\n{script}\n")
    editor.chmod(0o755)
    project.env["EDITOR"] = f"'{editor}'"


def test_without_a_terminal_the_run_waits_is_revised_and_is_built(tasks, model):
    model.script("reviser", plan("Use the operator module."))
    model.script("validator", all_met)
    tasks.save()
    shown = tasks.cli("do", "Fix add", "--confirm-plan", expect=4).stdout
    assert shown.startswith("Waiting: ")
    assert "to build it: roundtable continue --run" in shown
    assert "1. Fix calc.py" in tasks.cli("plan").stdout

    waiting = tasks.go_on("No arithmetic, please", expect=4)
    assert (waiting["status"], waiting["branch"], waiting["problems"]) == ("waiting", None, [])
    assert "No arithmetic, please" in model.prompts("reviser")[0]
    assert tasks.cli("plan", "--json")["plan"]["summary"] == "Use the operator module."

    result = tasks.go_on()
    assert model.roles == ["proposer", "critic", "reviser", "engineer", "validator"]
    assert "Use the operator module." in model.prompts("engineer")[0]
    assert "The user accepted it." in result.report
    assert "is not waiting" in tasks.cli("plan", "--edit", expect=2).stderr


def test_an_edit_is_built_and_one_that_cannot_be_read_is_kept(project, model):
    project.config["confirm_plan"] = True
    project.run(expect=4)
    assert project.run("--resume", expect=4)["calls"] == 2
    project.cwd = project.repo

    set_editor(project, """sed -i 's/- Requirement 1/- Rekwirement 1/; s/Make add add/Mine/' "$1" """)
    refusal = project.cli("plan", "--edit", expect=2).stderr
    assert "line 7 is no acceptance criterion" in refusal
    assert "Your edit is kept" in refusal
    set_editor(project, "exit 1")
    assert "the editor failed" in project.cli("plan", "--edit", expect=2).stderr
    assert "Make add add." in project.cli("plan").stdout

    as_notepad_saves = r"""sed -i 's/$/\r/; 1s/^/\xef\xbb\xbf/' "$1"; printf '2. Add a docstring' >> "$1" """
    set_editor(project, f"""sed -i 's/Rekw/Requ/' "$1"; {as_notepad_saves}""")
    edited = project.cli("plan", "--edit", "--json")["plan"]
    assert (edited["summary"], edited["steps"]) == ("Mine.", ["Fix calc.py", "Add a docstring"])
    assert "2. Add a docstring" in project.cli("report", project.file).stdout
    project.cli("continue")
    assert "Mine.\n\n1. Fix calc.py\n2. Add a docstring\n" in model.prompts("engineer")[0]
    assert model.roles == ["proposer", "critic", "engineer", "validator", "synthesizer"]


def test_a_plan_made_at_autonomy_1_is_built_later_with_no_second_charge(project, model):
    project.write({"notes.txt": "not committed\n"})
    project.set(include_uncommitted=True)
    project.config["autonomy"] = 1
    engineer = project.config["agents"].pop("engineer")
    first = project.run()
    project.cli("clean", project.file)
    project.git("gc", "-q", "--prune=now")
    go_on = ("continue", "--run", first["run_id"], "--json")
    assert "with no engineer" in project.cli(*go_on, expect=2).stderr

    project.config["agents"]["engineer"] = engineer
    project.save()
    result = project.cli(*go_on)
    assert project.changed_on(result["branch"]) == ["calc.py", "notes.txt"]
    assert model.roles == ["proposer", "critic", "synthesizer", "engineer", "validator", "synthesizer"]


class Terminal:
    """A command whose input and progress are on a pseudo-terminal."""

    def __init__(self, project, *words):
        self._ours, theirs = pty.openpty()
        os.set_blocking(self._ours, False)
        project.command = ["sh", "-c", 'exec "$@" 2>&0', "sh", *project.command]
        self.running, self.screen, self._answered = project.launch(*words, stdin=theirs), "", 0
        os.close(theirs)

    def read(self):
        try:
            self.screen += os.read(self._ours, 2**16).decode(errors="replace")
        except OSError:  # nothing new, or the command has ended
            return self.screen
        return self.read()

    def wait_for(self, prompt):
        until(lambda: prompt in self.read()[self._answered :] or self.running.poll() is not None, prompt)
        assert self.running.poll() is None, self.screen

    def answer(self, prompt, line):
        self.wait_for(prompt)
        self._answered = len(self.screen)
        os.write(self._ours, f"{line}\n".encode())

    def finish(self, expect):
        until(lambda: self.read() and self.running.poll() is not None, "the command to end")
        os.close(self._ours)
        return self.running.finish(expect)


@pytest.mark.real_processes
def test_at_a_terminal_the_user_comments_edits_and_accepts(tasks, model):
    model.script("reviser", plan("Use the operator module."))
    set_editor(tasks, 'echo "Add a docstring" >> "$1"')
    tasks.save()
    terminal = Terminal(tasks, "do", "Fix add", "--confirm-plan", "--json")
    terminal.answer("[a]ccept", "")
    terminal.answer("[a]ccept", "c")
    terminal.answer("What should change", "No arithmetic, please")
    terminal.answer("[a]ccept", "e")
    terminal.answer("[a]ccept", "Accept")
    assert terminal.finish(0)["status"] == "succeeded"
    assert "Use the operator module.\n\n1. Fix calc.py\n2. Add a docstring\n" in model.prompts("engineer")[0]
    assert model.roles == ["proposer", "critic", "reviser", "engineer", "validator"]


@pytest.mark.long
@pytest.mark.real_processes
@pytest.mark.parametrize("how", ["s", "\x04", "a signal"])
def test_to_stop_at_a_terminal_leaves_the_run_waiting(project, model, how):
    project.config["confirm_plan"] = True
    project.save()
    terminal = Terminal(project, "run", project.file, "--json")
    if how == "a signal":
        terminal.wait_for("[a]ccept")
        terminal.running.terminate()
    else:
        terminal.answer("[a]ccept", how)
    assert terminal.finish(4)["status"] == "waiting"
    assert model.roles == ["proposer", "critic"]
