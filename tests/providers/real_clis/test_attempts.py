"""`do --attempts 2` on published projects: two real CLIs write, and one's test exposes the other's code."""

import shlex

import pytest

from tests.providers.real_clis.programs import PROGRAMS
from tests.providers.real_clis.test_do import case, downloaded, script  # noqa: F401 (fixtures)

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


@pytest.mark.parametrize(
    ("downloaded", "flag"),
    [("python", "--quick"), ("typescript", "--quick"), ("go", "--quick"), ("python", "--team")],
    indirect=["downloaded"],
)
def test_the_change_that_passes_both_tests_is_chosen(tasks, model, case, flag):  # noqa: F811
    script(tasks, case, "answer")
    (code, new_code), (tests, new_test) = case.adding("answer").items()
    # Both pass their own test, but the first test is too weak to catch the wrong number.
    wrong = {code: new_code.replace("42", "41"), tests: new_test.replace("42", "41")}
    right = {code: new_code, tests: new_test}
    wrong[tests] = (
        wrong[tests].replace("== 41", "> 0").replace("!= 41", "< 0").replace("toBe(41)", "toBeTruthy()")
    )
    claude, gemini = (PROGRAMS[name](model.address, tasks.repo) for name in ("claude", "gemini"))

    def write(request):
        program, added = (claude, wrong) if "messages" in request.path else (gemini, right)
        edit = " && ".join(f"printf %s {shlex.quote(text)} >> {path}" for path, text in added.items())
        has_edited = "edited-42" in str(request.body)
        return "Added it." if has_edited else program.shell(f"{edit} && echo edited-$((6 * 7))")

    for role in ("engineer", "implementer"):
        model.script(role, write)
    result = tasks.do("--attempts", "2", flag, task="Add a function that returns 42")
    print(result.stderr)
    first, second = result["attempts"]
    assert (first["provider"], first["passed"], list(first["failed_tests"])) == ("claude", True, ["2"])
    assert (second["provider"], second["chosen"]) == ("gemini", True)
    assert new_code in tasks.git("show", f"{result['branch']}:{code}")
    assert wrong[code] in tasks.git("show", f"{first['ref']}:{code}")
