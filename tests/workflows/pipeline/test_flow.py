import json
import shlex

import pytest

from tests.support.model import ACCEPT, FIXED, PLAN, REVISE, Error, Reply, writes
from tests.support.project import BROKEN, KEY, stored_bytes

WRONG = writes(**{"calc.py": "def add(a, b):\n    return 2\n"})


def test_a_run_ends_in_a_tested_branch_and_a_report(project, model):
    project.use_pytest()
    model.script("critic", REVISE, ACCEPT)
    head, index = project.git("rev-parse", "HEAD"), (project.repo / ".git/index").read_bytes()

    result = project.run()

    assert model.roles == ["proposer", "critic", "reviser", "critic", "engineer", "validator", "synthesizer"]
    assert (result["status"], result["calls"], result["halted_by"]) == ("succeeded", 7, None)
    assert result["branch"] == f"roundtable/{result['run_id']}"
    assert project.git("show", f"{result['branch']}:calc.py") == FIXED
    assert project.changed_on(result["branch"]) == ["calc.py"]
    assert project.git("rev-parse", f"{result['branch']}^") == head == project.git("rev-parse", "HEAD")
    assert (project.repo / ".git/index").read_bytes() == index
    assert (project.repo / "calc.py").read_text() == BROKEN
    for fact in (
        "negative numbers too",
        "major: Mind negative numbers.",
        "| `calc.py` | changed | 1 | 1 |",
        "Before: 1 failed, 1 passed",
        "After: 2 passed",
        "| 1 | add(2, 3) is 5 | met | test_add passes |",
        "| implement | engineer | fake | m | answered |",
        "add now adds.",
    ):
        assert fact in result.report


def test_the_user_sees_progress_then_the_verdict_and_what_to_type(project):
    project.config["budget"] = {"max_calls": 9}
    project.save()
    result = project.cli("run", "project.yaml")
    assert "engineer (fake)" in result.stderr
    assert "(cap 9)" in result.stderr
    assert result.stdout.strip().startswith("Succeeded: the tests pass")
    (merge,) = (line for line in result.stdout.splitlines() if "roundtable merge" in line)
    project.cli(*shlex.split(merge)[1:])
    assert (project.repo / "calc.py").read_text() == FIXED


def test_runs_report_and_audit_read_the_store_without_any_key(project, model):
    project.config["providers"]["fake"]["base_url"] = "${ADDRESS}"
    project.env["ADDRESS"] = f"{model.address}/v1"
    result = project.run()
    del project.env["FAKE_KEY"], project.env["ADDRESS"]
    assert project.cli("runs", project.file, "--json").json == [result.json]
    assert result["run_id"] in project.cli("runs", project.file).stdout
    assert project.cli("report", project.file).stdout.partition("##")[2] == result.report.partition("##")[2]
    assert [call["prompt"] for call in project.audit()] == [request.prompt for request in model.requests]
    assert json.dumps(PLAN) in project.cli("audit", project.file).stdout
    assert "there is no run nope" in project.cli("report", project.file, "--run", "nope", expect=2).stderr


@pytest.mark.parametrize(
    ("autonomy", "roles"),
    [
        (0, "proposer critic synthesizer"),
        (1, "proposer critic reviser critic reviser synthesizer"),
        (4, "proposer critic reviser critic reviser engineer validator synthesizer"),
    ],
)
def test_autonomy_decides_how_far_a_run_goes(project, model, autonomy, roles):
    project.config |= {"autonomy": autonomy, "budget": {"max_rounds": 2}}
    model.script("critic", REVISE)
    result = project.run()
    assert model.roles == roles.split()
    assert bool(result["branch"]) == (autonomy >= 2) == ("roundtable/" in project.git("branch"))
    assert "The critic has not accepted this plan." in result.report


def test_failing_tests_go_back_to_the_engineer(project, model):
    project.use_pytest()
    model.script("engineer", WRONG, None)
    result = project.run()
    assert "return 2\n" in model.prompts("engineer")[1]
    assert "assert 2 == 5" in model.prompts("engineer")[1]
    assert project.git("rev-list", "--count", f"main..{result['branch']}") == "1\n"


