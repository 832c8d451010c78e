"""`roundtable review`, from the command to its findings and its report."""

import pytest

from roundtable.config.root import Root
from roundtable.workflows.review.change import find_change
from tests.support import toolchains
from tests.support.model import Error
from tests.support.project import KEY
from tests.support.sandboxes import offer_bwrap
from tests.workflows.review.helpers import (
    FIXED_MEAN,
    IMAGINED,
    MEAN,
    OPINION,
    PYTEST,
    REAL,
    by_reviewer,
    finding,
    found,
    plant,
    review,
    statuses,
)

TYPO = finding(REAL["text"], "assert stats.maen([1, 2]) == 1.5")


def test_a_planted_bug_is_confirmed_and_an_imagined_one_is_refuted(tasks, model):
    tasks.git("init", "-q", str(tasks.home))  # as for dotfiles, which puts a repository above the workspaces
    tasks.commit({"stats.py": FIXED_MEAN})
    plant(tasks)
    both = model.hold(found(REAL | {"text": "mean rounds <b>down</b>\x1b[2J"}, OPINION))

    def reply(request):  # ann answers only once bob has been asked
        if request.body["model"] == "ann":
            return both
        both.wait()
        both.released.set()
        return found(IMAGINED, REAL)

    model.script("reviewer", reply)
    shown = review(tasks, "--agents", "ann,bob", expect=1, as_json=False).stdout

    assert shown.startswith("stats.py:2: confirmed (high, from ann, bob)\n")
    assert "│     assert stats.mean([1, 2]) == 1.5" in shown
    assert "It passes on the base." in shown
    assert "3 findings: 1 confirmed, 1 unverified, 1 refuted" in shown
    assert "\x1b" not in shown
    assert IMAGINED["text"] not in shown
    assert all("+    return sum(xs) // len(xs)" in prompt for prompt in model.prompts("reviewer"))
    assert len(model.requests) == 2
    first, _, last = tasks.cli("report", "--json")["findings"]
    assert (first["test"], first["fails_on_base"], last["status"]) == (REAL["test"], False, "refuted")
    assert IMAGINED["test"]["content"] in tasks.cli("report").stdout.partition("<details>")[2]
    assert "rounds &lt;b&gt;down" in tasks.cli("report", "--html").stdout
    assert tasks.git("status", "--porcelain") == ""
    assert "1 confirmed" in tasks.cli("runs").stdout
    tasks.cli("clean")
    assert tasks.git("for-each-ref", "refs/roundtable") == ""
    assert not list(tasks.home.glob(".local/state/roundtable/workspaces/*/*"))


def test_a_broken_test_gets_one_chance_to_be_mended(tasks, model):
    plant(tasks)
    overwriting = finding("It is slow", "assert False", name="test_calc.py", line=1)
    model.script("reviewer", found(TYPO, overwriting), found(overwriting, REAL))
    result = review(tasks, "--fail-on", "never")
    assert statuses(result) == [(REAL["text"], "confirmed"), ("It is slow", "unverified")]
    assert (result["findings"][0]["test"], result["findings"][0]["fails_on_base"]) == (REAL["test"], None)
    _, mend = model.prompts("reviewer")
    assert "has no attribute 'maen'" in mend
    assert "`test_calc.py` exists already" in mend


def test_a_test_that_passes_beside_a_deselected_one_refutes_nothing(tasks, model):
    plant(tasks)
    model.script("reviewer", found(finding("It rounds", "pass\ndef test_slow():\n    assert False")), found())
    (only,) = review(tasks, "--test-command", f"{PYTEST} -k 'not slow'")["findings"]
    assert (only["status"], only["reason"]) == ("unverified", "the test command did not run test_slow")


