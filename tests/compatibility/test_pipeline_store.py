"""Today's code reads, resumes and adds to the pipeline runs of a release."""

import re
import signal

import pytest

from tests.compatibility.outputs import missing_keys
from tests.compatibility.releases import NEW_SENTENCE, assert_processes_import_from, running_code_from
from tests.compatibility.stores import ReleasedStore, new_project, store_is_not_written
from tests.pruning.helpers import ids, prune
from tests.support.model import FIXED, REVISE, writes
from tests.support.project import Project
from tests.workflows.pipeline.follow_ups import all_met, subjects

pytestmark = pytest.mark.slow

NOTES = "Callers pass whole numbers.\n"
CALLS_LEFT = {
    "halted before the engineer": ["engineer", "validator", "synthesizer"],
    "halted after the tests": ["validator", "synthesizer"],
    "interrupted after the validator": ["synthesizer"],
}


@pytest.fixture(scope="module")
def store(release, tmp_path_factory):
    with new_project(Project, tmp_path_factory) as project:
        project.use_pytest()
        project.write({"notes.md": NOTES}, under=project.root)
        project.set(context_files=["notes.md"])
        with running_code_from(release, project):
            runs = {
                "finished": project.run().json,
                "halted before the engineer": halt(project, max_calls=2),
                "halted after the tests": halt(project, max_calls=3),
                "interrupted after the validator": interrupt_a_long_run(project, release),
            }
        finished, halted, _, interrupted = (run["run_id"] for run in runs.values())
        commands = [
            "runs project.yaml",
            f"report project.yaml --run {finished}",
            f"report project.yaml --run {halted}",
            f"audit project.yaml --run {interrupted}",
        ]
        yield ReleasedStore(project, release, runs, commands)


@pytest.fixture
def project(store):
    return store.restore()


def test_the_finished_run_is_pruned_and_the_others_still_resume(project, store):
    finished, halted = store.results["finished"], store.results["halted after the tests"]
    stats = project.cli("stats", "--json").json
    with store_is_not_written(project):
        planned = prune(project, "--dry-run")
    done = prune(project)
    assert (ids(done), done["pruned"], len(done["kept"])) == ([finished["run_id"]], planned["pruned"], 3)
    assert finished["run_id"] not in project.git("worktree", "list")
    assert project.query("PRAGMA auto_vacuum") + project.query("PRAGMA freelist_count") == [(2,), (0,)]
    assert project.cli("stats", "--json").json == stats
    assert project.run("--resume", "--run", halted["run_id"])["status"] == "succeeded"


def test_the_runs_are_found_and_merged_with_no_project_file(project, store):
    finished = store.results["finished"]["run_id"]
    with store_is_not_written(project):
        listed = project.cli("runs", "--json").json  # beside `runs/`, which indexes the store
        assert len(listed) == len(store.results)
        (author,) = project.cli("stats", "--json").json["authors"]
        assert (author["tried"], author["landed"], author["unfinished"]) == (3, 1, 2)
        assert project.cli("runs", "--root", "repo", "--json").json == listed
        assert project.cli("merge", "--run", finished, "--root", "repo", "--json")["how"] == "fast_forward"
    halted = store.results["halted after the tests"]["run_id"]
    assert (
        project.cli("run", "--resume", "--run", halted, "--root", "repo", "--json")["status"] == "succeeded"
    )


def halt(project, max_calls):
    project.config["budget"] = {"max_calls": max_calls}
    result = project.run(expect=3).json
    del project.config["budget"]
    return result


def interrupt_a_long_run(project, release):
    """Revise the plan, fix a failed test, and press Ctrl-C during the last call."""
    model, hold = project.model, project.model.hold()
    model.script("critic", REVISE, None)
    model.script("engineer", writes(**{"calc.py": "def add(a, b):\n    return a * b\n"}), None)
    model.script("synthesizer", hold, None)
    running = project.start()
    hold.wait()
    assert_processes_import_from(release, project)
    running.send_signal(signal.SIGINT)
    return running.finish(130).json


def resume(project, run, expect=0):
    return project.run("--resume", "--run", run["run_id"], expect=expect)


