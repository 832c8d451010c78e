"""Which files are open, in each kind of root."""

import os
import shutil

import pytest

from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.repo import names_matching, scan, search
from roundtable.repo.visible import VisibleFiles


def files_of(project, folder=None):
    return VisibleFiles(Root.at(folder or project.repo, project.env), project.env)


def assert_open(files, expected, closed):
    """Both ways in, the listing and a file's own name, must say the same."""
    assert files.every() == sorted(expected)
    assert [files.file(path) for path in expected] == expected
    for path in closed:
        with pytest.raises(RoundtableError, match=r"closed|outside"):
            files.file(path)


def test_a_subfolder_obeys_the_rules_above_it(project):
    project.commit({".gitignore": "*.key\n", "app/old.py": ""})
    project.write({"app/new.py": "", "app/a.key": ""})
    assert_open(files_of(project, project.repo / "app"), ["new.py", "old.py"], ["a.key", "../calc.py"])


@pytest.mark.parametrize("rules", ["app/*\n!app/a.py\n", "*\n!*/\n!*.py\n"])
def test_a_subfolder_with_only_some_files_allowed(project, rules):
    project.write({".gitignore": rules, "app/a.py": "", "app/a.key": ""})
    assert_open(files_of(project, project.repo / "app"), ["a.py"], ["a.key"])


def test_a_folder_that_its_repository_ignores_stands_alone(project):
    project.write({".gitignore": "*\n", "app/.gitignore": "*.key\n", "app/a.py": "", "app/a.key": ""})
    assert_open(files_of(project, project.repo / "app"), [".gitignore", "a.py"], ["a.key"])


def test_without_git_the_ignore_files_still_count(project):
    shutil.rmtree(project.repo / ".git")
    closed = ["sub/a.key", ".env", "sub/.env.local", "node_modules/a/index.js"]
    project.write({"sub/.gitignore": "*.key\n", ".env.example": ""} | dict.fromkeys(closed, ""))
    assert_open(files_of(project), [".env.example", "calc.py", "sub/.gitignore", "test_calc.py"], closed)
    assert not (project.repo / ".git").exists()


def test_submodules_and_nested_repositories_answer_for_their_own_files(project):
    library = project.root / "library"
    project.git("init", "-q", library)
    project.commit({".gitignore": "*.key\n", "src/lib.py": ""}, under=library)
    project.git("submodule", "add", "-q", library, "deps/module")
    for clone in ("nested", "hidden"):
        project.git("clone", "-q", library, clone)
    project.write({".git/info/exclude": "hidden\n", "deps/module/a.key": "", "nested/a.key": ""})
    files = files_of(project)
    inner = [f"{top}/{name}" for top in ("deps/module", "nested") for name in (".gitignore", "src/lib.py")]
    closed = [
        "deps/module/a.key",
        "deps/module/.git",
        "nested/a.key",
        "nested/.git/HEAD",
        "hidden/src/lib.py",
    ]
    assert_open(files, [".gitmodules", "calc.py", "test_calc.py", *inner], closed)
    assert files.named_by("deps") == inner[:2]
    assert files.named_by("deps/module/src") == ["deps/module/src/lib.py"]
    project.git("submodule", "deinit", "-f", "deps/module")
    assert files.named_by("deps/module") == []


def test_runtime_files_are_closed_wherever_they_are_and_even_if_committed(project):
    closed = [f"data/t.sqlite{end}" for end in ("", "-wal", "-shm", "-owner")] + [".roundtable/runs/a/log"]
    project.commit({".roundtable/config.yaml": "storage: {sqlite_path: data/t.sqlite}"})
    project.commit(dict.fromkeys([*closed, "data/t.sqlite.md"], ""))
    expected = [".roundtable/config.yaml", "calc.py", "data/t.sqlite.md", "test_calc.py"]
    assert_open(files_of(project), expected, closed)


def test_a_tracked_file_is_open_unless_it_is_gone_or_now_leads_elsewhere(project):
    project.commit({"kept.log": "", "moved/a.py": ""})
    project.write({".git/info/exclude": "*.log\n", os.fsdecode(b"not-utf8-\xff"): ""})
    (project.repo / "test_calc.py").unlink()
    (project.repo / "moved").rename(project.root / "elsewhere")
    (project.repo / "moved").symlink_to(project.root / "elsewhere")
    assert_open(files_of(project), ["calc.py", "kept.log"], ["moved/a.py"])


def test_a_repository_that_git_cannot_read_opens_nothing(project):
    project.write({".git/config": "[broken"})
    with pytest.raises(RoundtableError, match="bad config"):
        files_of(project).file("calc.py")


def test_the_index_is_left_alone(project):
    os.utime(project.repo / "calc.py", (1, 1))  # so that git would like to refresh it
    before = (project.repo / ".git/index").read_bytes()
    assert files_of(project).every() == ["calc.py", "test_calc.py"]
    assert (project.repo / ".git/index").read_bytes() == before


def test_a_search_that_runs_out_of_time_goes_on_from_its_cursor(project, monkeypatch):
    monkeypatch.setattr(scan, "SECONDS_A_PAGE", 0)
    first = search.search(files_of(project), "test_zero", ".", 10, None)
    second = search.search(files_of(project), "test_zero", ".", 10, first.next_cursor)
    assert first.hits == []
    assert ([hit.path for hit in second.hits], second.next_cursor) == (["test_calc.py"], None)


def test_names_of_files_come_before_names_of_symbols(project, monkeypatch):
    def names(query):
        found = names_matching(Root.at(project.repo, project.env), project.env, query)
        return [(path, symbol and symbol.name) for path, symbol in found]

    project.write({".gitignore": "hidden*\n", "hidden_add.py": "def add(): pass", "z/ADDONS.md": ""})
    project.write({"A.java": "class A { void add() {} void add(int a) {} }"})
    in_calc = [("calc.py", "add"), ("test_calc.py", "test_add")]
    assert names("Add") == [("z/ADDONS.md", None), ("A.java", "A.add"), *in_calc]
    assert names("a.ad") == [("A.java", "A.add")]
    monkeypatch.setattr(search, "MAX_BYTES_PARSED", 1)
    assert names("add") == [("z/ADDONS.md", None), ("A.java", "A.add")]
