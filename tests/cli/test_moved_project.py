"""A run resumes after its project has been moved or copied, and a copy leaves the original alone."""

import shutil

import pytest

from tests.support.team import task

# The tests pass only where set-up has run, as with a virtual environment.
SET_UP = {"setup_command": "echo $PWD > installed", "test_command": 'grep -qx "$PWD" installed'}


PLACES = ("cwd", "repo", "file", "folder", "database", "own")
slow = pytest.mark.slow


def relocate(project, how):
    """Move or copy the repository, the project file and the runs. Return a function that switches back."""
    before = {name: path for name, path in vars(project).items() if name in PLACES}
    new = project.root / "new place"
    new.mkdir()
    for each in (project.repo, project.file, project.root / "runs"):
        if each.exists():
            how(each, new / each.name)
    vars(project).update({name: new / path.relative_to(project.root) for name, path in before.items()})
    return lambda: vars(project).update(before)


def copy(source, target):
    (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)


def files_in(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def halt_after_the_engineer(project):
    project.config["budget"] = {"max_calls": 3}
    project.run(expect=3)
    del project.config["budget"]


@pytest.mark.parametrize(
    ("how", "layout"),
    [
        (shutil.move, "runs beside"),
        pytest.param(shutil.move, "runs inside", marks=slow),
        pytest.param(copy, "runs beside", marks=slow),
        pytest.param(copy, "no git", marks=slow),
    ],
)
def test_a_pipeline(project, model, how, layout):
    project.commit({".gitignore": "installed\n"})
    project.set(**SET_UP)
    if layout == "runs inside":
        project.config["runs_dir"] = "repo/runs"
    if layout == "no git":
        shutil.rmtree(project.repo / ".git")
    halt_after_the_engineer(project)
    old = (project.repo, project.root / "runs")
    go_back = relocate(project, how)
    before = files_in(*old)

    result = project.run("--resume")
    assert model.roles == ["proposer", "critic", "engineer", "synthesizer", "validator", "synthesizer"]
    assert "/new place/" in result["report"]
    assert layout == "no git" or project.changed_on(result["branch"]) == ["calc.py"]
    assert files_in(*old) == before
    if how is copy:
        go_back()
        project.run("--resume")


@pytest.mark.parametrize("is_in_git", [True, pytest.param(False, marks=slow)])
def test_another_project_is_not_taken_for_the_moved_one(project, is_in_git):
    project.git("clone", "-q", ".", project.root / "other")
    for folder in () if is_in_git else ("repo", "other"):
        shutil.rmtree(project.root / folder / ".git")
    halt_after_the_engineer(project)
    project.set(repo="other")
    assert "project.repo was" in project.run("--resume", expect=2).stderr


@slow
@pytest.mark.parametrize(("how", "land"), [(shutil.move, "checkout"), (copy, "branch")])
def test_a_team(team, how, land):
    team.commit({".gitignore": "installed\n"})
    team.config |= SET_UP | {"budget": {"max_calls": 4}, "land": land}
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt", after=[1]))
    team.go(expect=3)
    old = team.repo
    go_back = relocate(team, how)
    before = files_in(old)

    team.config["budget"] = {"max_calls": 100}
    team.go("--resume")
    assert team.statuses() == {"one": "done", "two": "done"}
    assert len(team.model.requests) == 5
    assert files_in(old) == before
    if how is copy:
        go_back()
        team.go("--resume")