def test_the_runs_are_read_as_before(store, project):
    with store_is_not_written(project):
        store.assert_reads_the_same()
        for name in ("finished", "halted after the tests"):
            page = project.cli(
                "report", project.file, "--html", "--run", store.results[name]["run_id"]
            ).stdout
            assert "Fix add in calc.py" in page
            assert "calc.py</" in page


@pytest.mark.parametrize("name", CALLS_LEFT)
def test_a_run_resumes_and_repeats_no_finished_call(store, project, name):
    result = resume(project, store.results[name])
    assert project.model.roles == CALLS_LEFT[name]
    assert project.git("show", f"{result['branch']}:calc.py") == FIXED


@pytest.mark.parametrize("name", ["finished", pytest.param("halted after the tests", marks=pytest.mark.long)])
def test_a_run_takes_a_further_requirement(store, project, name):
    project.model.script("engineer", writes(**{"sub.py": "def sub(a, b):\n    return a - b\n"}), None)
    project.model.script("validator", all_met, None)
    result = project.cli("continue", "Add sub", "--run", store.results[name]["run_id"], "--json")
    assert project.model.roles == ["engineer", "validator", "synthesizer"]
    assert subjects(project, result["branch"]) == ["Fix add in calc.py", "Add sub"]


@pytest.mark.long
def test_a_plan_is_built_with_no_second_charge(release, project):
    project.config["autonomy"] = 1
    with running_code_from(release, project):
        run_id = project.run()["run_id"]
    assert "1. Fix calc.py" in project.cli("plan", "--run", run_id).stdout
    result = project.cli("continue", "--run", run_id, "--json")
    assert project.model.roles == [
        "proposer",
        "critic",
        "synthesizer",
        "engineer",
        "validator",
        "synthesizer",
    ]
    assert project.git("show", f"{result['branch']}:calc.py") == FIXED


def test_clean_removes_the_linked_worktrees_of_the_release(store, project):
    assert len(project.cli("clean", project.file, "--all", "--json")["removed"]) == len(store.results)
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_new_run_joins_the_old_ones(store, project):
    result = project.run().json
    assert not missing_keys(store.results["finished"], result)
    newest, *older = project.cli("runs", project.file, "--json").json
    assert newest == result
    for listed, released in zip(older, reversed(store.results.values()), strict=True):
        assert {key: listed[key] for key in released} == released  # keys may have been added since


def test_a_change_by_the_user_is_named_and_refused_until_it_is_undone(store, project):
    run, notes = store.results["halted before the engineer"], project.root / "notes.md"

    def assert_refused(naming):
        refusal = resume(project, run, expect=2).stderr
        assert re.search(naming, refusal), refusal

    for section, key, value, naming in [
        (project.config["project"], "objective", "Fix sub", r"Fix sub|objective"),
        (project.config["project"], "requirements", ["add(1, 1) is 2"], r"add\(1, 1\) is 2|requirement"),
        (project.config["project"], "context_files", [], r"notes\.md|context_files"),
        (project.config["agents"]["critic"], "model", "another-model", r"another-model"),
    ]:
        before, section[key] = section[key], value
        assert_refused(naming)
        section[key] = before
    notes.write_text("Callers pass fractions.\n")
    assert_refused(r"Callers pass fractions|notes\.md")
    notes.unlink()
    assert_refused(r"notes\.md")
    assert project.model.roles == []

    notes.write_text(NOTES)
    resume(project, run)
    assert project.model.roles == CALLS_LEFT["halted before the engineer"]


@pytest.mark.parametrize("begun_by", ["the release", "today's code"])
def test_reworded_prompts_do_not_stop_a_resume(store, project, reworded, begun_by):
    is_old = begun_by == "the release"
    run = store.results["halted after the tests"] if is_old else halt(project, max_calls=3)
    project.model.requests.clear()
    with running_code_from(reworded, project):
        resume(project, run)
    assert project.model.roles == CALLS_LEFT["halted after the tests"]
    assert all(NEW_SENTENCE in request.prompt for request in project.model.requests)
