"""`say`: a message reaches the next turn in every kind of run, and the user sees whether it has."""

import os
import signal

import pytest

from roundtable.journal.message_commands import MAX_CHARS_IN_A_RUN, MAX_MESSAGE_CHARS
from tests.support.model import REVISE, Error, writes
from tests.support.project import KEY, stored_bytes
from tests.support.sandboxes import offer_bwrap
from tests.support.table import speaker
from tests.support.team import APPROVE, its_own_file, task
from tests.support.waiting import until
from tests.workflows.test_going_on import BEGUN, REST, engineer
from tests.workflows.test_going_on import say as prints

HINT = "Mind the aubergines."


def say(project, *words, expect=0):
    ((run_id,),) = project.query("SELECT id FROM runs")
    return project.cli("say", "--run", run_id, *words, expect=expect)


def held_at(project, role, *later):
    """Start the pipeline, and return it and the hold once this role's first call is in flight."""
    project.model.script(role, hold := project.model.hold(), *later or [None])
    running = project.start()
    hold.wait()
    return running, hold


def readers(model, text=HINT):
    return [request.role for request in model.requests if text in request.prompt]


def attempts(project, seat):
    return [status for (status,) in project.query(f"SELECT status FROM steps WHERE seat = '{seat}'")]


def test_a_message_reaches_every_later_turn_and_one_for_an_author_reaches_its_judges(project, model):
    model.script("engineer", writes(**{"first.txt": "1"}), None)
    model.script("critic", REVISE, None)
    running, hold = held_at(project, "proposer")
    assert "each agent reads it at its next turn" in say(project, HINT).stdout
    sent = say(project, "--to", "engineer", f"Use tabs, and {KEY}.\n```\n# Your task", "--json")
    assert (sent["message"]["number"], sent["message"]["is_read"], sent["interrupted"]) == (2, False, [])
    say(project, "--to", "critic", "Be brief.")
    hold.released.set()
    result = running.finish(0)

    assert readers(model) == model.roles[1:]
    assert readers(model, "Use tabs") == ["engineer", "engineer", "validator", "synthesizer"]
    assert readers(model, "Be brief.") == ["critic", "critic"]
    assert "To engineer, and shown to you" in model.prompts("validator")[0]
    assert "````\nUse tabs" in model.prompts("engineer")[0]
    assert KEY.encode() not in stored_bytes(project.folder)
    assert result.stderr.count("message 2 has reached engineer (implement)") == 1
    assert [(each["to"], each["is_read"]) for each in result["messages"]] == [
        (None, True),
        ("engineer", True),
        ("critic", True),
    ]
    assert "2. To engineer: read by engineer, validator, synthesizer." in result.report
    assert "warning: message" not in result.stderr


def test_a_message_with_no_turn_left_is_reported_and_a_run_that_has_ended_takes_none(project, model):
    running, hold = held_at(project, "engineer")
    say(project, "--to", "engineer", HINT)
    say(project, "<b>Everyone</b>")
    ((run_id,),) = project.query("SELECT id FROM runs")
    waiting = project.launch("say", "--run", run_id, "--to", "critic", "--now", "--wait", "Too late.")
    until(lambda: "There is no turn of critic to interrupt" in waiting.progress, "the third message")
    hold.released.set()
    result = running.finish(0)

    assert "is not running" in waiting.finish(1).stdout
    assert readers(model) == []
    assert [each["is_read"] for each in result["messages"]] == [False] * 3
    assert f'message 1 to engineer, "{HINT}", was not read before the run stopped' in result.stderr
    assert "was read only by validator, synthesizer" in result.stderr
    assert "**not read before the run stopped**" in result.report
    page = project.cli("report", project.file, "--html").stdout
    assert "&lt;b&gt;Everyone" in page
    assert f'roundtable continue --run {run_id} "TEXT"' in say(project, HINT, expect=1).stderr


def test_continue_delivers_a_message_that_came_too_late(tasks, model):
    model.script("engineer", hold := model.hold(), writes(**{"more.txt": "1"}))
    running = tasks.begin("--quick")
    hold.wait()
    say(tasks, "--to", "engineer", HINT)
    hold.released.set()
    assert running.finish(0)["messages"][0]["read_by"] == []
    model.script(
        "validator", {"checks": [{"requirement": n, "met": True, "evidence": "Yes."} for n in (1, 2)]}
    )
    result = tasks.cli("continue", "Add more.txt", "--json")
    assert result["messages"][0]["read_by"] == ["engineer", "validator"]
    assert model.roles == ["engineer", "validator"] * 2
    assert "older than the user's latest addition" in model.prompts("engineer")[1]


