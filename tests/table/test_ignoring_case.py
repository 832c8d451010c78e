"""Claims, the hook, landings and a pipeline, on a real file system that ignores case."""

import contextlib
import json

import pytest

from tests.support.disks import ignoring_case, with_own_mounts
from tests.support.landing import configure, diff, land, propose
from tests.support.model import FIXED, writes
from tests.support.project import BROKEN
from tests.support.table import Refusal

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


@contextlib.contextmanager
def on_exfat(project):
    project.git("config", "core.ignoreCase", "true")  # as `git init` would set them there
    project.git("config", "core.fileMode", "false")
    with ignoring_case(project.repo):
        yield


@contextlib.contextmanager
def served_on_exfat(table):
    table.commit({"Src/Cart.py": "def total():\n    return 1\n", ".gitignore": ".env\n"})
    table.write({".env": "SECRET=1\n"})
    table.config["mcp"]["socket_path"] = str(table.root / "socket")  # exFAT has no sockets
    configure(table)
    with on_exfat(table):
        table.serve()
        yield
        table.stop()


def refusal_of_the_hook(table, path):
    event = table.root / "event"
    event.write_text(json.dumps({"tool_input": {"file_path": str(path), "content": ""}}))
    with event.open() as stdin:
        return table.launch("claims", "hook", stdin=stdin).finish(2).stderr


@with_own_mounts
def test_every_spelling_is_one_claim(table):
    def claim(agent, resource):
        return table.call("resource.claim", agent_id=agent, resource_id=resource)["claim"]["resource_id"]

    with served_on_exfat(table):
        assert claim("ann", "symbol:src/CART.py#total") == "symbol:Src/Cart.py#total"
        assert claim("ann", "file:src/Née.py") == "file:Src/Née.py"
        for resource in ("file:SRC/cart.py", "file:src/NE\u0301E.PY", "directory:src", "glob:**/*.PY"):
            with pytest.raises(Refusal, match="ann holds"):
                claim("bob", resource)
        assert "ann holds" in refusal_of_the_hook(table, table.repo / "SRC/cart.py")
        assert "ann holds" in refusal_of_the_hook(table, table.repo / "src/née.py")
        for closed in (".GIT/config", ".ENV", ".Roundtable/Roundtable.db"):
            with pytest.raises(Refusal, match="is closed"):
                table.call("repo.read_file", path=closed)


@with_own_mounts
def test_a_root_in_two_spellings_is_one_store(table):
    with on_exfat(table):
        table.config["mcp"]["socket_path"] = str(table.root / "socket")
        table.cwd = table.repo / "App"
        table.write({".roundtable/config.yaml": json.dumps(table.config)}, under=table.cwd)
        table.serve()
        table.cli("claims", "claim", "--root", table.repo / "app", "--agent", "ann", "--path", "a.py")
        assert "ann holds" in refusal_of_the_hook(table, table.repo / "APP/A.py")
        table.stop()


@with_own_mounts
def test_a_patch_must_keep_to_one_spelling(table):
    with served_on_exfat(table):
        for patch in (
            diff("CALC.py", BROKEN, FIXED),
            diff("src/new.py", None, "a = 1\n"),
            diff("notes", None, "one\n") + diff("NOTES", None, "two\n"),
        ):
            with pytest.raises(Refusal, match="this file system ignores case"):
                propose(table, patch)
        land(table, propose(table, diff("new.py", None, "a = 1\n"), "file:NEW.py"))
        assert (table.repo / "new.py").read_text() == "a = 1\n"


@with_own_mounts
def test_an_engineer_is_told_of_a_clash_and_allowed_paths_are_in_any_case(project, model):
    project.config["permissions"] = {"engineer": {"paths": ["CALC.PY"]}}
    model.script("engineer", writes(**{"Calc.py": FIXED}), writes(**{"calc.py": FIXED}))
    with on_exfat(project):
        result = project.run()
        assert project.changed_on(result["branch"]) == ["calc.py"]
    assert "`Calc.py` clashes with `calc.py`" in model.prompts("engineer")[1]
