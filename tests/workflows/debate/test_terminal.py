"""`roundtable debate` on its own, and the commands that read a debate back."""

import contextlib
import os
import pty
import signal
import subprocess

import pytest

from tests.support.model import Error
from tests.support.project import KEY, stored_bytes
from tests.support.waiting import until
from tests.workflows.debate.helpers import turns_of


def test_turns_stream_into_a_pipe_and_the_debate_can_be_read_back(table):
    hold = table.model.hold("Spaces.\x1b[2J")
    table.script(bob=[hold])
    table.commit({})
    running = table.launch("debate", "Tabs or spaces?", "--agents", "ann, bob", "--save", "../out/verdict.md")
    hold.wait()
    until(lambda: "ann-says-1" in running.output, "the first turn to be shown")
    [listed] = table.cli("debates", "--json").json
    session = listed["sessionID"]
    assert (listed["status"], listed["phase"], session in running.progress) == ("running", "debating", True)
    table.cli("say", "--run", session, "Mind Makefiles.")
    hold.released.set()
    assert running.finish(0).stdout == (
        "── ann, round 1\nann-says-1\n\n── bob, round 1\nSpaces.\\x1b[2J\n\n"
        "── Interjection\nMind Makefiles.\n\n── Summary\nThey agree.\n\n"
    )
    assert (table.root / "out/verdict.md").read_text() == "They agree.\n"
    assert table.git("status", "--porcelain") == ""

    readers = {name: table.launch(name) for name in ("debates", "runs", "report", "audit", "clean")}
    shown = {name: reader.finish(0).stdout for name, reader in readers.items()}
    assert shown["debates"].split()[5:] == [session, "succeeded", "1/1", "ann→bob", "Tabs", "or", "spaces?"]
    assert shown["runs"].splitlines()[1].split()[:3] == [session, "succeeded", "3"]
    assert shown["report"].startswith("# Tabs or spaces?\n")
    assert "### ann, round 1\n\nann-says-1" in shown["report"]
    assert shown["audit"].count("--- reply (answered)") == 3
    assert shown["clean"] == "Nothing to clean.\n"


def test_a_debate_succeeds_when_nobody_reads_its_output(served):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*served.command, "debate", "Tabs?", "--agents", "ann,bob"]
    done = subprocess.run(command, cwd=served.repo, env=served.env, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, b"Broken" in done.stderr) == (0, False)
    assert served.speakers == ["ann", "bob", "observer"]


def test_ctrl_c_cancels_and_a_resume_repeats_no_finished_turn(table):
    hold = table.model.hold()
    table.script(bob=[hold])
    running = table.launch("debate", "Tabs or spaces?", "--agents", "ann,bob", "--json")
    hold.wait()
    running.send_signal(signal.SIGINT)
    stopped = running.finish(130)
    assert (stopped["status"], turns_of(stopped)) == ("cancelled", [("ann", 1)])
    assert f"roundtable debate --resume {stopped['sessionID']}" in stopped.stderr
    table.assert_nothing_is_left()
    result = table.cli("debate", "--resume", stopped["sessionID"], "--json")
    assert (result["summary"], turns_of(result)) == ("They agree.", [("ann", 1), ("bob", 1)])
    assert table.speakers == ["ann", "bob", "bob", "observer"]


@pytest.mark.slow
def test_a_terminal_shows_the_words_as_they_are_said_and_who_is_still_to_answer(table):
    go = table.root / "go"
    os.mkfifo(go)
    table.seat_script("ann", f"echo I would say {KEY} and so; cat {go}", mode="answer")
    table.save()
    screen, terminal = pty.openpty()
    running = subprocess.Popen(
        [*table.command, "debate", "Tabs?", "--agents", "ann,bob", "--observer", "cat", "--blind"],
        cwd=table.repo,
        env=table.env | {"TERM": "xterm", "COLUMNS": "100"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
    )
    os.close(terminal)
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(words):
        with contextlib.suppress(OSError):  # nothing new, or it has ended
            shown.extend(os.read(screen, 2**16))
        return words.encode() in shown

    try:
        until(lambda: table.speakers and table.query("SELECT 1 FROM steps WHERE status = 'done'"), "bob")
        until(lambda: shows("I would say [redacted:FAKE_KEY] and"), "ann's words so far")
        assert "── ann".encode() not in shown
        del shown[:]
        until(lambda: shows("round-1-ann"), "the live line")
        go.write_text("on.")
        until(lambda: shows("--extend ses_"), "the verdict")
        assert running.wait(60) == 0
    finally:
        running.kill()
        running.wait()
        os.close(screen)
    assert KEY.encode() not in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back


def test_no_key_is_stored_or_sent_in_a_prompt(table):
    table.env["LLM_PASS"] = table.env.pop("FAKE_KEY")  # only the configuration says that this is a key
    table.config["providers"]["fake"]["api_key_env"] = "LLM_PASS"
    table.save()
    hold = table.model.hold(f"It is {KEY}.")
    table.script(ann=[hold], bob=[Error(401, f"{KEY} is wrong")])
    told = ("--title", KEY, "--observer-prompt", f"Mention {KEY}", "--save", str(table.own / "verdict.md"))
    running = table.launch("debate", f"Is {KEY} valid?", "--agents", "ann,bob", "--json", *told)
    hold.wait()
    table.cli("say", "--run", table.query("SELECT id FROM runs")[0][0], f"Try {KEY}")
    hold.released.set()
    result = running.finish(0)
    assert result["turns"][0]["text"] == "It is [redacted:LLM_PASS]."
    assert KEY.encode() not in stored_bytes(table.own)
    assert KEY not in "".join([result.stdout, result.stderr, *(each.prompt for each in table.model.requests)])
