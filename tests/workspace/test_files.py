"""What a seat without tools is shown, and what it may write."""

import pytest

from roundtable.core.errors import InvalidReply
from roundtable.core.secrets import Redactor
from roundtable.workspace import documents
from roundtable.workspace.edits import Draft
from roundtable.workspace.git import Git
from roundtable.workspace.source import locate
from roundtable.workspace.view import Snapshot
from roundtable.workspace.workspace import Workspace
from tests.support.project import BROKEN, TESTS


@pytest.fixture
def workspace(project):
    source = locate(project.repo, project.env)
    place = {"run_folder": project.root, "path": project.root / "workspace"}
    place["path"].mkdir()
    return Workspace(run_id="r", source=source, borrowed=[".env"], env=project.env, **place)


@pytest.fixture
def draft(project, workspace):
    (project.repo / "link").symlink_to(project.root)
    project.write(
        {"run.sh": "#!/bin/sh\n", "dos.txt": b"caf\xe9\r\ntwo\r\ntwo\r\n", "pkg/mod.py": "in-the-repo-1"}
    )
    (project.repo / "run.sh").chmod(0o755)
    project.commit({})
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    project.git("commit", "-qm", "submodule")
    return Draft(
        workspace,
        project.git("rev-parse", "HEAD").strip(),
        Redactor({"in-the-repo-1": "A", "only-in-the-env-2": "B"}),
    )


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("/etc/passwd", "leaves the workspace"),
        ("../sibling", "leaves the workspace"),
        ("pkg/../../sibling", "leaves the workspace"),
        ("~/.bashrc", "leaves the workspace"),
        ("link/escaped", "symlink"),
        ("link", "symlink"),
        (".git", "inside .git"),
        ("pkg/.GIT/hooks/pre-commit", "inside .git"),
        ("vendor/lib.py", "submodule"),
        ("./.env", "private"),
        ("", "not a valid file name"),
        ("a\\b", "not a valid file name"),
        ("x" * 300, "not a valid file name"),
        ("pkg", "a file and a folder"),
        ("calc.py/inner", "a file and a folder"),
    ],
    ids=lambda value: value[:20],
)
def test_refused_paths(draft, path, says):
    with pytest.raises(InvalidReply, match=says):
        draft.write(path, "x")


@pytest.mark.parametrize(
    ("path", "old", "says"),
    [("dos.txt", "two", "2 times"), ("calc.py", "nope", "0 times"), ("new", "x", "no such file")],
)
def test_an_edit_must_match_exactly_once(draft, path, old, says):
    with pytest.raises(InvalidReply, match=says):
        draft.replace(path, old, "x")


def test_changes_keep_line_ends_encodings_and_modes_and_drop_caches(project, workspace, draft):
    draft.replace("dos.txt", "two\ntwo", "2\n3")
    draft.write("run.sh", "true\n")
    draft.delete("pkg")
    draft.write("pkg", "now a file")
    draft.write("__pycache__/x.pyc", "")
    commit = draft.commit()
    assert project.changed_on(commit) == ["dos.txt", "pkg", "pkg/mod.py", "run.sh"]
    assert workspace.objects.run("show", f"{commit}:dos.txt") == b"caf\xe9\r\n2\r\n3\r\n"
    assert workspace.objects.entries(commit)["run.sh"].mode == "100755"


def test_the_view_keeps_to_its_budget_puts_what_matters_first_and_names_the_rest(project, workspace):
    filler = {f"pkg/filler_{n}.py": f"def thing_{n}():\n    return 'the value'\n" * 20 for n in range(60)}
    project.commit(filler | {"money.py": "def round_cents(x):\n    return int(x)\n"})
    view = Snapshot(workspace, "HEAD").view("round_cents gives the wrong value; see calc.py", budget=3000)
    assert [file.path for file in view.files[:2]] == ["calc.py", "money.py"]
    assert view.files[0].text == BROKEN
    assert sum(len(file.text) for file in view.files) <= 3000
    assert "pkg/filler_" in view.left_out
    assert view.left_out.endswith(" more")