def test_the_validators_word_does_not_outrank_our_test_run(project, model):
    model.script("engineer", WRONG)
    result = project.run(expect=1)
    assert model.roles.count("engineer") == 2
    assert (result["status"], result["problems"]) == ("failed", ["tests fail (exit status 1)"])
    assert project.changed_on(result["branch"]) == ["calc.py"]


def test_an_unmet_requirement_fails_the_run(project, model):
    model.script("validator", {"checks": [{"requirement": 1, "met": False, "evidence": "a | b"}]})
    result = project.run(expect=1)
    assert "requirement 1 not met" in result.stderr
    assert "| **not met** | a \\| b |" in result.report


def test_plans_and_checks_must_cover_every_requirement(project, model):
    project.set(requirements=["first", "second"])
    both = PLAN | {"acceptance_criteria": [{"requirement": n, "text": "checked"} for n in (1, 2)]}
    model.script("proposer", PLAN, both)
    result = project.run(expect=1)
    assert "no entry for requirement 2" in model.prompts("proposer")[1]
    assert "`checks` has no entry for requirement 2" in result.stderr


def test_fenced_json_after_a_banner_needs_no_repair_and_is_kept_raw(project, model):
    raw = f"agent v1.2 {{beta}}\nHere is my plan:\n```json\n{json.dumps(PLAN)}\n```\nGood luck!"
    model.script("proposer", raw)
    project.run()
    assert model.roles.count("proposer") == 1
    assert project.audit()[0]["reply"] == raw


def test_invalid_json_is_repaired_once_and_then_the_fallback_answers(project, model):
    project.config["providers"]["spare"] = project.provider() | {"model": "spare-model"}
    project.config["agents"]["critic"]["fallback"] = "spare"
    model.script("critic", "no json", '{"verdict": "maybe"}', None)
    result = project.run()
    first, repair, fallback = model.prompts("critic")
    assert repair.startswith(first)
    assert "no json" in repair
    assert fallback == first
    calls = [(call["provider"], call["status"]) for call in project.audit() if call["seat"] == "critic"]
    assert calls == [("fake", "failed"), ("fake", "failed"), ("spare", "done")]
    assert "| critique-1 | critic | spare | spare-model | answered |" in result.report


def test_outages_are_retried_by_us_alone_and_a_resume_tries_again(project, model):
    model.script("critic", Error(503), Reply("{", finish=None), Error(500), None)
    failed = project.run(expect=1)
    assert model.roles.count("critic") == 3
    assert "the critic gave no usable answer" in failed.stderr
    assert project.run("--resume")["run_id"] == failed["run_id"]
    assert model.roles.count("proposer") == 1


def test_a_call_that_hangs_times_out_and_is_retried(project, model):
    project.config["agents"]["critic"]["timeout_s"] = 3
    model.script("critic", model.hold(), None)
    assert "timeout: timed out after 3 s" in project.run().report


@pytest.mark.parametrize("missing", ["engineer", "validator"])
def test_a_missing_seat_fails_at_its_stage_and_can_be_added(project, model, missing):
    seat = project.config["agents"].pop(missing)
    assert f"needs a seat for the {missing}" in project.run(expect=1).stderr
    project.config["agents"][missing] = seat
    project.run("--resume")
    assert model.roles.count("proposer") == 1


def test_without_a_usable_synthesizer_the_report_has_the_facts_alone(project, model):
    model.script("synthesizer", Error(400))
    assert "the report has no summary" in project.run().report
    del project.config["agents"]["synthesizer"]
    report = project.run().report
    assert "## Summary" not in report
    assert "## Requirements" in report


def test_an_engineer_without_write_permission_is_not_asked(project, model):
    project.config["permissions"] = {"engineer": {"workspace": "read"}}
    assert "may not write" in project.run(expect=1).stderr
    assert "engineer" not in model.roles


def test_the_engineer_keeps_to_its_permitted_paths(project, model):
    project.config["permissions"] = {"engineer": {"paths": ["calc.*"]}}
    model.script("engineer", writes(**{"calc.py": FIXED, "test_calc.py": ""}), None)
    assert project.changed_on(project.run()["branch"]) == ["calc.py"]
    assert "may be changed, not test_calc.py" in model.prompts("engineer")[1]


