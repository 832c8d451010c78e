"""The workspace in which acceptance tests are run.

Every other workspace can read all the objects of the user's repository. So this one has a repository of its
own, which reads those objects and adds none to them.
"""

from pathlib import Path

from roundtable.core.folders import remove_tree
from roundtable.workspace.job_repository import JobRepository
from roundtable.workspace.workspace import Workspace


def open_beside(author: Workspace, commit: str) -> Workspace:
    """Return the private workspace of one author, and create its repository at `commit` if it has none."""
    notes, files = _folders(author)
    repository = JobRepository(notes / "repo.git", author.objects, author.repository)
    if not (made := repository.folder / "made").exists():
        author.run_folder.mkdir(parents=True, exist_ok=True)
        repository.create(commit, notes / "no-index", repository.job_config(on_host=True))
        for name in ("lfs", "git-crypt"):  # where those filters keep their files
            if (author.repository / name).is_dir():
                (repository.folder / name).symlink_to(author.repository / name)
        made.touch()
    repository.borrow_objects()  # the user's repository may have moved
    source = author.source.model_copy(update={"repository": repository.folder})
    workspace = author.model_copy(update={"run_folder": notes, "path": files / "workspace", "source": source})
    workspace.initialise()
    return workspace


def remove_beside(author: Workspace) -> None:
    for folder in _folders(author):
        remove_tree(folder)


def _folders(author: Workspace) -> tuple[Path, Path]:
    return author.run_folder / "acceptance", author.path.with_name(f"{author.path.name}.acceptance")
