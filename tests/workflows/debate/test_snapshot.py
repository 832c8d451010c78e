"""What debaters see of the repository, and what is left of that afterwards."""

import os
import shutil
import signal

import pytest

from tests.workflows.debate.helpers import debate, install, outcome, turns_of

LOOK = """cat calc.py staged.txt new.txt
test -e ignored.txt || echo no-ignored; test -e test_calc.py || echo gone"""
SCRIBBLE = "echo scribble > calc.py; echo scribble > litter.txt; echo Done."


def state_of(table):
    files = {path: path.read_bytes() for path in table.repo.iterdir() if path.is_file()}
    asked = ["--no-optional-locks status --porcelain", "for-each-ref", "rev-parse HEAD", "worktree list"]
    return files, (table.repo / ".git/index").read_bytes(), [table.git(*words.split()) for words in asked]


def snapshots(table):
    return list(table.home.glob(".local/state/roundtable/workspaces/*/[!.]*"))


@pytest.fixture(scope="module")
def _unfinished_work(_served):
    _served.commit({".gitignore": "ignored.txt\n"})
    _served.write({"calc.py": "edited\n", "staged.txt": "staged\n", "new.txt": "new\n", "ignored.txt": "x"})
    _served.git("add", "staged.txt")
    (_served.repo / "test_calc.py").unlink()


@pytest.mark.usefixtures("_unfinished_work")
@pytest.mark.parametrize("blind", [False, True])
def test_clis_read_uncommitted_work_and_the_checkout_is_untouched(served, blind):
    served.seat_script("ann", SCRIBBLE)
    served.seat_script("bob", f"{LOOK}; test -e litter.txt || echo no-litter")
    served.save()
    before = state_of(served)
    result = outcome(served, debate(served, observer="cat", blind=blind)["sessionID"])
    assert result["turns"][1]["text"].split() == [
        "edited",
        "staged",
        "new",
        "no-ignored",
        "gone",
        "no-litter",
    ]
    assert "changed files, which was undone" in result["notes"][0]
    assert (state_of(served), snapshots(served)) == (before, [])


def test_a_debate_keeps_its_snapshot_and_an_extension_takes_a_new_one(served):
    served.write({"draft.txt": "first"})
    served.script(ann=lambda _: served.write({"draft.txt": "second"}))
    served.seat_script("bob", "cat draft.txt")
    session = debate(served)["sessionID"]
    debate(served, "And now?", sessionID=session)
    assert [turn["text"] for turn in outcome(served, session)["turns"][1::2]] == ["first", "second"]


def test_a_model_without_tools_is_shown_files_only_with_context_chars(served):
    served.write({"idea.py": "WORTH_READING = 1\n"})
    served.config["agents"]["ann"]["context_chars"] = 5000
    debate(served, "Is idea.py sound?")
    assert ["WORTH_READING" in request.prompt for request in served.model.requests] == [True, False, False]


def test_installed_clis_debate_in_a_plain_folder_with_no_init_and_no_start(table):
    shutil.rmtree(table.repo / ".git")
    shutil.rmtree(table.own)
    table.write(
        {"idea.txt": "Use a queue.", ".opencode/agent/skeptic.md": "---\ndescription: x\n---\nDoubt."}
    )
    (table.home / ".config/opencode").mkdir(parents=True)
    events = """{"type": "text", "part": {"text": "%s"}}
{"type": "step_finish", "part": {"reason": "stop", "tokens": {"input": 5, "output": 5}}}"""
    folder = "$(grep -o 'repository is at [^ ]*' | sed 's/.* //; s/[.]$//')"
    install(table, "opencode", f"""printf '{events}\\n' "$7: $(cat "{folder}/idea.txt" 2>/dev/null)" """)
    assert table.cli("agents").stdout.startswith("Available agents: opencode, ")
    assert not table.own.exists()
    result = table.cli("debate", "Sound?", "--agents", "opencode,skeptic", "--json")
    assert [turn["text"] for turn in result["turns"]] == [
        "roundtable-seat: Use a queue.",
        "skeptic: Use a queue.",
    ]
    assert (table.home / ".config/opencode/roundtable.json").exists()
    assert (snapshots(table), (table.repo / ".git").exists()) == ([], False)


@pytest.mark.real_processes
@pytest.mark.slow
def test_clean_removes_the_snapshot_of_a_killed_debate_and_a_resume_rebuilds_it(table):
    hold = table.model.hold()
    table.script(bob=[hold])
    table.seat_script("ann", "cat calc.py")
    table.save()
    table.commit({"calc.py": "committed"})
    table.write({"calc.py": "as it was"})
    before = state_of(table)
    running = table.launch("debate", "Sound?", "--agents", "ann,bob", "--rounds", "2", "--observer", "cat")
    hold.wait()
    actors = [table.pid_of("run:"), running.pid]
    for pid in actors:  # or the runner would tidy up
        os.kill(pid, signal.SIGSTOP)
    for pid in actors:
        os.kill(pid, signal.SIGKILL)
    running.wait()
    table.assert_nothing_is_left()
    left = snapshots(table)
    assert table.cli("clean", "--all", "--json")["removed"] == list(map(str, left)) != []
    assert (state_of(table), snapshots(table)) == (before, [])
    table.write({"calc.py": "as it is"})
    result = table.cli("debate", "--resume", table.query("SELECT id FROM runs")[0][0], "--json")
    assert turns_of(result) == [("ann", 1), ("bob", 1), ("ann", 2), ("bob", 2)]
    assert result["turns"][2]["text"] == "as it was"
