"""New files that an author wrote and git ignores."""

import json
from pathlib import Path

from roundtable.agents.replies import Implementation
from roundtable.checks.left_out import left_out_advice, left_out_attention, still_left_out
from roundtable.core.secrets import Redactor
from roundtable.providers.stream import Outcome
from roundtable.workspace.source import locate
from roundtable.workspace.workspace import Workspace
from tests.support.project import BROKEN

IGNORED = "lib/\ndist/\nbuild/\ntarget/\n*.log\n.next/\ncoverage.xml\n*.bin\nCargo.lock\n"
IGNORED += "py3/\ngenerated/\n*_pb2.py\n"


def test_a_seat_with_tools_has_its_source_recorded_and_not_what_its_builds_made(project):
    sources = {"api/package.json": "{}", "api/src/index.ts": "", "ui/src/app.js": ""}
    project.commit({".gitignore": IGNORED, **sources})
    made = """dist/app.js target/debug/x.d api/dist/a.js api/lib/index.js api/lib/index.d.ts ui/lib/app.js
    __pycache__/a.txt node_modules/a/index.js run.log .next/page.js coverage.xml Cargo.lock
    py3/pyvenv.cfg py3/bin/activate api/src/generated/client.ts api_pb2.py"""
    script = f"""sed -i 's/a - b/a + b/' calc.py; head -c 9 /dev/zero > data.bin
    for f in {" ".join(made.split())} web/lib/format.js src/build/steps.py
    do mkdir -p $(dirname $f); echo mine > $f; done"""
    project.seat_script("engineer", script)
    project.run()
    ((result,),) = project.query("SELECT result FROM steps WHERE name = 'implement'")
    left_out = json.loads(result)["left_out"]
    assert list(left_out) == ["src/build/steps.py", "web/lib/format.js"]
    assert Path(left_out["web/lib/format.js"]).read_text() == "mine\n"


def test_a_reply_has_its_ignored_files_set_aside_until_it_makes_an_exception(project):
    project.commit({"lib/tracked.py": ""})
    project.commit({".gitignore": IGNORED})
    place = {"run_folder": project.root / "run", "path": project.root / "workspace"}
    for folder in place.values():
        folder.mkdir()
    workspace = Workspace(run_id="r", source=locate(project.repo, project.env), env=project.env, **place)
    workspace.initialise()
    git = workspace.objects

    def reply(files):
        outcome, listed = Outcome(), [{"path": path, "content": text} for path, text in files.items()]
        change = Implementation(summary="", files=listed)
        return change.commit(workspace, git.commit_id("main"), [], Redactor({}), outcome), outcome.left_out

    commit, left_out = reply(
        {"web/lib/format.js": "mine", "lib/tracked.py": BROKEN, ":new.py": "", "a.pyc": ""}
    )
    assert project.changed_on(commit) == [":new.py", "lib/tracked.py"]
    assert (workspace.set_aside_folder / "web/lib/format.js").read_text() == "mine"
    (item,) = left_out_attention(still_left_out(git, commit, left_out))
    assert (item.code, item.paths) == ("left_out", ("web/lib/format.js",))
    assert str(workspace.set_aside_folder) in item.text
    assert "web/lib/format.js" in left_out_advice(left_out)

    commit, none = reply({"web/lib/format.js": "mine", "web/.gitignore": "!lib/\n"})
    assert project.changed_on(commit) == ["web/.gitignore", "web/lib/format.js"]
    assert left_out_attention(none | still_left_out(git, commit, left_out)) == []
