"""The folder in which a run's jobs work on a checkout of its commits.

All state is in commits: a caller names a commit and gets the files reset to it. Roundtable does that through
a git folder of its own (`own_git_folder`), and jobs get another (`job_repository`).
"""

import contextlib
import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from roundtable.core import spelling
from roundtable.core.errors import ConfigError, FilterError, GitError
from roundtable.core.files import write_atomically
from roundtable.core.folders import remove_tree
from roundtable.sandbox.config import Access
from roundtable.workspace import ignored, job_commits, own_git_folder, submodules
from roundtable.workspace.edit_log import EditLog
from roundtable.workspace.excludes import ignore_file
from roundtable.workspace.filters import conversion_settings
from roundtable.workspace.git import Git, config_file, display_path
from roundtable.workspace.job_repository import JobRepository, block_search_upwards, object_stores
from roundtable.workspace.sanitize import crosses_symlink, prepare_destination
from roundtable.workspace.source import Source
from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.untracked import Untracked
from roundtable_supervisor.locks import locked

CUT_OFF_EDITS = "Engineer's unfinished edits"  # a commit's subject, by which `prune` knows that it may go
# Whatever the user has set for their checkout, no edit may hide behind a file's old size and time.
_NOTICE_EVERY_EDIT = (
    "-c",
    "core.ignoreStat=false",
    "-c",
    "core.trustCtime=true",
    "-c",
    "core.checkStat=default",
)


