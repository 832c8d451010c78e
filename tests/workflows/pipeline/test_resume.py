import signal
from pathlib import Path

import psutil
import pytest

from tests.support.model import FIXED, REVISE, Error, writes
from tests.support.project import BROKEN, TESTS


@pytest.mark.real_processes
@pytest.mark.parametrize("signum", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_an_interrupted_run_exits_130_and_resumes(project, model, signum):
    model.script("validator", hold := model.hold(), None)
    run = project.start()
    hold.wait()
    run.send_signal(signum)
    stopped = run.finish(130)
    assert (stopped["status"], project.changed_on(stopped["branch"])) == ("interrupted", ["calc.py"])
    project.assert_nothing_is_left()
    assert project.run("--resume", "--run", stopped["run_id"])["status"] == "succeeded"
    assert model.roles == ["proposer", "critic", "engineer", "validator", "validator", "synthesizer"]


@pytest.mark.real_processes
def test_a_killed_run_is_listed_as_interrupted_and_has_a_report(project, model):
    model.script("critic", hold := model.hold())
    run = project.start()
    hold.wait()
    assert project.cli("runs", project.file, "--json")[0]["status"] == "running"
    assert "still going" in project.run("--resume", expect=1).stderr
    run.kill()
    run.wait()
    assert project.cli("runs", project.file, "--json")[0]["status"] == "interrupted"
    assert "| critique-1 | critic | fake | m | unfinished |" in project.cli("report", project.file).stdout


@pytest.mark.real_processes
def test_a_run_opens_no_port(project, model):
    model.script("critic", hold := model.hold())
    run = project.start()
    hold.wait()
    family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
    assert len(family) == 10  # the command, the fork server, the writer, six seats and the runner
    assert not [each for process in family for each in process.net_connections() if each.status == "LISTEN"]


@pytest.mark.parametrize(
    ("section", "key", "value", "says"),
    [
        ("project", "objective", "Fix sub", "step propose has finished"),
        ("project", "objective", "Fix sub", "- Fix add in calc.py\n  + Fix sub"),
        ("critic", "model", "n", "model was `m` and is now `n`"),
        ("project", "include_uncommitted", True, "include_uncommitted was False"),
    ],
)
def test_a_changed_input_is_named_and_refused_and_the_run_stays_resumable(
    project, model, section, key, value, says
):
    project.config["budget"] = {"max_calls": 2}
    project.run(expect=3)
    del project.config["budget"]
    keys = project.config.get(section) or project.config["agents"][section]
    before, keys[key] = keys.get(key), value
    assert says in project.run("--resume", expect=2).stderr
    assert len(model.requests) == 3
    keys[key] = before
    project.config["agents"]["critic"] |= {"timeout_s": 99, "max_tokens": 99}  # limits are not input
    project.run("--resume")
    assert model.roles[3:] == ["engineer", "validator", "synthesizer"]


def test_a_resume_keeps_its_starting_commit_when_the_checkout_moves_on(project):
    project.config["budget"] = {"max_calls": 1}
    project.run(expect=3)
    start = project.git("rev-parse", "HEAD")
    project.commit({"calc.py": "rewritten meanwhile"})
    del project.config["budget"]
    assert project.git("rev-parse", project.run("--resume")["branch"] + "^") == start


def test_raising_round_limits_adds_fixes_and_does_not_reopen_the_plan(project, model):
    project.config["budget"] = {"max_rounds": 1, "max_fix_rounds": 0}
    model.script("critic", REVISE)
    model.script("engineer", writes(**{"calc.py": "wrong"}), None)
    project.run(expect=1)
    before = len(model.requests)
    del project.config["budget"]
    result = project.run("--resume")
    assert model.roles[before:] == ["engineer", "validator", "synthesizer"]
    assert "a + b" in project.git("show", f"{result['branch']}:calc.py")


def test_resuming_with_nothing_to_do(project, model):
    assert "no runs" in project.run("--resume", expect=2).stderr
    first = project.run()
    assert project.run("--resume").json == first.json
    assert len(model.requests) == 5


def test_a_halted_run_survives_hand_edits_clean_and_gc_and_a_success_leaves_only_its_branch(project):
    project.write({"uncommitted.txt": "x"})
    project.set(include_uncommitted=True, setup_command="touch made-by-setup")
    project.config["budget"] = {"max_calls": 3}
    halted = project.run(expect=3)
    Path(halted["workspace"], "mine.py").write_text("mine")
    project.run("--resume", expect=3)
    project.cli("clean", project.file, "--all")
    project.git("gc", "-q", "--prune=now")
    del project.config["budget"]
    project.run("--resume")
    saved = f"refs/roundtable/{halted['run_id']}/recovered-1"
    assert project.git("show", f"{saved}:mine.py") == "mine"
    refs = project.git("for-each-ref", "--format=%(refname)").split()
    assert refs == ["refs/heads/main", f"refs/heads/{halted['branch']}", saved]


def test_a_test_run_that_timed_out_is_taken_again_with_more_time(project, model):
    project.set(test_command="grep -q 'a + b' calc.py && sleep 1", test_timeout_s=0.5)
    project.config["budget"] = {"max_fix_rounds": 0}
    project.run(expect=1)
    project.set(test_timeout_s=60)
    project.run("--resume")
    assert model.roles.count("engineer") == 1


def test_fixing_the_set_up_tests_the_change_again(project, model):
    project.commit({".gitignore": "dep\n"})
    project.set(test_command="cat dep")
    project.config["budget"] = {"max_fix_rounds": 0}
    project.run(expect=1)
    project.set(setup_command="touch dep")
    project.run("--resume")
    assert model.roles.count("engineer") == 1


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ({"env": {"READY": "no"}}, {"env": {"READY": "yes"}}),
        ({"test_timeout_s": 0.2, "env": {"READY": "yes"}}, {"test_timeout_s": 60}),
    ],
)
def test_a_test_that_a_new_setting_lets_pass_is_no_evidence_for_the_change(project, wrong, right):
    slow = project.root / "slow"
    project.set(test_command=f'[ ! -e {slow} ] || sleep 60; [ "$READY" = yes ]', allow_broken_baseline=True)
    project.set(**wrong)
    if "test_timeout_s" in wrong:
        slow.touch()
    project.config["budget"] = {"max_fix_rounds": 0}
    project.run(expect=1)
    slow.unlink(missing_ok=True)
    project.set(**right)
    assert project.run("--resume")["evidence"] == "no_regressions"