def test_a_long_file_is_shown_around_the_definition_that_matters(project, workspace):
    functions = [f"def function_{n}():\n    return {n}\n\n" for n in range(3000)]
    project.commit({"big.py": "".join(functions)})
    files = Snapshot(workspace, "HEAD").view("function_1500 is wrong", budget=6000).files
    assert (files[0].path, files[0].whole) == ("big.py", False)
    assert functions[1500] in files[0].text
    assert files[0].text.startswith("[... lines 1-")


def test_secrets_binaries_and_symlinks_are_named_but_never_shown(project, workspace):
    (project.repo / "link").symlink_to("/etc/passwd")
    project.commit({".env.production": "A=1", "server.pem": "key", "logo.png": b"\x89PNG\0"})
    view = Snapshot(workspace, "HEAD").view("", budget=10_000)
    assert sorted(file.path for file in view.files) == ["calc.py", "test_calc.py"]
    assert view.left_out == ".env.production, link, logo.png, server.pem"


def test_a_mark_is_turned_back_only_for_a_value_that_the_repository_holds(project, draft):
    draft.write("copy.py", "x = '[redacted:A]'")
    assert project.git("show", f"{draft.commit()}:copy.py") == "x = 'in-the-repo-1'"
    with pytest.raises(InvalidReply, match="stands for a secret"):
        draft.write("leak.py", "x = '[redacted:B]'")


def test_a_later_view_reads_only_the_files_that_have_changed(project, workspace, monkeypatch):
    project.commit({"gone.py": "gone", "logo.png": b"\0"})
    Snapshot(workspace, "HEAD").view("", budget=10_000)
    (project.repo / "gone.py").unlink()
    project.commit({"calc.py": "changed", "new.py": "new"})
    asked, blobs = [], Git.blobs
    monkeypatch.setattr(Git, "blobs", lambda git, ids: asked.extend(ids) or blobs(git, ids))
    view = Snapshot(workspace, "HEAD").view("", budget=10_000)
    assert {file.path: file.text for file in view.files} == {
        "calc.py": "changed",
        "new.py": "new",
        "test_calc.py": TESTS,
    }
    assert len(asked) == 2


@pytest.fixture
def too_large(project, workspace, monkeypatch):
    """A snapshot with room to search its small files, and one of its large ones."""
    monkeypatch.setattr(documents, "MAX_SEARCHED_BYTES", 900)
    monkeypatch.setattr(documents, "MAX_PICKED_BYTES", 1500)
    paths = [f"net/socket/part{n}.c" for n in range(9)] + ["lib/heap_sort.c", "Makefile", "a.c", "key.pem"]
    project.commit({path: f"/* {path} */".ljust(1000) for path in paths})
    return Snapshot(workspace, "HEAD")


@pytest.mark.parametrize(
    ("query", "first", "large"),
    [
        ("In net/socket, read Makefile", [], ["Makefile"]),
        ("In net/socket, read a.c", [], ["a.c"]),
        ("Read net/socket/part7.c", ["Makefile"], ["Makefile"]),
        ("The socket's sort is slow", [], ["lib/heap_sort.c"]),
        ("Read key.pem", ["key.pem"], []),
        ("Nothing matches", [], []),
    ],
)
def test_a_large_repository_shows_the_files_that_each_query_asks_for(too_large, query, first, large):
    too_large.view("Read net/socket/part3.c", budget=10_000)
    shown = [file.path for file in too_large.view(query, budget=10_000, first=first).files]
    assert sorted(shown) == sorted([*large, "calc.py", "test_calc.py"])


def test_a_large_repository_has_the_text_of_a_file_that_no_query_has_asked_for(too_large):
    assert too_large.text_of("a.c").strip() == "/* a.c */"
    assert (too_large.text_of("key.pem"), too_large.text_of("missing.c")) == (None, None)


def test_a_later_view_follows_a_filter_that_an_unchanged_file_gains_or_loses(project, request):
    project.git("config", "filter.shout.smudge", "sed s/add/ADD/")
    workspace = request.getfixturevalue("workspace")
    for rule, text in [("", BROKEN), ("calc.py filter=shout", BROKEN.replace("add", "ADD")), ("", BROKEN)]:
        project.write({".gitattributes": rule})
        project.git("add", ".gitattributes")
        project.git("commit", "-qm", "Rules")
        assert Snapshot(workspace, "HEAD").text_of("calc.py") == text
