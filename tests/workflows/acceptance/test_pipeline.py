"""A pipeline with a test writer."""

import json

import pytest

from tests.support import toolchains
from tests.support.model import Error, writes
from tests.workflows.acceptance.helpers import (
    ADDS,
    CHEAT,
    HIDDEN,
    MARK,
    RIGHT,
    UNITTEST,
    VISIBLE,
    WRONG,
    case,
    disputes,
    is_in_git,
    remarks,
    ruling,
    statuses,
    with_a_test_writer,
    written,
)
from tests.workflows.pipeline.follow_ups import all_met, commit_on, last_unmet, subjects

LONG, SLOW = pytest.mark.long, pytest.mark.slow
SUB = writes(**{"sub.py": "def sub(a, b):\n    return a - b\n"})
SUBTRACTS = {"test_acceptance_sub.py": "import sub\n" + case("self.assertEqual(sub.sub(9, 4), 5)")}


@pytest.fixture
def tasks(tasks):
    return with_a_test_writer(tasks)


@pytest.fixture
def project(project, model):
    project.commit(VISIBLE)
    project.set(test_command=UNITTEST)
    project.config["agents"]["test_writer"] = {"provider": "fake", "model": "tester"}
    model.script("test writer", written())
    return project


def test_a_test_is_shown_once_it_has_failed_and_lands_with_the_change(project, model):
    never_fails = {"test_acceptance_five.py": case("self.assertEqual(calc.add(2, 3), 5, 'unseen words')")}
    project.set(requirements=["add(2, 3) is 5", "It reads <b>well</b>"])
    criteria = [{"requirement": number, "text": "look"} for number in (1, 2)]
    model.script("proposer", {"summary": "Mend add(a, b).", "steps": [], "acceptance_criteria": criteria})
    model.script("validator", all_met)
    writing, was_in_git = model.hold(written(**{HIDDEN: ADDS}, **never_fails)), []

    def cheat(request):
        writing.wait()  # both calls are in flight
        writing.released.set()
        return CHEAT

    model.script("test writer", writing)
    model.script("engineer", cheat, lambda _: was_in_git.append(is_in_git(project, "unseen words")) or RIGHT)
    result = project.run()

    [asked], (first, second) = model.prompts("test writer"), model.prompts("engineer")
    assert "Mend add(a, b)." in asked
    assert "return a - b" in asked
    assert "(2, 3) else" not in asked
    assert "A test writer will work from your text" in model.prompts("proposer")[0]
    assert MARK not in first
    assert MARK in second
    assert "unseen words" not in second
    assert "test_acceptance_five" not in second
    assert was_in_git == [False]
    assert statuses(result) == dict.fromkeys([HIDDEN, *never_fails], "passed")
    assert result["acceptance_tests"][0]["before"] == "an assertion failed"
    assert project.changed_on(result["branch"]) == ["calc.py", HIDDEN, *never_fails]
    assert subjects(project, result["branch"]) == ["Fix add in calc.py"]
    assert result["untested_requirements"] == [2]
    assert "requirement 2" in remarks(result, "acceptance_test")
    mapped = "failed before (an assertion failed), and passes now"
    assert f"| 1 | add(2, 3) is 5 | `{HIDDEN}` | {mapped} |" in result.report
    assert "well</b>` | | **no test** |" in result.report
    page = project.cli("report", project.file, "--html").stdout
    assert mapped in page
    assert "2. It reads &lt;b&gt;well" in page
    assert not list(project.root.rglob("*acceptance"))


