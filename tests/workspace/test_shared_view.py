"""Each call is shown the run's shared files first, and still sees what it needs, as it is now."""

import random

import pytest

from roundtable.workspace import documents
from roundtable.workspace.shared_view import SharedView
from roundtable.workspace.source import locate
from roundtable.workspace.view import Snapshot
from roundtable.workspace.workspace import Workspace
from tests.support.filters import use_shell_filter

BUDGET, TASK = 24_000, "Fix the widget in part0.py"


def module(name, functions):
    return "".join(f"def {name}_{n}(widget):\n    return widget + {n}\n\n\n" for n in range(functions))


@pytest.fixture
def commit(project):
    """Return a function that commits files and returns their `Snapshot`."""
    place = {"run_folder": project.root, "path": project.root}
    workspace = Workspace(run_id="r", source=locate(project.repo, project.env), env=project.env, **place)

    def commit(files):
        project.commit(files)
        workspace.initialise()
        return Snapshot(workspace, project.git("rev-parse", "HEAD").strip())

    return commit


@pytest.fixture
def start(commit):
    return commit({f"part{n}.py": module(f"part{n}", 50) for n in range(20)})


def test_a_file_that_a_later_call_names_takes_the_place_of_the_last_shared_ones(start):
    shared = SharedView(start, TASK, BUDGET)
    first, later = (
        shared.view(start, TASK, BUDGET),
        shared.view(start, f"{TASK}, part18.py, part19.py", BUDGET),
    )
    assert "part19.py" in first.left_out
    assert "part19.py" not in later.left_out
    kept = later.cache_after[-1]
    assert later.files[:kept] == first.files[:kept]
    assert later.cache_after == first.cache_after[: len(later.cache_after)]


def test_a_call_that_needs_the_room_of_the_last_short_file_still_reads_the_long_one_before_it(commit):
    sizes = {"part0.py": 200, "part1.py": 200, "part2.py": 70, "other.py": 90}
    start = commit({name: module(name[:-3], size) for name, size in sizes.items()})
    shared = SharedView(start, "part0.py, part1.py, part2.py", BUDGET)
    assert shared.cached_share(shared.view(start, "part0.py, other.py", BUDGET)) > 0.8


def test_a_changed_file_is_shown_again_whole_and_may_be_rewritten(start, commit):
    now = commit({"part0.py": "def widget(): ...\n"})
    view = SharedView(start, TASK, BUDGET).view(now, TASK, BUDGET)
    old, new = (file for file in view.files if file.path == "part0.py")
    assert (old.text, new.text, new.follows) == (module("part0", 50), "def widget(): ...\n", "replaces")
    assert "part0.py" not in view.excerpted


def test_a_long_file_gets_a_diff_and_the_passages_that_were_not_shown(commit):
    long = module("long", 2000)
    start, task = commit({"long.py": long}), "Fix the widget of long_7 in long.py"
    now = commit({"long.py": long.replace("widget + 7\n", "widget * 7\n")})
    view = SharedView(start, task, 80_000).view(now, f"{task} and long_1500", 80_000)
    shared, diff, more = (file.text for file in view.files if file.path == "long.py")
    assert "def long_7(" in shared
    assert "-    return widget + 7\n+    return widget * 7\n" in diff
    assert "def long_1500(" in more
    assert "def long_9(" not in more
    assert view.excerpted == ["long.py"]


def test_no_outdated_copy_is_shown_where_little_would_be_cached(commit):
    start, now = commit({"part0.py": "old\n"}), commit({"part0.py": "new\n"})
    assert SharedView(start, TASK, BUDGET).view(now, TASK, BUDGET) == now.view(TASK, BUDGET)


@pytest.mark.parametrize("is_large", [False, True])
def test_an_encrypted_file_that_the_task_names_is_shown_only_to_the_calls_that_name_it(
    project, commit, monkeypatch, is_large
):
    use_shell_filter(project)
    if is_large:
        monkeypatch.setattr(documents, "MAX_SEARCHED_BYTES", 30_000)  # no room for the secret, the longest
    files = {f"part{n}.py": module(f"part{n}", 50) for n in range(20)}
    start, task = commit(files | {"vault/b.txt": "colour = grey\n" * 300}), f"{TASK}, as vault/b.txt says"
    shared = SharedView(start, task, BUDGET)
    named, other = (shared.view(start, query, BUDGET) for query in (task, TASK))
    assert ["grey" in str(view.files) for view in (named, other)] == [True, False]
    assert "vault/b.txt" in (other.left_out if is_large else other.withheld)


@pytest.mark.parametrize("seed", range(4))
def test_any_view_keeps_to_its_budget_and_ends_with_each_file_as_it_is_now(seed, project, commit):
    dice = random.Random(seed)
    names = [f"part{n}.py" for n in range(15)]
    start = commit({name: module(name[:-3], dice.choice([5, 40, 100, 600])) for name in names})
    shared, texts = SharedView(start, TASK, BUDGET), {}
    (project.repo / dice.choice(names)).unlink()
    for _ in range(5):
        name = dice.choice(names)
        now = commit({name: f"# {dice.random()}\n{start.text_of(name)}"})
        for budget in (BUDGET, BUDGET // 2):
            named = dice.choice(names)
            view, own = (each.view(*args, named, budget) for each, args in ((shared, [now]), (now, [])))
            assert sum(file.cost for file in view.files) <= budget
            texts = {file.path: file.text for file in view.files if file.path not in view.excerpted}
            assert texts == {path: now.text_of(path) for path in texts}
            assert all(now.text_of(file.path) for file in view.files)
            whole = {file.path for file in own.files if file.whole}
            assert not whole.intersection(view.excerpted)  # or a resume would refuse a stored rewrite
            assert named in texts or named not in whole
