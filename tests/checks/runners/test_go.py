import pytest

from tests.support import toolchains

pytestmark = pytest.mark.slow

MODULE = {"svc/go.mod": "module example.com/svc\n\ngo 1.22\n"}
SUMS = """
func TestAdd(t *testing.T) {
	for _, n := range []int{1, 2} {
		t.Run("a case", func(t *testing.T) {
			t.Parallel()
			print("no newline")
			if n == 2 { t.Error("wrong sum") }
		})
	}
}
func TestQuiet(t *testing.T) { t.Log("noise") }
func TestLater(t *testing.T) { t.Skip() }
"""


def go_file(body, *imports):
    return "package p\n" + "".join(f'import "{name}"\n' for name in ("testing", *imports)) + body


@pytest.fixture(autouse=True)
def go(project):
    toolchains.use(project, "go", "make")


def test_subtests_and_a_package_that_does_not_build_behind_make(suite):
    files = {
        "svc/Makefile": "export GOFLAGS = -mod=mod\ntest:\n\tgo test $$(go list ./...)\n",
        "svc/a_test.go": go_file(SUMS),
        "svc/broken/b_test.go": go_file("func TestB(t *testing.T) { missing() }"),
        "svc/untested/c.go": "package p\n",
    }
    run = suite("cd svc && make test", MODULE | files)
    assert run.outcomes == {
        "example.com/svc::TestAdd": "failed",
        "example.com/svc::TestAdd/a_case": "passed",
        "example.com/svc::TestAdd/a_case#01": "failed",
        "example.com/svc::TestQuiet": "passed",
        "example.com/svc::TestLater": "skipped",
        "example.com/svc/broken": "failed",
    }
    assert run.locations["example.com/svc::TestAdd/a_case"] == ("svc/a_test.go", "TestAdd")
    assert (run.unloaded, run.stopped_early) == (["example.com/svc/broken"], False)
    assert "wrong sum" in run.first_error or "undefined: missing" in run.first_error
    assert all(text in run.output for text in ("wrong sum", "undefined: missing", "--- FAIL: TestAdd"))
    assert not any(text in run.output for text in ("noise", "=== RUN", '"Action"'))


def test_no_tests_a_rerun_and_a_panic(project, suite):
    command = f"{project.bin}/go -C svc test ./..."
    assert suite(command, MODULE | {"svc/a.go": "package p\n"}).outcomes == {}
    # Go's cache takes no note of a file outside the module.
    once = f'os.Mkdir("{project.root}/once", 0700)'
    test = f'func TestA(t *testing.T) {{ if {once} != nil {{ panic("again") }} }}\n'
    files = {"svc/a_test.go": go_file(test + "func TestB(t *testing.T) {}", "os")}
    assert suite(command, files).counts == "2 passed"
    run = suite(command)
    assert (run.outcomes, run.stopped_early) == ({"example.com/svc::TestA": "failed"}, True)
    assert "panic: again" in run.first_error


def test_only_the_packages_of_the_files_asked_for_are_run(suite):
    files = {f"svc/{name}/x_test.go": go_file("func TestX(t *testing.T) {}") for name in "ab"}
    run = suite("cd svc && go test ./...", MODULE | files, only=["svc/b/x_test.go"])
    assert run.outcomes == {"example.com/svc/b::TestX": "passed"}