@pytest.mark.parametrize(("fail_on", "status"), [("confirmed", 0), ("any", 1)])
def test_one_reviewers_failure_loses_nothing_of_the_others(tasks, model, fail_on, status):
    plant(tasks)
    model.script("reviewer", by_reviewer(ann=Error(400, "no such model"), bob=found(OPINION)))
    result = review(tasks, "--agents", "ann,bob", "--fail-on", fail_on, expect=status)
    assert statuses(result) == [(OPINION["text"], "unverified")]
    assert "ann did not finish" in result.stderr

    model.script("reviewer", found(OPINION))
    assert tasks.go_on(expect=status)["findings"][0]["agents"] == ["ann", "bob"]
    assert sorted(name for _, name in tasks.calls) == ["ann", "ann", "bob"]


def test_a_review_that_nobody_has_read_is_no_success(tasks, model):
    plant(tasks)
    model.script("reviewer", "Looks good to me!")
    assert review(tasks, "--fail-on", "never", expect=1)["status"] == "failed"


def test_a_long_diff_is_read_in_parts_under_the_cap(tasks, model):
    plant(tasks, {f"part{n}.py": "".join(f"name_{n}_{i} = {i}\n" for i in range(100)) for n in range(3)})
    tasks.defaults["agents"]["validator"]["context_chars"] = 2000
    model.script("reviewer", found(OPINION), found())
    halted = review(tasks, "--max-calls", "2", expect=3)
    assert (halted["halted_by"], len(halted["findings"])) == ("max_calls", 1)
    tasks.commit({"later.py": "later = 1\n"})
    assert "not finished" in tasks.go_on("Fix it", expect=2).stderr

    assert tasks.go_on("--max-calls", "3")["status"] == "succeeded"
    prompts = "".join(model.prompts("reviewer"))
    assert all(prompts.count(f"+name_{n}_{i} =") == 1 for n in range(3) for i in range(100))
    assert "later" not in prompts
    assert "has confirmed nothing" in tasks.go_on().stderr


def test_uncommitted_work_is_reviewed_and_left_as_it_is(tasks, model):
    plant(tasks)
    tasks.write({"staged.py": "staged = 1\n", ".gitignore": "private.txt\n", "private.txt": "hidden"})
    tasks.git("add", "staged.py")
    tasks.write({"new.py": f"key = '{KEY}'\n"})
    before = tasks.git("status", "--porcelain")
    model.script("reviewer", found())
    assert "No findings" in review(tasks, "--uncommitted", "--base", "HEAD", as_json=False).stdout
    assert "not reviewed" in review(tasks).stderr
    uncommitted, committed = model.prompts("reviewer")
    assert all(text in uncommitted for text in ("+staged", "+key"))
    assert not any(text in uncommitted for text in ("+def mean", "hidden", KEY))
    assert [text in committed for text in ("staged", "+def mean")] == [0, 1]
    assert (tasks.git("status", "--porcelain"), tasks.git("for-each-ref", "refs/roundtable")) == (before, "")


def test_the_base_is_where_the_branch_left_the_default_branch(tasks):
    pushed = tasks.git("rev-parse", "HEAD").strip()
    tasks.git("update-ref", "refs/remotes/origin/main", pushed)
    tasks.commit({"unpushed.py": "a = 1\n"})
    fork = tasks.git("rev-parse", "HEAD").strip()
    plant(tasks)
    tasks.git("switch", "-q", "main")
    tasks.commit({"later.py": "b = 1\n"})
    tasks.write({"new.py": "c = 1\n"})

    def base(ref=None, *, uncommitted=False):
        return find_change(Root.at(tasks.repo, {}), tasks.env, ref, None, uncommitted=uncommitted).base

    assert (base("feature"), base()) == (fork, pushed)
    assert base(uncommitted=True) == tasks.git("rev-parse", "main").strip()
    tasks.git("switch", "-q", "feature")
    assert base(uncommitted=True) == fork