def test_a_failure_that_a_new_setting_ends_is_no_longer_excused(project, model):
    needs_env = "def test_env():\n    import os\n    assert add(1, 1) == int(os.environ['TWO'])\n"
    project.commit(
        {"calc.py": FIXED, "test_calc.py": TESTS.replace("(2, 3) == 5", "(0, 0) == 0") + needs_env}
    )
    project.set(test_command=None, test_gate="no_new_failures")
    model.script("engineer", writes(**{"calc.py": BROKEN}))
    project.config["budget"] = {"max_calls": 2}
    project.run(expect=3)
    project.config["budget"] = {"max_fix_rounds": 0}
    project.set(env={"TWO": "2"})
    assert project.run("--resume", expect=1)["problems"] == ["tests newly fail: test_calc::test_env"]
    assert model.roles.count("proposer") == 1


def test_a_resume_tests_with_a_copied_file_as_it_is_now(project, model):
    project.commit({".gitignore": "local.conf\n"})
    project.write({"local.conf": "wrong\n"})
    project.set(copy_files=["local.conf"], test_command="grep -q right local.conf")
    project.config["budget"] = {"max_fix_rounds": 0}
    project.run(expect=1)
    project.write({"local.conf": "right\n"})
    assert project.run("--resume")["evidence"] == "no_regressions"
    assert model.roles.count("engineer") == 1


def test_a_resume_tries_a_set_up_again_that_failed_on_the_change(project, model):
    registry = project.root / "registry"
    project.set(setup_command=f"[ ! -e requirements.txt ] || [ -e {registry} ]")
    project.config["budget"] = {"max_fix_rounds": 0}
    model.script("engineer", writes(**{"calc.py": FIXED, "requirements.txt": "new\n"}))
    assert "setup_command failed" in project.run(expect=1)["problems"][0]
    project.run("--resume", expect=1)
    registry.touch()
    project.run("--resume")
    assert model.roles.count("engineer") == 1


def test_a_test_command_that_is_removed_at_a_resume_gives_way_to_the_detected_one(project, model):
    project.set(test_command="false")
    model.script("proposer", Error(400), None)
    project.run(expect=1)
    project.use_pytest()
    assert project.run("--resume")["evidence"] == "fail_to_pass"


@pytest.mark.parametrize("status", ["failed", "halted"])
def test_a_refused_resume_leaves_the_record_as_it_was(project, model, status):
    def record():
        columns = "status, exit_status, halted_by, budget, facts, seconds, updated_at"
        return project.query(f"SELECT {columns} FROM runs"), project.cli("runs", project.file, "--json").json

    project.config["budget"] = {"max_calls": 2} if status == "halted" else {"max_fix_rounds": 0}
    model.script("engineer", writes(**{"calc.py": "wrong"}))
    project.run(expect=3 if status == "halted" else 1)
    before = record()
    project.config["budget"] = {"max_calls": 50}
    project.set(objective="Fix sub")

    refused = project.run("--resume", expect=2)
    assert refused["status"] == status
    assert "error: cannot resume" in refused.stderr
    assert "cannot resume" in refused["problems"][0]
    assert record() == before


def test_a_resume_after_a_failed_set_up_finds_no_lost_step(project):
    project.set(setup_command="false")
    project.run(expect=2)
    project.set(setup_command="true")
    assert "cut off" not in project.run("--resume").stderr
    assert project.query("SELECT name FROM steps WHERE status != 'done'") == []