GO = "package calc\n\nfunc Add(a, b int) int {{\n\t{}\n}}\n"
GO_TEST = 'package calc\nimport "testing"\nfunc Test{}(t *testing.T) {{ if {} {{ t.Fatal("no") }} }}\n'
JS_TEST = """import {{ test, expect }} from 'vitest'
import * as calc from './calc.js'
test('{}', () => expect({}).toBe({}))
"""
LANGUAGES = {  # the command, the files, the hidden test, and the cheat and the honest change
    "pytest": (
        "python -m pytest -q",
        {"test_calc.py": "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n"},
        {HIDDEN: "from calc import add\n\ndef test_acceptance():\n    assert add(7, 8) == 15\n"},
        (CHEAT, RIGHT),
    ),
    "vitest": (
        "npx vitest run",
        {
            "package.json": '{"type": "module"}',
            "calc.js": "export const add = (a, b) => a - b\n",
            "calc.test.js": JS_TEST.format("adds", "calc.add(2, 3)", 5),
        },
        {"acceptance.test.js": JS_TEST.format("accepts", "calc.add(7, 8)", 15)},
        [writes(**{"calc.js": f"export const add = (a, b) => {it}\n"}) for it in ("a == 2 ? 5 : 0", "a + b")],
    ),
    "go": (
        "go test ./...",
        {
            "go.mod": "module calc\n\ngo 1.20\n",
            "calc.go": GO.format("return a - b"),
            "calc_test.go": GO_TEST.format("Add", "Add(2, 3) != 5"),
        },
        {"acceptance_test.go": GO_TEST.format("Acceptance", "Add(7, 8) != 15")},
        [writes(**{"calc.go": GO.format(it)}) for it in ("if a == 2 { return 5 }; return 0", "return a + b")],
    ),
}


@pytest.mark.parametrize(
    "language",
    [pytest.param("pytest", marks=SLOW), pytest.param("go", marks=LONG), pytest.param("vitest", marks=LONG)],
)
def test_an_engineer_that_special_cases_the_visible_test_fails(tasks, model, language):
    command, files, hidden, (cheat, right) = LANGUAGES[language]
    if language != "pytest":
        toolchains.use(tasks, language)
        tasks.git("rm", "-q", "calc.py", "test_calc.py")
    tasks.commit(files)
    tasks.defaults |= {"test_command": command, "budget": {"max_fix_rounds": 0}}
    model.script("test writer", written(**hidden))
    model.script("engineer", cheat, right)
    result = tasks.do("--quick", expect=1)
    assert f"acceptance tests fail: {next(iter(hidden))}" in result.stderr
    assert len(tasks.changed_on(result["branch"])) == 1

    tasks.defaults["budget"] = {"max_fix_rounds": 1}
    tasks.save()
    result = tasks.go_on()
    assert statuses(result) == dict.fromkeys(hidden, "passed")
    assert result["evidence"] == "fail_to_pass"
    assert hidden.keys() <= set(tasks.changed_on(result["branch"]))
    assert model.roles.count("test writer") == 1


@SLOW
def test_a_test_that_shows_nothing_is_dropped_with_a_note(tasks, model):
    tasks.defaults["test_timeout_s"] = 3
    flaky = ("path = os.path.expanduser('~/ran')", "ran = os.path.exists(path)", "open(path, 'w').close()")
    bad = {
        "test_passes.py": (case("pass"), "passes without the change"),
        "test_hangs.py": (case("time.sleep(600)"), "timed out"),
        "test_flaky.py": (case(*flaky, "assert ran"), "flaky"),
        "test_writes.py": (case("open('calc.py', 'a').write('#')", "assert False"), "changed calc.py"),
        "test_syntax.py": (case("assert (1 +"), "syntax error"),
        "test_calc.py": (ADDS, "exists already"),
        "../test_outside.py": (ADDS, "leaves the workspace"),
        "helper.py": ("x = 1\n", "not a test file"),
    }
    model.script("test writer", written(**{path: text for path, (text, _) in bad.items()}))
    result = tasks.do("--quick")
    assert statuses(result) == dict.fromkeys(bad, "dropped")
    assert result["untested_requirements"] == [1]
    for test in result["acceptance_tests"]:
        assert bad[test["path"]][1] in test["reason"]
        assert f"{test['path']} is dropped" in result.stderr
    assert tasks.changed_on(result["branch"]) == ["calc.py"]