def test_bad_input_is_named_before_any_call(tasks, model):
    unrelated = tasks.git("commit-tree", "-m", "Apart", "HEAD^{tree}").strip()
    tasks.write({"calc.py": ""})
    for words, why in {
        "": "the diff of main against main is empty; add --uncommitted",
        "nope": "no branch or commit `nope`",
        "--base nope": "no branch or commit `nope`",
        "main..main": "for a range",
        "-- --all": "no branch or commit `--all`",
        "main@{9}": "no branch or commit",
        f"--base {unrelated}": "no common base",
        f"{unrelated} --uncommitted": "is not at",
        "--uncommitted --agents nobody": "no agent is named `nobody`",
        "--uncommitted --agents ,": "--agents takes",
    }.items():
        assert why in review(tasks, *words.split(), expect=2, as_json=False).stderr
    tasks.git("branch", "-m", "work")
    assert "no default branch" in review(tasks, expect=2).stderr
    assert (model.requests, tasks.own.exists()) == ([], False)


def test_a_cloned_configuration_needs_trust(tasks, model):
    tasks.configure(test_command="true")
    plant(tasks)
    model.script("reviewer", found())
    assert "--trust" in review(tasks, expect=2).stderr
    assert review(tasks, "--trust")["calls"] == len(model.requests) == 1


def test_a_failed_set_up_keeps_the_findings_and_can_be_resumed(tasks, model):
    plant(tasks)
    tasks.defaults["setup_command"] = "test -e $HOME/ready"
    model.script("reviewer", found(IMAGINED))
    failed = review(tasks, expect=2)
    assert (statuses(failed), "setup_command failed" in failed.stderr) == (
        [(IMAGINED["text"], "unverified")],
        True,
    )
    (tasks.home / "ready").touch()
    assert statuses(tasks.go_on()) == [(IMAGINED["text"], "refuted")]
    assert len(model.requests) == 1


@pytest.mark.long
def test_a_project_with_no_tests_and_a_bug_that_the_base_has_too(tasks, model):
    tasks.git("rm", "-q", "test_calc.py")
    tasks.commit({"stats.py": MEAN})
    plant(tasks, {"stats.py": f"{MEAN}# The mean.\n"})
    del tasks.defaults["test_command"]
    model.script("reviewer", found(REAL))
    (only,) = review(tasks, expect=1)["findings"]
    assert (only["status"], only["fails_on_base"]) == ("confirmed", True)


@pytest.mark.long
def test_a_test_runs_in_the_sandbox(tasks, model):
    plant(tasks)
    offer_bwrap(tasks)
    outside = tasks.home / "outside"
    model.script("reviewer", found(finding("It escapes", f"import os; os.system('touch {outside}')")))
    assert statuses(review(tasks, "--sandbox", "bubblewrap")) == [("It escapes", "refuted")]
    assert not outside.exists()


VITEST = (
    {"package.json": '{"scripts": {"test": "vitest run"}}'},
    {"stats.js": "export const mean = (a, b) => Math.floor((a + b) / 2);\n"},
    "mean.test.js",
    "import { test, expect } from 'vitest';\nimport { mean } from './stats.js';\n"
    "test('mean', () => expect(mean(1, %s)).toBe(%s));\n",
)
GO = (
    {"go.mod": "module example.com/stats\n\ngo 1.21\n"},
    {"stats.go": "package stats\n\nfunc Mean(a, b int) float64 { return float64((a + b) / 2) }\n"},
    "mean_test.go",
    'package stats\n\nimport "testing"\n\n'
    'func TestMean(t *testing.T) { if Mean(1, %s) != %s { t.Fatal("no") } }\n',
)


@pytest.mark.slow
@pytest.mark.parametrize(("runner", "case"), [("vitest", VITEST), ("go", GO)], ids=["vitest", "go"])
def test_other_languages(tasks, model, runner, case):
    manifest, change, path, content = case
    toolchains.use(tasks, runner)
    tasks.git("rm", "-q", "calc.py", "test_calc.py")
    tasks.commit(manifest)
    plant(tasks, change)
    tasks.defaults["test_command"] = {"vitest": "npm test", "go": "go test ./..."}[runner]
    real, imagined = ({"path": path, "content": content % values} for values in [(2, 1.5), (3, 2)])
    model.script("reviewer", found(IMAGINED | {"test": imagined}, REAL | {"test": real}))
    assert statuses(review(tasks, expect=1)) == [(REAL["text"], "confirmed"), (IMAGINED["text"], "refuted")]
