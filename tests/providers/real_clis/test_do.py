"""`do`, `continue` and `merge` with no file of Roundtable's: real CLIs change published projects.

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
from tests.workflows.pipeline.follow_ups import all_met

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


class Case(NamedTuple):
    release: tuple[str, str, str]
    added: dict[str, str]  # the text that the agent appends to each file, for a function NAME
    left_out: dict[str, str]  # stand-ins for the settings that the archive leaves out

    def adding(self, name):
        return {path.replace("NAME", name): text.replace("NAME", name) for path, text in self.added.items()}


CASES = {
    "python": Case(
        ("python", "jsonpatch", "1.33"),
        {
            "jsonpatch.py": "\n\ndef NAME():\n    return 42\n",
            "tests.py": "\n\ndef test_NAME():\n    assert jsonpatch.NAME() == 42\n",
        },
        {},
    ),
    "typescript": Case(
        ("javascript", "ts-dedent", "2.2.0"),
        {
            "src/index.ts": "\nexport const NAME = (): number => 42;\n",
            "src/__tests__/NAME.spec.ts": "import { NAME } from '..';\n\n"
            "it('is 42', () => expect(NAME()).toBe(42));\n",
        },
        {
            ".eslintrc.json": '{"root": true, "parser": "@typescript-eslint/parser"}',
            ".npmrc": "legacy-peer-deps=true\n",  # without its lock file, its peers conflict
        },
    ),
    "go": Case(
        ("go", "google/uuid", "1.6.0-1"),
        {
            "NAME.go": "package uuid\n\nfunc NAME() int { return 42 }\n",
            "NAME_test.go": 'package uuid\n\nimport "testing"\n\n'
            "func Test_NAME(t *testing.T) {\n\tif NAME() != 42 {\n\t\tt.Fail()\n\t}\n}\n",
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
    tasks.writer = install("claude", tasks)
    install("gemini", tasks)
    with mirror.serving(packages) as address:
        settings = {
            ".npmrc": f"registry={address}/\n",
            ".config/pip/pip.conf": f"[global]\nindex-url = {address}/simple\n",
        }
        tasks.write(settings, under=tasks.home)
        tasks.env["PIP_CONFIG_FILE"] = str(tasks.home / ".config/pip/pip.conf")  # over the machine's own
        yield case


def script(tasks, case, name):
    """Have the writer add a function with its shell tool, and the checker accept."""
    model, added = tasks.model, case.adding(name)
    edit = " && ".join(f"printf %s {shlex.quote(text)} >> {path}" for path, text in added.items())

    def write(request):
        if f"{name}-42" in request.prompt:
            return "Added it."
        return tasks.writer.shell(f"{edit} && echo {name}-$((6 * 7))")

    model.script("proposer", call("StructuredOutput", **USUAL_REPLIES["proposer"] | {"steps": [*added]}))
    only_task = task(name, *(f"file:{path}" for path in added)) | {"test_changes": []}
    plan = {"tasks": [only_task], "question": ""}
    if model.requests:  # the schema of a later plan has more keys, and the CLI requires them all
        plan |= {"tasks": [only_task | {"after": []}], "cancel": []}
    model.script("chair", call("StructuredOutput", **plan))
    for role in ("engineer", "implementer"):
        model.script(role, write)
    model.script("validator", all_met)
    model.script("reviewer", APPROVE)


@pytest.mark.parametrize("flags", [[], ["--team"]], ids=["pipeline", "team"])
def test_a_task_is_done_continued_and_merged(tasks, case, flags):
    script(tasks, case, "answer")
    first = tasks.do(*flags, task="Add a function `answer` that returns 42")
    assert (first["evidence"], first["attention"]) == ("fail_to_pass", [])
    assert tasks.changed_on(branch := first["branch"]) == sorted(case.adding("answer"))
    assert ("  sandbox  bubblewrap" if flags else "  sandbox  host") in first.stderr
    assert re.search(r"agents +claude as .*; gemini[ (]", first.stderr)

    script(tasks, case, "another")
    asked = len(tasks.model.requests)
    second = tasks.go_on("Add `another` that does the same")
    assert (second["run_id"], second["branch"]) == (first["run_id"], branch)
    assert (second["evidence"], second["attention"]) == ("fail_to_pass", [])
    assert "proposer" not in tasks.model.roles[asked:]
    if not flags:  # only the engineer's session remembers what its command printed
        assert "answer-42" in tasks.model.prompts("engineer")[-1]

    changed = sorted(case.adding("answer") | case.adding("another"))
    assert [file["path"] for file in tasks.cli("diff", "--json")["files"]] == changed
    assert tasks.cli("merge", "--json")["how"] == "fast_forward"
    assert tasks.git("diff", "--name-only", "HEAD~2").split() == changed
    assert tasks.git("status", "--porcelain") == ""
