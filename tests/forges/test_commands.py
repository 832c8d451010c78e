"""`doctor`'s check of the forge, and the token's absence from every run."""

import pytest

from tests.support.forges.hosted import OWNER, STRANGER
from tests.support.project import QUICK_TEST, stored_bytes


def forge_checks(tasks, expect=0):
    tasks.save()
    checks = tasks.cli("doctor", "--json", expect=expect)["checks"]
    return [(each["status"], each["detail"]) for each in checks if each["name"].startswith("forge")]


def test_doctor_names_what_the_token_lacks(tasks, github):
    github.adopt(tasks)
    del tasks.env[github.token_name]
    assert (forge_checks(tasks), github.front.requests) == ([], [])  # nothing says that a forge is used

    tasks.env[github.token_name] = github.token_of(OWNER, read_only=True)
    found, rights = forge_checks(tasks)
    assert found == ("ok", f"GitHub, {github.url}/{github.name}, with the token from {github.token_name}")
    assert rights == ("warning", f"the token from {github.token_name} may not push")
    tasks.env[github.token_name] = github.token_of(STRANGER)
    assert forge_checks(tasks)[1] == ("warning", "the token's account may not push")

    tasks.env[github.token_name] = "an-old-token"
    ((status, detail),) = forge_checks(tasks)
    assert (status, "has expired" in detail) == ("warning", True)
    tasks.configure(forge={"label": "roundtable"})
    assert forge_checks(tasks, expect=1) == [("problem", detail)]


def test_a_token_with_any_name_reaches_no_seat_test_prompt_or_store(project):
    token = project.env["CORP_API_KEY"] = project.env["CORP"] = "0123456789abcdef0123"
    project.write({".config/roundtable/config.yaml": "forge: {token_env: CORP}"}, under=project.home)
    seen = project.root / "seen"
    project.set(
        objective=f"Fix add in calc.py. {token}",
        test_command=f"env >> {seen}; {QUICK_TEST}",
        env={"COPY": "${CORP}", "INSIDE": "https://me:${CORP}@git.test", "OTHER": "for-the-tests"},
    )
    project.seat_script(
        "engineer", f"env >> {seen}; sed -i 's/a - b/a + b/' calc.py; echo Done", mode="agent"
    )
    project.config["providers"]["engineer"] |= {
        "use_api_key": True,
        "env": {"GH": "${CORP}", "X": "for-a-seat"},
    }
    project.run()
    assert all(word in seen.read_text() for word in ("for-the-tests", "for-a-seat"))
    assert token not in seen.read_text() + str([request.body for request in project.model.requests])
    assert token.encode() not in stored_bytes(project.folder)


@pytest.mark.parametrize("login", ["me:{}", pytest.param("{}", marks=pytest.mark.long)])
def test_do_keeps_the_token_from_its_tests_even_if_origins_address_has_it(tasks, login):
    token = tasks.env["CORP"] = "0123456789abcdef" * 2
    tasks.git("remote", "add", "origin", f"https://{login.format(token)}@git.invalid/olga/calc.git")
    seen = tasks.root / "seen"
    tasks.defaults |= {"forge": {"token_env": "CORP"}, "env": {"COPY": "${CORP}"}}
    tasks.do(
        "--quick", "--test-command", f"(env; git remote -v) >> {seen}; {QUICK_TEST}", task=f"Fix {token}"
    )
    assert "https://git.invalid/olga/calc.git" in seen.read_text()
    assert token not in seen.read_text() + str([request.body for request in tasks.model.requests])
    assert token.encode() not in stored_bytes(tasks.own)
