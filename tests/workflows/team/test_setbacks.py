"""What sends a task back to its author, and must neither block it nor hold up the others."""

import sys
from pathlib import Path

import pytest

from tests.support.team import APPROVE, makes, replaces, task
from tests.support.waiting import until


def test_a_patch_that_a_landing_overtook_before_it_was_proposed_goes_back(team, model):
    team.plan(task("quick"), task("late"))
    quick = model.hold(replaces("calc.py", "a - b", "a + b"))
    late = model.hold(replaces("calc.py", "a - b", "sum((a, b))"))
    team.implement(quick=[quick], late=[late, replaces("calc.py", "a + b", "sum((a, b))")])
    running = team.begin()
    late.wait()
    quick.released.set()
    until(lambda: team.statuses()["quick"] == "done", "the first to land")
    late.released.set()

    assert team.subjects(running.finish(0)["branch"]) == ["quick", "late"]
    assert "+    return sum((a, b))" in team.asked("implementer", "late")[1].prompt


def test_in_a_folder_of_a_repository_files_land_where_they_were_written_and_only_there(team):
    team.commit({"app/app/main.py": "old\n"})  # a package that is named after its folder
    script = """
        case $(cat) in
        *"only files under app/ may change, and not stray.txt"*) rm ../stray.txt;;
        *) echo new > app/main.py; echo x > ../stray.txt;;
        esac; echo Done."""
    team.seat_program("implementers", "sh", "-c", script)
    team.plan(task("one", "file:app/main.py"))
    team.save()
    team.cwd = team.repo / "app"
    team.own.rename(team.cwd / ".roundtable")
    assert team.changed_on(team.go()["branch"]) == ["app/app/main.py"]


@pytest.mark.slow
def test_a_patch_that_breaks_set_up_goes_back(team):
    team.commit({"requirements.txt": "good\n"})
    team.config["setup_command"] = "! grep misspelt requirements.txt"
    script = """
        case $(cat) in
        *"setup_command failed"*) sed -i s/misspelt/better/ requirements.txt;;
        *) echo misspelt >> requirements.txt;;
        esac; echo Done."""
    team.seat_program("implementers", "sh", "-c", script)
    assert team.git("show", f"{team.go()['branch']}:requirements.txt") == "good\nbetter\n"


def test_a_claim_that_a_reviewer_takes_keeps_nothing_from_landing(team):
    team.seat_program("reviewers", sys.executable, Path(__file__).with_name("seat.py"))
    team.plan(task("one"))
    assert team.subjects(team.go()["branch"]) == ["one"]


@pytest.mark.slow
def test_odd_changes_land_as_they_were_made_and_a_name_that_cannot_goes_back(team):
    team.commit({"crlf": b"a\r\nb\r\n", "old name": "text\n", "gone": "", "link": "t\n", "made": "1\n"})
    team.git("config", "core.quotePath", "false")
    team.config["setup_command"] = "echo 2 > made"
    script = r"""
        case $(cat) in
        *"has come back"*) rm caf*;;
        *) printf 'a\r\nc\r\n' > crlf; mv "old name" "new näme"; rm gone link; ln -s crlf link
           echo x > "$(printf 'caf\351')";;
        esac; echo Done."""
    team.seat_program("implementers", "sh", "-c", script)
    branch = team.go()["branch"]
    assert team.changed_on(branch) == ["crlf", "gone", "link", "new näme"]
    team.git("switch", "-q", branch)
    assert (team.repo / "link").read_bytes() == b"a\r\nc\r\n"


def two_runs_want_one_file(team, model, **budget):
    """Each has an `implementer-1`. The first holds the file until it is released."""
    model.script("chair", {"tasks": [task("b", "file:c.txt")]}, {"tasks": [task("c")]})
    hold = model.hold(makes(**{"b.txt": "done\n"}))
    team.implement(b=[hold])
    first = team.begin("--run", "first")
    hold.wait()
    team.config["budget"] |= budget
    team.save()
    return hold, first, team.launch("run", "--goal", "More", "--auto", "--headless", "--run", "second")


@pytest.mark.slow
def test_a_patch_waits_for_a_file_that_another_runs_seat_of_the_same_name_holds(team, model):
    hold, first, second = two_runs_want_one_file(team, model)
    landing = "SELECT 1 FROM steps WHERE run_id = 'second' AND name LIKE '%/land-1'"
    until(lambda: team.query(landing), "the second run to want the file")
    hold.released.set()
    first.finish(0)
    second.finish(0)
    assert len(team.asked("implementer", "c")) == 1
    history = "SELECT run_id, type FROM events WHERE type LIKE 'claim.%' AND data LIKE '%file:c.txt%'"
    assert team.query(f"{history} ORDER BY id") == [
        (run, f"claim.{what}") for run in ("first", "second") for what in ("granted", "released")
    ]


@pytest.mark.slow
def test_max_seconds_ends_a_wait_for_another_runs_seat(team, model):
    hold, first, second = two_runs_want_one_file(team, model, max_seconds=10)
    second.finish(3)
    assert team.cli("report", "--run", "second", "--json")["halted_by"] == "max_seconds"
    hold.released.set()
    first.finish(0)


def test_a_claim_that_is_lost_in_the_queue_is_taken_again(team):
    testing, go_on = team.root / "testing", team.root / "go-on"
    waiting = f"touch {testing}; until [ -e {go_on} ]; do sleep 0.05; done"
    team.config["test_command"] = f"if [ -e one.txt ]; then {waiting}; fi"
    running = team.begin("--run", "night")
    until(testing.exists, "the landing's tests")
    ((claim,),) = team.query("SELECT id FROM claims WHERE status = 'active'")
    team.cli("claims", "revoke", "--claim", claim, "--actor", "me", "--reason", "By mistake.")
    go_on.touch()
    assert running.finish(0)["calls"] == 3


@pytest.mark.slow
def test_a_task_that_is_rolled_back_is_reported_so_and_done_afresh(team):
    done = team.go()
    branch = done["branch"]
    team.cli("rollback", team.query("SELECT id FROM transactions")[0][0])
    assert "it was rolled back" in done.report
    assert not Path(done["pull_request"]).exists()
    report = team.cli("report", "--json")
    assert (report["outcome"], report["tasks"][0]["problem"]) == ("reopened", "it was rolled back")
    assert team.go(*report["next"][-1].split()[2:])["outcome"] == "done"
    assert team.subjects(branch) == ["one", 'Revert "one"', "one"]


def test_a_run_whose_ticks_keep_failing_still_leaves_its_report(team, model):
    team.plan(task("one"), task("two", after=[1]))
    hold = model.hold(APPROVE)
    model.script("reviewer", hold)
    running = team.begin("--retry-backoff", "1ms")
    hold.wait()
    team.change(
        "CREATE TRIGGER fault BEFORE UPDATE OF take ON assignments BEGIN SELECT RAISE(ABORT, 'a fault'); END"
    )
    hold.released.set()
    result = running.finish(1)
    assert team.subjects(result["branch"]) == ["one"]
    assert "cycles in a row failed: team.assign_tasks: a fault" in result.report