@pytest.mark.parametrize("reply", [Error(400, "no such model"), pytest.param(written(7), marks=LONG)])
def test_a_writer_that_fails_is_named_in_the_verdict(tasks, model, reply):
    model.script("test writer", reply)
    result = tasks.do("--quick")
    assert "the test_writer gave no usable answer" in remarks(result, "acceptance_test")
    assert result["untested_requirements"] == [1]


@SLOW
def test_the_engineers_own_file_at_a_tests_path_is_no_way_round_it(tasks, model):
    own = [{"path": HIDDEN, "content": case("pass")}]
    model.script("engineer", CHEAT | {"files": CHEAT["files"] + own}, RIGHT)
    result = tasks.do("--quick")
    assert model.roles.count("engineer") == 2
    assert tasks.git("show", f"{result['branch']}:{HIDDEN}") == ADDS
    assert "replaces a file" in remarks(result, "acceptance_test")


@pytest.mark.parametrize(
    ("test_is", "status"), [("wrong", "dropped"), pytest.param("right", "failed", marks=LONG)]
)
def test_a_third_seat_decides_a_dispute(tasks, model, test_is, status):
    tasks.defaults["agents"] |= {"validator": tasks.agent("tester"), "critic": tasks.agent("third")}
    model.script("test writer", written(**{HIDDEN: WRONG}))
    model.script("engineer", RIGHT, disputes())
    model.script("test judge", ruling(test_is))
    result = tasks.do(expect=int(status == "failed"))
    assert statuses(result) == {HIDDEN: status}
    assert tasks.changed_on(result["branch"]) == ["calc.py"]
    assert tasks.calls.count(("test judge", "third")) == 1
    assert "2 and 2 make 4" in model.prompts("test judge")[0]
    assert "Decided by critic" in remarks(result, "disputed_test")
    assert not remarks(result, "question")


@pytest.fixture
def undecided(tasks, model):
    tasks.defaults |= {"budget": {"max_fix_rounds": 3}, "allow_test_changes": ["test_*.py"]}
    model.script("test writer", written(**{HIDDEN: WRONG}), {"tests": []})
    model.script("engineer", RIGHT, disputes())
    model.script("test judge", ruling("unclear"))
    result = tasks.do("--quick", expect=1)
    assert f"--allow-test-changes {HIDDEN}" in remarks(result, "question")
    assert model.roles.count("engineer") == 2
    return tasks


def test_the_user_drops_a_disputed_test_and_no_call_is_repeated(undecided, model):
    calls = len(model.requests)
    result = undecided.go_on("--allow-test-changes", HIDDEN)
    assert "Decided by the user: the test is dropped" in remarks(result, "disputed_test")
    assert len(model.requests) == calls
    assert not remarks(result, "question")


@LONG
def test_the_user_keeps_a_disputed_test(undecided, model):
    model.script("engineer", writes(**{"calc.py": "def add(a, b):\n    return 22 if a == b else a + b\n"}))
    result = undecided.go_on("The test is right")
    assert "Decided by the user: the test stands" in remarks(result, "disputed_test")
    assert "calc.add(2, 2), 22" in model.prompts("engineer")[-1]
    assert undecided.changed_on(result["branch"]) == ["calc.py", HIDDEN]


@pytest.mark.parametrize("was_accepted", [True, pytest.param(False, marks=LONG)])
def test_a_follow_ups_requirement_gets_tests_too(tasks, model, was_accepted):
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    model.script("test writer", written(), written(2, **SUBTRACTS))
    model.script("engineer", RIGHT, SUB)
    model.script("validator", all_met if was_accepted else last_unmet, all_met)
    tasks.do("--quick", expect=int(not was_accepted))
    assert is_in_git(tasks, MARK) == was_accepted
    result = tasks.go_on("Add sub.sub(a, b)")
    asked = model.prompts("test writer")[1]
    assert "acceptance tests for requirement 2." in asked
    assert ("return a + b" in asked) == was_accepted
    assert [(it["requirement"], it["status"]) for it in result["acceptance_tests"]] == [
        (1, "passed"),
        (2, "passed"),
    ]
    assert tasks.changed_on(result["branch"]) == ["calc.py", "sub.py", HIDDEN, *SUBTRACTS]
    assert not remarks(result, "acceptance_test")