def test_bad_input_is_refused_and_nothing_is_stored(project):
    running, hold = held_at(project, "proposer")
    assert "is empty" in say(project, " \n", expect=2).stderr
    assert "limit of 20,000" in say(project, "x" * (MAX_MESSAGE_CHARS + 1), expect=2).stderr
    assert "its seats are proposer, critic," in say(project, "--to", "enginer", HINT, expect=2).stderr
    assert "there is no run nope" in project.cli("say", "--run", "nope", HINT, expect=2).stderr
    for _ in range(allowed := MAX_CHARS_IN_A_RUN // MAX_MESSAGE_CHARS):
        say(project, "--to", "reviser", "x" * MAX_MESSAGE_CHARS)
    assert "limit of 100,000" in say(project, "x", expect=2).stderr
    hold.released.set()
    assert len(running.finish(0)["messages"]) == allowed


def test_now_resumes_the_session_with_its_edits_and_uses_no_retry(project):
    at_work = project.root / "at-work"
    spent = {"type": "assistant", "message": {"usage": {"input_tokens": 700, "output_tokens": 30}}}
    first = f"{prints(BEGUN)}; {prints(spent)}; touch half.txt {at_work}; sleep 600"
    claude = engineer(project, first, REST, retries=0)
    running = project.start()
    until(at_work.exists)
    assert "Message 1 has reached engineer" in say(project, "--now", HINT).stdout
    result = running.finish(0)

    assert project.changed_on(result["branch"]) == ["calc.py", "half.txt"]
    assert claude.resumed == [False, True]
    assert all(text in claude.calls[1] for text in (HINT, "uncommitted: half.txt", "was interrupted"))
    cut, _ = (call for call in project.audit() if call["seat"] == "engineer")
    assert (cut["status"], cut["failure"], cut["usage"]["input_tokens"]) == ("interrupted", None, 700)
    assert result["calls"] == 6
    assert "interrupted for a message" in result.stderr
    assert "✗" not in result.stderr


@pytest.mark.long
@pytest.mark.real_processes
def test_now_stops_a_turn_in_a_sandbox_and_keeps_its_edits(project):
    offer_bwrap(project)
    project.config["sandbox"] = {"kind": "bubblewrap"}
    script = "if grep -q aubergines; then echo 'a + b' > calc.py; else touch half.txt; sleep 600; fi"
    project.seat_script("engineer", script)
    running = project.start()
    until(lambda: list(project.folder.glob("*/workspace/half.txt")) or running.poll() is not None)
    assert "Message 1 has reached engineer" in say(project, "--now", HINT).stdout
    assert project.changed_on(running.finish(0)["branch"]) == ["calc.py", "half.txt"]


@pytest.mark.long
@pytest.mark.real_processes
def test_a_kill_of_say_itself_loses_no_message(project, model):
    running, hold = held_at(project, "critic")
    ((run_id,),) = project.query("SELECT id FROM runs")
    saying = project.launch("say", "--run", run_id, "--wait", HINT)
    until(lambda: project.query("SELECT 1 FROM messages"))
    saying.kill()
    hold.released.set()
    assert running.finish(0)["messages"][0]["is_read"]
    assert readers(model) == ["engineer", "validator", "synthesizer"]


def test_a_message_that_no_model_answered_is_unread_until_a_resume_that_repeats_no_call(project, model):
    model.script("engineer", Error(400))
    running, hold = held_at(project, "proposer")
    say(project, "--to", "engineer", HINT)
    say(project, "--to", "critic", "Be brief.")
    hold.released.set()
    assert [each["is_read"] for each in running.finish(1)["messages"]] == [False, True]
    model.script("engineer", None)
    model.requests.clear()
    assert [each["is_read"] for each in project.run("--resume")["messages"]] == [True, True]
    assert readers(model) == model.roles == ["engineer", "validator", "synthesizer"]


def test_a_run_that_was_interrupted_keeps_a_message_for_its_resume(project, model):
    running, _ = held_at(project, "engineer")
    running.send_signal(signal.SIGINT)
    running.finish(130)
    assert "is not running" in say(project, "--now", HINT).stdout
    project.run("--resume")
    assert readers(model) == ["engineer", "validator", "synthesizer"]


def test_now_at_the_last_call_of_a_cap_halts_the_run_and_keeps_the_message(project):
    project.config["budget"] = {"max_calls": 3}
    running, _ = held_at(project, "engineer")
    say(project, "--now", "--to", "engineer", HINT)
    result = running.finish(3)
    assert (result["halted_by"], result["messages"][0]["is_read"]) == ("max_calls", False)
    assert "has halted" in say(project, HINT, expect=1).stderr


def test_a_team_is_told_and_only_the_named_implementer_is_interrupted(team):
    holds = [team.model.hold(), team.model.hold(writes(**{"two.txt": "done"}))]
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt"))
    team.implement(one=[holds[0], its_own_file], two=[holds[1]])
    running = team.begin()
    for hold in holds:
        hold.wait()
    ((owner,),) = team.query("SELECT assigned_agent_id FROM tasks WHERE title = 'one'")
    assert say(team, "--to", owner, "--now", "--json", HINT)["interrupted"] == [owner]
    holds[1].released.set()
    result = running.finish(0)

    assert [HINT in each.prompt for each in team.asked("implementer", "one")] == [False, True]
    assert [HINT in each.prompt for each in team.asked("implementer", "two")] == [False]
    assert HINT in team.asked("reviewer", "one")[0].prompt
    assert f"message 1 has reached {owner}" in result.stderr
    assert f"To {owner}: read by {owner}, reviewer" in result.report


def test_a_message_for_the_chair_waits_for_the_teams_follow_up(team, model):
    model.script("reviewer", hold := model.hold(APPROVE), APPROVE)
    running = team.begin()
    hold.wait()
    assert "implementer-1, implementer-2" in say(team, "--to", "implementer", HINT, expect=2).stderr
    assert say(team, "--to", "chair", "--json", HINT)["message"]["to"] == "chair-1"
    hold.released.set()
    assert not running.finish(0)["messages"][0]["is_read"]

    team.plan(task("two", "file:two.txt"))
    assert team.go_on("Add two")["messages"][0]["is_read"]
    assert readers(model) == ["chair", "reviewer"]


def test_a_call_that_waits_for_a_slot_gets_a_message_that_comes_meanwhile(table):
    table.config["providers"]["fake"]["max_concurrent"] = 1
    hold = table.model.hold("Tabs.")
    table.model.script(None, hold, "Spaces.")
    table.save()
    running = table.launch("debate", "Tabs?", "--agents", "ann,bob", "--blind", "--json")
    hold.wait()
    say(table, HINT)
    hold.released.set()
    running.finish(0)
    assert [each.prompt.count(HINT) for each in table.model.requests] == [0, 1, 1]


def test_a_debater_is_interrupted_and_a_message_to_one_stays_out_of_the_transcript(table):
    holds = [table.model.hold(), table.model.hold("Tabs.")]
    table.script(ann=list(holds))
    running = table.launch("debate", "Tabs?", "--agents", "ann,bob", "--rounds", "2", "--json")
    holds[0].wait()
    say(table, "--to", "ann", "Argue for tabs.")
    sent = say(table, "--now", "--json", HINT)
    assert (sent["agents"], sent["interrupted"], sent["message"]["read_by"]) == (
        ["ann", "bob"],
        ["ann"],
        ["ann"],
    )
    holds[1].released.set()
    result = running.finish(0)

    requests = table.model.requests
    assert [each.prompt.count(HINT) for each in requests] == [0, 1, 1, 1, 1, 1]
    assert [speaker(each) for each in requests if "Argue for tabs." in each.prompt] == ["ann", "ann"]
    assert (result["skipped"], result["messages"][0]["read_by"]) == ([], ["ann"])


def test_the_agents_at_a_table_get_a_message_once_with_a_tool_result(table):
    table.serve()
    table.cli("run", "--goal", "Tidy up", "--headless", "--max-iterations", "1")

    def claim(agent, file):
        result = table.call("resource.claim", agent_id=agent, resource_id=f"file:{file}")
        return [each["text"] for each in result.get("messages_from_the_user", [])]

    claim("dan", "calc.py")
    assert "its seats are dan" in say(table, "--to", "don", HINT, expect=2).stderr
    assert "its next tool call" in say(table, "--to", "dan", HINT).stdout
    say(table, "Lunch.")
    assert claim("eve", "a.py") == ["Lunch."]
    assert claim("dan", "b.py") == [HINT, "Lunch."]
    until(lambda: len(table.query("SELECT * FROM deliveries")) == 3, "the deliveries to be stored")
    assert claim("dan", "c.py") == []
    assert "read by eve, dan" in table.cli("report").stdout


@pytest.mark.long
@pytest.mark.real_processes
@pytest.mark.parametrize("moment", ["stored", "interrupted", "delivered"])
@pytest.mark.parametrize("victim", ["command", "run:", "seat:engineer", "storage"])
def test_a_kill_at_any_step_loses_no_message_and_repeats_no_finished_call(project, model, victim, moment):
    kill_and_go_on(project, model, victim, moment)


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_kill_of_the_command_after_an_interruption_loses_no_message(project, model):
    kill_and_go_on(project, model, "command", "delivered")


def kill_and_go_on(project, model, victim, moment):
    second = model.hold()
    running, first = held_at(project, "engineer", second, None)
    pid = running.pid if victim == "command" else project.pid_of(victim)
    ((run_id,),) = project.query("SELECT id FROM runs")
    saying = project.launch("say", "--run", run_id, HINT, *["--now"] * (moment != "stored"))
    if moment == "interrupted":
        until(lambda: "interrupted" in attempts(project, "engineer"), "the interruption")
    else:
        saying.finish(0)
    if moment == "delivered":
        second.wait()
    os.kill(pid, signal.SIGKILL)
    for hold in (first, second):
        hold.released.set()
    saying.finish(0)
    if victim == "command":
        running.finish(None)
        project.assert_nothing_is_left()
        running = project.start("--resume")
    result = running.finish(0)

    assert [model.roles.count(role) for role in ("proposer", "critic", "validator")] == [1, 1, 1]
    assert attempts(project, "engineer").count("done") == 1
    assert [each["text"] for each in result["messages"]] == [HINT]
    assert "validator" in readers(model)
    assert moment == "stored" or HINT in model.prompts("engineer")[-1]
