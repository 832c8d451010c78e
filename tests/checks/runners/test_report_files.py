import random

import pytest

from roundtable.checks.runners import base


def report(*suites):
    """Return a JUnit report. Each suite is a list of names, and those that end with "!" fail."""

    def case(name):
        failure = '<failure message="hunter2-hunter2 is wrong"/>' * name.endswith("!")
        return f'<testcase classname="x.ATest" name="{name.rstrip("!")}">{failure}</testcase>'

    body = "".join(f"<testsuite>{''.join(map(case, names))}</testsuite>" for names in suites)
    return f"<testsuites>{body}</testsuites>"


@pytest.mark.parametrize("place", ["out", "out/", "./out/**/*.xml", "out/*", "o*/{a,deep/b}.xml", "**/out"])
def test_a_folder_or_a_glob_gives_the_reports_of_this_run_only(suite, place):
    files = {
        "made/a.xml": report(["adds(int)[1]"]),
        "made/deep/b.xml": "\ufeff" + report(["divides!"]).replace("><", ">\r\n<"),
        "made/coverage.xml": "<coverage/>",
        "made/log.txt": "not XML",
        "out/committed.xml": report(["stale"]),
        "src/test/java/x/ATest.java": "",
    }
    run = suite("cp -r made/* out", files, test_report=place)
    assert run.outcomes == {"x.ATest::adds(int)[1]": "passed", "x.ATest::divides": "failed"}
    assert run.locations["x.ATest::adds(int)[1]"] == ("src/test/java/x/ATest.java", "adds")
    assert run.first_error == "x.ATest::divides: [redacted:PASSWORD] is wrong"


@pytest.mark.parametrize("place", ["out", "out/a.xml", "out/*.xml"])
def test_an_ignored_report_of_an_earlier_command_is_not_read(suite, place):
    suite("mkdir out; cp made.xml out/a.xml", {".gitignore": "out\n", "made.xml": report(["stale"])})
    run = suite("true", test_report=place)
    assert (run.outcomes, f"wrote no JUnit report at test_report, {place}" in run.output) == (None, True)
    assert suite("cp made.xml out/a.xml", test_report=place).outcomes == {"x.ATest::stale": "passed"}


@pytest.mark.parametrize("text", ["", "<testsuite><testcase", '<?xml version="1.0" encoding="nope"?><a/>'])
def test_one_broken_report_leaves_no_results_and_says_why(suite, text):
    run = suite("cp -r made out", {"made/a.xml": report(["a"]), "made/b.xml": text}, test_report="out")
    assert run.outcomes is None
    assert run.first_error.startswith("the test report out/b.xml was not read: it is not valid XML")
    assert run.first_error in run.output


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_REPORTS", 2), ("MAX_REPORT_BYTES", 2 * len(report(["a"])))]
)
def test_the_limits_are_on_all_reports_together(suite, monkeypatch, limit, value):
    monkeypatch.setattr(base, limit, value)
    files = {f"made/{name}.xml": report([name]) for name in "ab"}
    assert suite("cp -r made out", files, test_report="out").counts == "2 passed"
    run = suite("cp -r made out", {"made/c.xml": report(["c"])}, test_report="out")
    assert (run.outcomes, "out/c.xml was not read" in run.first_error) == (None, True)


@pytest.mark.parametrize("seed", range(3))
def test_namesakes_are_counted_apart_whatever_the_order_of_their_suites(suite, seed):
    suites = [["a!", "b"], ["a", "b", "b!"], ["a"], ["a #2"]]
    random.Random(seed).shuffle(suites)
    run = suite("cp made.xml out.xml", {"made.xml": report(*suites)}, test_report="out.xml")
    assert (run.named("failed"), len(run.outcomes)) == ({"x.ATest::a", "x.ATest::b #3"}, 7)


def test_tests_get_ci_unless_the_project_sets_it(project, suite):
    project.env["CI"] = ""
    assert suite("echo $CI", {"a": ""}).output == "true\n"
    assert suite("echo $CI", env={"CI": "no"}).output == "no\n"


def test_a_program_that_is_not_installed_does_not_seem_to_be(suite):
    assert suite("sh check.sh", {"go.mod": "", "check.sh": "command -v go"}).output == ""
    assert suite("go test ./...").could_not_start
