"""`say --now` stops a real CLI in mid-turn, and its session goes on with the message and the edits."""

import pytest

from tests.providers.real_clis.programs import in_ci, install
from tests.providers.real_clis.seat import in_order
from tests.support.model import FIXED
from tests.workflows.test_messages import HINT, attempts, say

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


@pytest.mark.parametrize("name", in_ci("claude"))
def test_now_resumes_the_session_with_the_message(project, model, name):
    program, hold = install(name, project), model.hold()
    project.config["providers"][name] = program.provider()
    project.config["agents"]["engineer"] = {"provider": name, "retries": 0}
    first_turn = [program.shell("echo rutabaga > half.txt"), hold]
    model.script(
        "engineer", in_order(program, [*first_turn, program.shell(f"printf '{FIXED}' > calc.py"), "Done."])
    )
    running = project.start()
    hold.wait()

    assert "Message 1 has reached engineer" in say(project, "--to", "engineer", "--now", HINT).stdout

    result = running.finish(0)
    assert project.changed_on(result["branch"]) == ["calc.py", "half.txt"]
    assert attempts(project, "engineer") == ["interrupted", "done"]
    asked = [each for each in model.requests if each.role == "engineer" and not program.is_side_call(each)]
    assert [HINT in each.prompt for each in asked] == [False, False, True, True]
    assert "rutabaga" in asked[2].prompt  # only the session remembers the command
    cut, resumed = (call["usage"] for call in project.audit() if call["seat"] == "engineer")
    assert cut["input_tokens"] > 0
    assert resumed["input_tokens"] <= 300  # three requests were answered, and none is charged twice
