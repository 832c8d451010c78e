"""`do` and `do --team` with no file of Roundtable's: real CLIs change published projects.

The user has Claude Code and Gemini CLI logged in, and a mirror in their own settings for pip and npm.
"""

import re
import shlex
import shutil
from typing import NamedTuple

import pytest

from tests.providers.real_clis.programs import call, install
from tests.replay import mirror
from tests.replay.downloads import release
from tests.support import toolchains
from tests.support.model import USUAL_REPLIES
from tests.support.sandboxes import offer_bwrap
from tests.support.team import APPROVE, task

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


class Case(NamedTuple):
    release: tuple[str, str, str]
    added: dict[str, str]  # the text that the agent appends to each file
    left_out: dict[str, str]  # stand-ins for the settings that the archive leaves out


CASES = {
    "python": Case(
        ("python", "jsonpatch", "1.33"),
        {
            "jsonpatch.py": "\n\ndef answer():\n    return 42\n",
            "tests.py": "\n\ndef test_answer():\n    assert jsonpatch.answer() == 42\n",
        },
        {},
    ),
    "typescript": Case(
        ("javascript", "ts-dedent", "2.2.0"),
        {
            "src/index.ts": "\nexport const answer = (): number => 42;\n",
            "src/__tests__/answer.spec.ts": "import { answer } from '..';\n\n"
            "it('answers', () => expect(answer()).toBe(42));\n",
        },
        {
            ".eslintrc.json": '{"root": true, "parser": "@typescript-eslint/parser"}',
            ".npmrc": "legacy-peer-deps=true\n",  # without its lock file, its peers conflict
        },
    ),
    "go": Case(
        ("go", "google/uuid", "1.6.0-1"),
        {
            "answer.go": "package uuid\n\nfunc Answer() int { return 42 }\n",
            "answer_test.go": 'package uuid\n\nimport "testing"\n\n'
            "func TestAnswer(t *testing.T) {\n\tif Answer() != 42 {\n\t\tt.Fail()\n\t}\n}\n",
        },
        {},
    ),
}


@pytest.fixture(scope="module", params=CASES)
def downloaded(request, pytestconfig):
    """A case, its source and its filled mirror. They are fetched before a test loses its network."""
    case, packages = CASES[request.param], pytestconfig.cache.mkdir(f"mirror-{request.param}")
    source = release(*case.release, pytestconfig.cache.mkdir("releases"))
    if request.param == "python":
        mirror.fill_for_pip(packages, "jsonpointer", "pytest", "setuptools", "wheel")
    elif request.param == "typescript":
        mirror.fill_for_npm(packages, source)
    return case, source, packages


@pytest.fixture
def case(downloaded, tasks):
    """Put the published project in the repository, and set up the user's machine."""
    case, source, packages = downloaded
    tasks.defaults = {}
    tasks.git("rm", "-qr", ".")
    shutil.copytree(source, tasks.repo, symlinks=True, dirs_exist_ok=True)
    tasks.commit(case.left_out)
    offer_bwrap(tasks)
    toolchains.use(tasks, "go")
    for program in ("npm", "npx"):
        (tasks.bin / program).symlink_to(shutil.which(program))
    script(tasks.model, install("claude", tasks), case.added)
    install("gemini", tasks)
    with mirror.serving(packages) as address:
        settings = {
            ".npmrc": f"registry={address}/\n",
            ".config/pip/pip.conf": f"[global]\nindex-url = {address}/simple\n",
        }
        tasks.write(settings, under=tasks.home)
        tasks.env["PIP_CONFIG_FILE"] = str(tasks.home / ".config/pip/pip.conf")  # over the machine's own
        yield case


def script(model, writer, added):
    """Have the writer append to files with its shell tool, and the checker accept."""
    edit = " && ".join(f"printf %s {shlex.quote(text)} >> {path}" for path, text in added.items())

    def write(request):
        return (
            "Added it."
            if "edited-42" in request.prompt
            else writer.shell(f"{edit} && echo edited-$((6 * 7))")
        )

    model.script("proposer", call("StructuredOutput", **USUAL_REPLIES["proposer"] | {"steps": [*added]}))
    only_task = task("answer", *(f"file:{path}" for path in added)) | {"test_changes": []}
    model.script("chair", call("StructuredOutput", tasks=[only_task], question=""))
    for role in ("engineer", "implementer"):
        model.script(role, write)
    model.script("reviewer", APPROVE)


@pytest.mark.parametrize("flags", [[], ["--team"]], ids=["pipeline", "team"])
def test_a_task_becomes_a_tested_branch(tasks, case, flags):
    result = tasks.do(*flags, task="Add a function that returns 42")
    print(result.stderr)
    assert result["evidence"] == "fail_to_pass"
    assert tasks.changed_on(result["branch"]) == sorted(case.added)
    assert ("  sandbox  bubblewrap" if flags else "  sandbox  host") in result.stderr
    assert re.search(r"agents +claude as .*; gemini[ (]", result.stderr)
    assert tasks.git("status", "--porcelain") == ""