@pytest.mark.parametrize(("glob", "refused"), [("src/*.py", "src/deep/x.py"), ("src/**/*.py", "src/x.txt")])
def test_the_engineers_paths_are_globs_like_the_policys(project, model, glob, refused):
    project.config["permissions"] = {"engineer": {"paths": ["calc.py", glob]}}
    allowed = {"calc.py": FIXED, "src/a.py": "A = 1\n"}
    model.script("engineer", writes(**allowed, **{refused: ""}), writes(**allowed))
    assert project.changed_on(project.run()["branch"]) == list(allowed)
    assert f"may be changed, not {refused}" in model.prompts("engineer")[1]


@pytest.mark.parametrize(
    ("where", "status"), [("deleted", 0), ("reset", 0), ("added to", 0), ("replaced", 1)]
)
@pytest.mark.slow
def test_the_branch_is_checked_again_after_the_summary(project, model, where, status):
    def summarise(_):
        branch = project.git("branch", "--list", "roundtable/*").strip()
        parent = branch if where == "added to" else "HEAD"
        mine = project.git("commit-tree", "-p", parent, "-m", "Mine", f"{parent}^{{tree}}").strip()
        move = {"deleted": ["-D", branch], "reset": ["-f", branch, "HEAD"]}.get(where, ["-f", branch, mine])
        project.git("branch", *move)
        return {"summary": "Done."}

    model.script("synthesizer", summarise)
    branch = project.run(expect=status)["branch"]
    assert project.changed_on(branch) == ([] if status else ["calc.py"])
    assert ("Mine" in project.git("log", branch)) == (where in ("added to", "replaced"))


def test_context_files_reach_every_seat_but_the_engineer_and_are_stored_once(project, model):
    (project.root / "memo.md").write_text("Mémo begins. " + "x" * 30_000 + " Memo ends.", encoding="utf-16")
    project.set(context_files=["memo.md"])
    project.run()
    assert [request.role for request in model.requests if "Mémo begins" not in request.prompt] == ["engineer"]
    assert not any("Memo ends" in request.prompt for request in model.requests)
    assert project.query("SELECT count(*) FROM texts WHERE body LIKE '%Mémo begins%'") == [(1,)]


def test_no_key_reaches_tests_prompts_or_anything_stored(project, model):
    dotenv_secret = "hunter2-0123456789"
    project.commit({".gitignore": ".env\n"})
    project.write({".env": f"DB_PASSWORD={dotenv_secret}\n"})
    project.env |= {"OTHER_API_KEY": "other-key-123456", "GITHUB_TOKEN": "ghp_0123456789"}
    project.set(
        copy_files=[".env"],
        env={"DB_PATH": "/data/dev.db", "SNEAKED": "${FAKE_KEY}", "OTHER_API_KEY": "${OTHER_API_KEY}"},
        test_command=f"env > {project.root}/seen; cat .env; grep -q 'a + b' calc.py",
    )
    model.script("critic", Error(500, f"bad key {KEY}"), ACCEPT | {"note": KEY})

    result = project.run()

    seen = (project.root / "seen").read_text()
    assert "DB_PATH=/data/dev.db" in seen
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "DB_PASSWORD=[redacted:DB_PASSWORD]" in model.prompts("proposer")[0]
    told = result.stdout + result.stderr + "".join(request.prompt for request in model.requests)
    for secret in (KEY, dotenv_secret, "other-key-123456", "ghp_0123456789"):
        assert secret not in seen + told
        assert secret.encode() not in stored_bytes(project.folder)
    assert project.changed_on(result["branch"]) == ["calc.py"]


def test_terminal_escapes_in_a_reply_are_shown_not_obeyed(project, model):
    model.script("proposer", PLAN | {"summary": "plain \x1b]0;title\x07"})
    shown = project.run().stderr + project.cli("report", project.file).stdout
    assert "\x1b" not in shown
    assert shown.count("plain \\x1b]0;title\\x07") == 2


def test_a_file_seen_in_excerpts_is_not_replaced_by_a_fragment(project, model):
    project.commit({"calc.py": BROKEN + "filler = 1\n" * 10_000})
    edit = {"summary": "Fixed.", "edits": [{"path": "calc.py", "old": "a - b", "new": "a + b"}]}
    model.script("engineer", writes(**{"calc.py": FIXED}), edit)
    assert "| `calc.py` | changed | 1 | 1 |" in project.run().report
    assert "you saw only excerpts of `calc.py`" in model.prompts("engineer")[1]