@LONG
def test_a_test_that_misbehaves_only_on_the_change_is_set_aside(tasks, model):
    tasks.defaults["test_timeout_s"] = 3
    adds = "self.assertEqual(calc.add(4, 4), 8)"
    tests = {
        "test_a_hangs.py": case(adds, "time.sleep(600)"),
        "test_b_spoils.py": case(adds, "calc.add = max"),
    }
    model.script("test writer", written(**{HIDDEN: ADDS}, **tests))
    result = tasks.do("--quick")
    assert statuses(result) == {HIDDEN: "passed"} | dict.fromkeys(tests, "set_aside")
    assert "the whole suite fails with it" in remarks(result, "acceptance_test")
    assert tasks.changed_on(result["branch"]) == ["calc.py", HIDDEN]


@SLOW
def test_the_tests_judge_each_attempt(tasks, model):
    attempts = [{"provider": "fake", "model": name} for name in ("cheat", "honest")]
    tasks.defaults["agents"]["engineer"] = {"attempts": attempts}
    longer = writes(**{"calc.py": "def add(a, b):\n    total = a + b\n    return total\n"})
    model.script("engineer", lambda request: CHEAT if request.body["model"] == "cheat" else longer)
    result = tasks.do("--quick")
    assert [(it["passed"], it["chosen"]) for it in result["attempts"]] == [(False, False), (True, True)]
    assert statuses(result) == {HIDDEN: "passed"}
    assert model.roles.count("test writer") == 1


@LONG
def test_neither_program_finds_the_others_work(project, model):
    search = "{ git cat-file --batch-all-objects --batch; grep -r . .; } >> $HOME/seen-by-%s 2>&1"
    project.write({"reply.json": json.dumps(written())}, under=project.home)
    edit = "sed -i 's/a - b/a + b/' calc.py; echo '# more' >> calc.py"
    project.seat_script("engineer", f"{search % 'engineer'}; {edit}; echo done")
    project.seat_script("test_writer", f"{search % 'writer'}; cat $HOME/reply.json")
    model.script("validator", last_unmet, all_met)
    assert statuses(project.run()) == {HIDDEN: "passed"}
    seen = (project.home / "seen-by-engineer").read_bytes()
    assert b"# more" in seen
    assert MARK.encode() not in seen
    assert b"def add" not in (project.home / "seen-by-writer").read_bytes()


@LONG
def test_a_project_that_starts_from_nothing(project, model):
    project.set(repo=None)
    result = project.run()
    assert statuses(result) == {HIDDEN: "passed"}
    assert result["evidence"] == "fail_to_pass"


def test_the_writer_cannot_be_given_tools(project):
    project.config["agents"]["test_writer"]["mode"] = "read"
    assert "could find the change" in project.run(expect=2).stderr


@LONG
def test_the_tests_land_on_top_of_the_users_commits(tasks, model):
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    model.script("engineer", CHEAT, RIGHT)
    branch = tasks.do("--quick", expect=1)["branch"]
    commit_on(tasks, branch, {"notes.txt": "mine\n"})
    tasks.defaults["budget"] = {"max_fix_rounds": 1}
    tasks.save()
    assert statuses(tasks.go_on()) == {HIDDEN: "passed"}
    assert tasks.changed_on(branch) == ["calc.py", "notes.txt", HIDDEN]


@LONG
def test_a_project_in_a_subfolder(project, model):
    project.commit({f"app/{name}": (project.repo / name).read_text() for name in ("calc.py", "test_calc.py")})
    project.set(repo="repo/app")
    model.script("engineer", CHEAT, RIGHT)
    assert project.changed_on(project.run()["branch"]) == ["app/calc.py", f"app/{HIDDEN}"]
