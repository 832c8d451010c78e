"""Where a workspace's files and git folders are, and the settings under which git runs there."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from roundtable.core import spelling
from roundtable.core.files import write_atomically
from roundtable.workspace.excludes import ignore_file
from roundtable.workspace.filters import conversion_settings
from roundtable.workspace.git import Git, config_file
from roundtable.workspace.job_repository import JobRepository
from roundtable.workspace.private_refs import PrivateRefs
from roundtable.workspace.source import Source
from roundtable.workspace.tree import WorkingTree


class Layout(BaseModel):
    """The location of a run's worktree. It holds no open resources, so it can be sent to another process."""

    model_config = ConfigDict(hide_input_in_errors=True)

    run_id: str
    run_folder: Path  # holds our marker files for the worktree, where no agent can reach them
    path: Path
    source: Source
    borrowed: list[str] = []  # paths from the worktree's top that may exist there but are never committed
    env: dict[str, str] = {}
    shared_folder: Path | None = None  # where the workspaces of its run share set-ups and caches

    @property
    def repository(self) -> Path:
        """The git directory: the user's, or the run's own if the project has none."""
        return self.source.repository or self.run_folder / "repo.git"

    @property
    def folder(self) -> Path:
        """The project's folder in the worktree, which in a monorepo is below the top."""
        return self.path / self.source.subfolder

    @property
    def ignores_case(self) -> bool:
        """Whether `Foo.py` is `foo.py` in the user's checkout or in the worktree."""
        return any(map(spelling.ignores_case, filter(None, (self.source.checkout, self.path))))

    @property
    def objects(self) -> Git:
        """A `Git` for commits and refs. It uses no working files and needs no lock."""
        return Git(self.run_folder, self.env, (*self._filters_option, f"--git-dir={self.repository}"))

    @property
    def checkout(self) -> Git:
        """A `Git` for the user's own files. Only read them, or add them to a scratch index."""
        assert self.source.checkout
        place = () if self.source.repository else (f"--git-dir={self.repository}", "--work-tree=.")
        return Git(self.source.checkout, self.env, (*self._excludes_option, *place))

    @property
    def _excludes_option(self) -> tuple[str, str]:
        return "-c", f"core.excludesFile={self.run_folder / 'excludes'}"

    @property
    def _filters_option(self) -> tuple[str, str]:
        return "-c", f"include.path={self.run_folder / 'filters'}"

    @property
    def excludes(self) -> bytes:
        file = self.run_folder / "excludes"
        return file.read_bytes() if file.exists() else b""

    @property
    def git_folder(self) -> Path:
        return self.run_folder / "git"

    @property
    def checkout_git_dir(self) -> Path:
        """The checkout's own git directory, which in a linked worktree is not the repository's."""
        if self.source.repository and self.source.checkout and (self.source.checkout / ".git").is_file():
            return Path(self.checkout.text("rev-parse", "--absolute-git-dir"))
        return self.repository

    @property
    def host_repository(self) -> JobRepository:
        """The jobs' git folder on the host. It gets nothing that was written in a sandbox."""
        return JobRepository(
            self.path / ".git", self.objects, self.repository, self.run_folder / "set-up.git"
        )

    @property
    def sandbox_repository(self) -> JobRepository:
        """The jobs' git folder in a sandbox, where it is mounted over `.git`."""
        folder, set_up = self.run_folder / "stand-in.git", self.run_folder / "stand-in-set-up.git"
        return JobRepository(folder, self.objects, self.repository, set_up)

    @property
    def last_job_repository(self) -> JobRepository:
        return self.sandbox_repository if self.sandbox_repository.folder.exists() else self.host_repository

    def git_additions(self, *, on_host: bool) -> Path:
        """Return the folder that keeps what set-up has added to the jobs' git folder."""
        folder = (self.host_repository if on_host else self.sandbox_repository).set_up
        assert folder
        return folder

    @property
    def modules(self) -> Path:
        return self.run_folder / "modules"

    @property
    def sandboxed_marker(self) -> Path:
        return self.run_folder / "sandboxed"

    @property
    def set_up_files(self) -> Path:
        """The list of the ignored files that set-up has left."""
        return self.run_folder / "set-up-files.json"

    @property
    def set_aside_folder(self) -> Path:
        """The folder to which the ignored files that a seat has added are moved."""
        return self.run_folder / "set-aside"

    @property
    def refs(self) -> PrivateRefs:
        return PrivateRefs(self.objects, self.repository, f"refs/roundtable/{self.run_id}")

    def initialise(self) -> None:
        """Write the run's ignore rules and filter settings, and create a repository if there is none."""
        if not self.source.repository:
            Git(self.run_folder, self.env).run("init", "-q", "--bare", "--template=", self.repository)
            (self.repository / "info").mkdir(exist_ok=True)
            # It holds files as they are.
            write_atomically({self.repository / "info/attributes": "* -filter\n"})
        config_home = self.env.get("XDG_CONFIG_HOME") or f"{self.env.get('HOME')}/.config"
        setting = self.objects.text("config", "--path", "core.excludesFile", ok=(0, 1))
        users_own = Path(setting or f"{config_home}/git/ignore")
        text = ignore_file(os.fsdecode(users_own.read_bytes()) if users_own.is_file() else "", self.borrowed)
        for name, content in (("excludes", os.fsencode(text)), ("filters", config_file(self._filters()))):
            temporary = self.run_folder / f"{name}.tmp"  # git may be reading it
            temporary.write_bytes(content)
            temporary.replace(self.run_folder / name)

    def _filters(self) -> dict[str, str]:
        """Return the settings under which our git commands convert files as the user's checkout does."""
        (empty := self.run_folder / "empty").mkdir(exist_ok=True)
        checkout = self.source.checkout or self.run_folder
        return conversion_settings(self.objects, self.checkout_git_dir, checkout, empty)

    def working_tree(self, git: Git, commit: str) -> WorkingTree:
        return WorkingTree(git, commit, self.folder, self.borrowed, self.modules, self.sandboxed_marker)