class Workspace(BaseModel):
    """The location of a run's worktree, with the operations that create, lock and remove it.

    It holds no open resources, so it can be sent to another process.
    """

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
    def _git_folder(self) -> Path:
        return self.run_folder / "git"

    @property
    def _host_repository(self) -> JobRepository:
        """The jobs' git folder on the host. It gets nothing that was written in a sandbox."""
        return JobRepository(
            self.path / ".git", self.objects, self.repository, self.run_folder / "set-up.git"
        )

    @property
    def _sandbox_repository(self) -> JobRepository:
        """The jobs' git folder in a sandbox, where it is mounted over `.git`."""
        folder, set_up = self.run_folder / "stand-in.git", self.run_folder / "stand-in-set-up.git"
        return JobRepository(folder, self.objects, self.repository, set_up)

    @property
    def _last_job_repository(self) -> JobRepository:
        return self._sandbox_repository if self._sandbox_repository.folder.exists() else self._host_repository

    @property
    def _modules(self) -> Path:
        return self.run_folder / "modules"

    @property
    def _sandboxed_marker(self) -> Path:
        return self.run_folder / "sandboxed"

    @property
    def _editing_marker(self) -> Path:
        return self.run_folder / "editing"

    @property
    def set_up_files(self) -> Path:
        """The list of the ignored files that set-up has left."""
        return self.run_folder / "set-up-files.json"

    @property
    def _watch_marker(self) -> Path:
        return self.run_folder / "watched"

    @property
    def is_ready(self) -> bool:
        """Whether the worktree exists, has its git folder, and has been marked as ready."""
        return (self.run_folder / "ready").exists() and self.exists

    @property
    def exists(self) -> bool:
        """Whether the worktree and its git folder are there."""
        if not self.path.exists():
            return False
        is_ours = own_git_folder.belongs_to(self._git_folder, self.path)
        return is_ours or own_git_folder.registration(self.repository, self.path) is not None

    def mark_ready(self, ready: bool) -> None:
        """Record whether the worktree is complete and can be used without being created again."""
        if ready:
            (self.run_folder / "ready").touch()
        else:
            (self.run_folder / "ready").unlink(missing_ok=True)

    def git_additions(self, *, on_host: bool) -> Path:
        """Return the folder that keeps what set-up has added to the jobs' git folder."""
        folder = (self._host_repository if on_host else self._sandbox_repository).set_up
        assert folder
        return folder

    def mark_set_up(self, base: str, *, is_copied: bool = False) -> None:
        """Mark the worktree as ready, and record the commit on which set-up ran, here or elsewhere."""
        if not is_copied:
            self._last_job_repository.save_set_up()
        write_atomically({self.run_folder / "ready": base})

    @property
    def set_up_at(self) -> str | None:
        """The commit on which set-up ran, or None if the worktree is not ready or was not set up."""
        return (self.is_ready and (self.run_folder / "ready").read_text()) or None

    def initialise(self) -> None:
        """Write the run's ignore rules and filter settings, and create a repository if there is none."""
        if not self.source.repository:
            Git(self.run_folder, self.env).run("init", "-q", "--bare", "--template=", self.repository)
            (self.repository / "info").mkdir(exist_ok=True)
            write_atomically(
                {self.repository / "info/attributes": "* -filter\n"}
            )  # it holds files as they are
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
        return conversion_settings(self.objects, self._checkout_git_dir, checkout, empty)

    @property
    def _checkout_git_dir(self) -> Path:
        """The checkout's own git directory, which in a linked worktree is not the repository's."""
        if self.source.repository and self.source.checkout and (self.source.checkout / ".git").is_file():
            return Path(self.checkout.text("rev-parse", "--absolute-git-dir"))
        return self.repository

    def create(self, commit: str) -> list[str]:
        """Create the worktree at `commit`, replacing what an earlier attempt left. Return any warnings."""
        with self._lock(self.run_folder) as objects:
            self._delete_files(objects.hold)
            self._make_folder(self.path)
            own_git_folder.create(self._git_folder, self.repository, self.path, commit)
            git = self._worktree(objects.hold)
            self._protect(commit)
            git.run("reset", "-q", "--hard", commit)
            warnings = submodules.populate(git, commit, self.source.checkout, self._modules)
            (tree := self._tree(git, commit)).sanitize()
            self._renew_job_repository(commit)
            if namesakes := tree.namesakes():
                shown = display_path(" and ".join(namesakes[0]))
                warnings.append(
                    f"{self.path} ignores case, so it has one file for names such as {shown}; "
                    "changes to those files are not committed"
                )
            return warnings

    def make_shared_folder(self) -> None:
        """Make the folder that the run's workspaces share, if it has one."""
        if self.shared_folder:
            self._make_folder(self.shared_folder)

    def _make_folder(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            is_refused = error.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR)
            if not is_refused or self.path.is_relative_to(self.run_folder):
                raise
            raise ConfigError(
                f"cannot make the workspace {self.path}: {error.strerror}",
                fix="set XDG_STATE_HOME to a writable folder outside the repository",
            ) from None

    def remove(self) -> None:
        """Delete the worktree and its git folders, after saving any unfinished edits."""
        with self._lock(self.run_folder) as objects:
            self._delete_files(objects.hold)
            if (self.repository / "HEAD").exists() and objects.commit_id(self._checked_out_ref):
                self._delete_refs([self._checked_out_ref])

    def remove_shared_folder(self) -> None:
        """Delete the set-ups and caches of the whole run."""
        if self.shared_folder:
            for part in list(self.shared_folder.glob("*")):  # so that a crash leaves no half of one in use
                part.rename(part.with_name(uuid.uuid4().hex))
            remove_tree(self.shared_folder)

    def _delete_files(self, hold: tuple[int, ...]) -> None:
        if self._editing_marker.exists() and self.exists:
            self._save_edits(self._worktree(hold))
        self.mark_ready(False)
        markers = (self._editing_marker, self._watch_marker, self._sandboxed_marker)
        for ours in (self.path, self._git_folder, self._modules, *markers):
            remove_tree(ours)
        for job in (self._host_repository, self._sandbox_repository):
            job.remove()
        own_git_folder.unregister(self.repository, self.path)

    @contextlib.contextmanager
    def at(self, commit: str, *, editing: bool = False) -> Iterator[WorkingTree]:
        """Lock the worktree, reset it to `commit`, and yield it.

        With `editing`, whatever is written there from now on is saved before the next reset or removal.
        """
        with self._lock(self.run_folder) as objects:
            git = self._worktree(objects.hold)
            self._save_edits(git)
            tree = self._tree(git, commit)
            if self._watch_marker.exists():  # a seat was killed during its turn
                self.end_watch(tree.untracked())
            self._protect(commit)
            tree = tree.reset()
            self._renew_job_repository(commit)
            if editing:
                self._editing_marker.write_text(commit)
            yield tree

    def access(self, writable: bool) -> Access:
        """Return the paths that a sandboxed job needs in order to work here.

        Call it inside `at`.
        """
        job = self._sandbox_repository
        if not job.folder.exists():
            head = (self.path / ".git/HEAD").read_text().strip()
            job.create(head, self._git_folder / "index", job.job_config(on_host=False), self._excludes)
        if writable:
            self._sandboxed_marker.touch()
        stores = (self.repository / "objects", *self._modules.glob("*/objects"))
        borrowed = {*job.borrowed_stores, *(each for store in stores for each in object_stores(store))}
        return Access(
            writable=(self.path,) if writable else (),
            readable=(*(() if writable else (self.path,)), *sorted(borrowed)),
            remapped=((job.folder, self.path / ".git"),),
            private=(self.repository, *filter(None, [self.source.checkout])),
        )

    def stage_for_the_user(self, base: str) -> JobRepository:
        """Give jobs on the host the user's own git settings, with the files staged on top of `base`.

        Call it inside `at`, in order to run the user's hooks or signing.
        """
        job = replace(self._host_repository, set_up=None)
        job.create(base, self._git_folder / "index", job.users_config(), self._excludes)
        job.copy_keys(self._checkout_git_dir)
        return job

    def recover_job_commits(self, tree: WorkingTree) -> list[str]:
        """Bring back edits that a job left only in a stash or on another branch. Return any warnings."""
        tree.sanitize()
        return job_commits.recover(self._last_job_repository, tree.git, self.run_folder / "set-aside-git")

    def begin_edits(self, tree: WorkingTree, work: str) -> None:
        """Begin a turn at `work`, inside `at`. Its edits are saved even if it is killed: see `unfinished`."""
        write_atomically({self._editing_marker: f"{tree.commit} {work}"})

    @property
    def work_under_way(self) -> str:
        """The work of the turn whose edits are in the worktree and are not yet saved, or ""."""
        with contextlib.suppress(FileNotFoundError):
            return self._editing_marker.read_text().partition(" ")[2]
        return ""

    def commit_edits(self, tree: WorkingTree) -> str:
        """Commit the edits of a turn that has finished. Raises `FilterError` if a file cannot be stored."""
        commit, refusal = self._snapshot(tree, "Engineer's edits")
        if refusal:
            raise FilterError(refusal)
        self.keep(commit)
        self.edit_log.add(self.work_under_way, tree.commit, commit)  # the reply may yet be lost in a crash
        self._editing_marker.unlink()
        return commit

    def save_edits(self, tree: WorkingTree) -> list[str]:
        """Save the edits of a turn that was cut off. Return any warnings."""
        return self._save_edits(tree.git)

    def begin_watch(self, tree: WorkingTree, *, dependencies: bool) -> None:
        """Record the ignored files before an agent's turn, and with `dependencies` the installed ones too."""
        untracked = tree.kept or tree.untracked()
        ignored.begin_watch(untracked, self._watch_marker, dependencies=dependencies, borrowed=self.borrowed)

    def end_watch(self, untracked: Untracked) -> ignored.IgnoredChanges:
        """Return the changes to ignored files since `begin_watch`, and move new ones out of the worktree."""
        return ignored.end_watch(untracked, self._watch_marker, self.set_aside_folder)

    def keep(self, commit: str) -> str:
        """Protect a commit from `git gc` until `release_kept`, since the journal refers to it. Return it."""
        self.objects.run("update-ref", f"{self._private_refs}/kept/{commit}", commit)
        return commit

    def keeps(self, commit: str) -> bool:
        """Return whether the repository has this run's ref from `keep`. Another clone of it has not."""
        return bool(self._refs(f"kept/{commit}"))

    def release_kept(self) -> None:
        """Let git collect the commits given to `keep`, and the one that is checked out."""
        self._delete_refs([*self._refs("kept"), self._checked_out_ref])

    def _delete_refs(self, refs: list[str]) -> None:
        deletions = "".join(f"delete {ref}\n" for ref in refs)
        with self._lock(self.repository) as locked_repo:  # deleting takes git's one lock on packed-refs
            locked_repo.run("update-ref", "--stdin", stdin=deletions.encode())

    def saved_edits(self) -> list[str]:
        """Return the refs that hold the unfinished edits of interrupted turns."""
        return self._refs("recovered-*") if (self.repository / "HEAD").exists() else []

    def add_saved_edits(self, work: str, since: str, edits: str) -> None:
        """Record the commit `edits`, made on `since`, as what the newest turn at `work` has left."""
        git = self.objects
        for last_since, last in self.edit_log.turns_at(work)[-1:]:
            if last_since == since and git.commit_id(last) and git.tree_id(last) == git.tree_id(edits):
                return
        if edits != since:
            git.run("update-ref", f"{self._private_refs}/recovered-{len(self.saved_edits()) + 1}", edits)
        self.edit_log.add(work, since, edits)

    @property
    def edit_log(self) -> EditLog:
        return EditLog(self.run_folder / "edits")

    def forget_saved_edits(self) -> None:
        self._delete_refs(self.saved_edits())

    @property
    def set_aside_folder(self) -> Path:
        """The folder to which `end_watch` moves new ignored files."""
        return self.run_folder / "set-aside"

    @property
    def _private_refs(self) -> str:
        return f"refs/roundtable/{self.run_id}"

    def _refs(self, pattern: str) -> list[str]:
        return self.objects.text(
            "for-each-ref", "--format=%(refname)", f"{self._private_refs}/{pattern}"
        ).split()

    def _snapshot(self, tree: WorkingTree, message: str) -> tuple[str, str]:
        """Commit the files, and set aside those that a filter refuses. Return the commit, and why or ""."""
        commit, refusals = tree.snapshot_and_refusals(message)
        if not refusals:
            return commit, ""
        aside = self.run_folder / "set-aside-refused" / (self.work_under_way or "by-hand")
        for path in refusals:
            if (file := self.path / path).is_file() and not crosses_symlink(self.path, file):
                prepare_destination(aside, aside / path)
                shutil.copy(file, aside / path)
        kept = f". The refused files are kept in {aside}" if aside.exists() else ""
        return commit, f"{next(iter(refusals.values()))}{kept}"

    def _save_edits(self, git: Git) -> list[str]:
        refusal = ""
        if marker := self._editing_marker.exists() and self._editing_marker.read_text():
            since, _, work = marker.partition(" ")
            tree, subject = self._tree(git, since), CUT_OFF_EDITS if work else "Edits made by hand"
            if git.commit_id(since):
                self.recover_job_commits(tree)
                commit, refusal = self._snapshot(tree, subject)
                self.add_saved_edits(work, since, commit)
            elif edits := tree.snapshot_without_parent(subject):  # collected after `release_kept`
                self.add_saved_edits("", since, edits)
        self._editing_marker.unlink(missing_ok=True)
        return [refusal] if refusal else []

    def _tree(self, git: Git, commit: str) -> WorkingTree:
        return WorkingTree(git, commit, self.folder, self.borrowed, self._modules, self._sandboxed_marker)

    @contextlib.contextmanager
    def _lock(self, place: Path) -> Iterator[Git]:
        with locked(place) as lock:
            yield replace(self.objects, hold=(lock,))

    @property
    def _checked_out_ref(self) -> str:
        return f"{self._private_refs}/checked-out/{hashlib.sha256(bytes(self.path)).hexdigest()[:12]}"

    def _protect(self, commit: str) -> None:
        """Protect the commit that is checked out from the user's `git gc`, which cannot see our HEAD."""
        (self.repository / f"{self._checked_out_ref}.lock").unlink(missing_ok=True)  # left by a killed git
        self.objects.run("update-ref", self._checked_out_ref, commit)

    @property
    def _excludes(self) -> bytes:
        file = self.run_folder / "excludes"
        return file.read_bytes() if file.exists() else b""

    def _renew_job_repository(self, commit: str) -> None:
        """Give the next job a git folder with nothing of an earlier job's in it, except the set-up's."""
        remove_tree(self._sandbox_repository.folder)  # `access` makes it if it is needed
        job = self._host_repository
        job.create(commit, self._git_folder / "index", job.job_config(on_host=True), self._excludes)
        job.copy_keys(self._checkout_git_dir)
        block_search_upwards(self.path)

    def _worktree(self, hold: tuple[int, ...]) -> Git:
        """Return a `Git` for the locked worktree, after removing stale git locks."""
        own_git_folder.take_over(self._git_folder, self.repository, self.path)
        if not own_git_folder.belongs_to(self._git_folder, self.path):
            raise GitError(f"the workspace {self.path} has lost its git folder; resume the run to rebuild it")
        own_git_folder.point_at(self._git_folder, self.repository)  # it may have been moved
        for stale in self._git_folder.glob("*.lock"):
            stale.unlink()
        self.path.mkdir(exist_ok=True)
        place = (f"--git-dir={self._git_folder}", "--work-tree=.")
        # The repository's own setting describes the user's checkout, which may be on another file system.
        case = ("-c", "core.ignoreCase=true") if spelling.ignores_case(self.path) else ()
        settings = (*self._excludes_option, *self._filters_option, *_NOTICE_EVERY_EDIT, *case)
        return Git(self.path, self.env, (*settings, *place), hold)
