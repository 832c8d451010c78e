"""`roundtable continue` after a review: a pipeline fixes what was confirmed, and its tests judge that."""

import pytest

from tests.support import toolchains
from tests.support.model import writes
from tests.workflows.review.helpers import FIXED_MEAN, MEAN, OPINION, REAL, finding, found, plant, review

FIX = writes(**{"stats.py": FIXED_MEAN})


def test_the_fix_lands_with_the_tests_and_only_once_they_pass(tasks, model):
    plant(tasks)
    model.script("reviewer", found(REAL, OPINION))
    run_id = review(tasks, expect=1)["run_id"]
    model.script("engineer", writes(**{"stats.py": f"# Looked at.\n{MEAN}"}), FIX)

    tasks.go_on("--max-calls", "1", expect=3)
    result = tasks.go_on("--run", run_id, "--max-calls", "3")

    assert (result["run_id"], result["evidence"]) == (f"{run_id}-fix", "fail_to_pass")
    first, second = model.prompts("engineer")
    assert "stats.py:2: mean rounds down" in first
    assert OPINION["text"] not in first
    assert "these tests must pass: test_mean::test_it" in second
    changed = tasks.git("log", "--format=", "--name-only", f"feature..{result['branch']}").split()
    assert changed == ["stats.py", "test_mean.py"]
    assert tasks.git("status", "--porcelain") == ""


def test_text_has_an_unverified_finding_fixed(tasks, model):
    plant(tasks)
    model.script("reviewer", found(OPINION))
    run_id = review(tasks, "--test-command", "test -e stats.py")["run_id"]
    model.script("engineer", FIX)
    branch = tasks.go_on("Rename it")["branch"]
    assert tasks.go_on("Rename it", "--run", run_id)["branch"] == branch
    (prompt,) = model.prompts("engineer")
    assert all(text in prompt for text in ("Rename it", OPINION["text"], "test -e stats.py"))


@pytest.mark.long
def test_two_tests_with_one_path_both_land_and_neither_may_be_weakened(tasks, model):
    plant(tasks, {"notes.txt": "\n"})
    tasks.write({"stats.py": MEAN})
    other = finding("Thirds are lost", "assert stats.mean([0, 0, 1]) > 0")
    model.script("reviewer", found(REAL, other))
    review(tasks, "--uncommitted", expect=1)
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    tasks.save()
    model.script(
        "engineer", writes(**dict.fromkeys(["test_mean.py", "test_mean_2.py"], "def test_it(): pass\n"))
    )
    assert "test_changed" in {each["code"] for each in tasks.go_on(expect=1)["attention"]}


@pytest.mark.long
def test_two_go_tests_with_one_name_do_not_break_the_package(tasks, model):
    toolchains.use(tasks, "go")
    source = "package stats\n\nfunc Half(a int) float64 { return float64(a / 2) }\n"
    plant(tasks, {"go.mod": "module example.com/stats\n\ngo 1.21\n", "stats.go": source})
    tasks.defaults["test_command"] = "go test ./..."
    content = (
        'package stats\n\nimport "testing"\n\nfunc Test%s(t *testing.T) { if Half(%s) != %s { t.Fail() } }\n'
    )
    tests = [content % values for values in [("A", 1, 0.5), ("A", 3, 1.5), ("B", 5, 2.5)]]
    model.script(
        "reviewer", found(*(REAL | {"test": {"path": "half_test.go", "content": it}} for it in tests))
    )
    review(tasks, expect=1)
    model.script("engineer", writes(**{"stats.go": source.replace("(a / 2)", "(a) / 2")}))
    changed = tasks.git("diff", "--name-only", "feature", tasks.go_on()["branch"]).split()
    assert changed == ["half_2_test.go", "half_test.go", "stats.go"]
    assert "Half(3)" in model.prompts("engineer")[0]
