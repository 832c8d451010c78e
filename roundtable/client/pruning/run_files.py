"""The folders and git refs that a run has left, and deleting them. Nothing else is ever deleted."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.config.root import Root
from roundtable.core.folders import remove_tree
from roundtable.landing.patch_files import QUEUE_FOLDER
from roundtable.views.locate import StoredRun
from roundtable.workflows import registry
from roundtable.workflows.attempts.workspaces import ATTEMPT_REFS
from roundtable.workspace.branch import PREFIX, ref_name
from roundtable.workspace.git import Git
from roundtable.workspace.source import Source, locate
from roundtable.workspace.turn_edits import CUT_OFF_EDITS
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.locks import locked

_OWN_REPOSITORY = "repo.git"  # it has the branch of a run on a plain folder
_REF_FOLDERS = (f"refs/{PREFIX}/", f"{ATTEMPT_REFS}/")
# What stays in a run's folder: reports, locks, and what git needs in order to show the run's change.
_STAYS = re.compile(rf".*\.(md|html|lock)|{re.escape(_OWN_REPOSITORY)}|excludes|filters|empty")
# These stay too. Saving a workspace moves there the user's stashes and branches, and files that git refuses.
_SET_ASIDE = ("set-aside-git", "set-aside-refused")
_SAVED_EDITS = re.compile(rf"refs/{PREFIX}/[^/]+/recovered-\d+")  # of a pipeline's own workspace


@dataclass(frozen=True)
class Leftovers:
    """What a run has left outside the store."""

    workspaces: list[Path]  # with the folders beside them, such as an agent's home
    other_files: list[Path]  # in the run's folder: markers, git folders, sessions and set-aside files
    refs: list[str]

    def __bool__(self) -> bool:
        return bool(self.workspaces or self.other_files or self.refs)


class Places:
    """What is looked up once for all the runs of one prune."""

    def __init__(self, root: Root, env: Mapping[str, str], run_ids: Collection[str]) -> None:
        """`root` is where the command was given, and `run_ids` are those of all the runs found there."""
        self.root, self.env, self.run_ids = root, env, run_ids
        self._sources: dict[Path, Source] = {}
        self._refs: dict[Path, list[str]] = {}

    def refs_in(self, git: Git) -> list[str]:
        """Return all runs' refs in a repository, as they were at the first call, without the user's edits."""
        if git.cwd not in self._refs:
            self._refs[git.cwd], _ = _refs_under(git, _REF_FOLDERS)
        return self._refs[git.cwd]

    def source_at(self, folder: Path) -> Source:
        if folder not in self._sources:
            self._sources[folder] = locate(folder, self.env) if folder.is_dir() else Source()
        return self._sources[folder]


class RunFiles:
    """One run's folders and refs. `shares_refs` says that a run which is kept has refs of the same names."""

    def __init__(self, stored: StoredRun, places: Places, *, shares_refs: bool) -> None:
        self._run, self._store, self._places = stored.run, stored.store, places
        self._root = stored.known.root
        self._folder = stored.store.folder.path / stored.run.id
        recorded = stored.run.facts.get("workspace")  # only pipelines and reviews record theirs
        self._recorded = Workspace.model_validate(recorded) if recorded else None
        name = ref_name(stored.run.id)
        has_own_refs = not shares_refs and name != "table"  # the merge queue's are under that name
        self._ref_folders = tuple(f"{each}{name}/" for each in _REF_FOLDERS) if has_own_refs else ()

    def find(self) -> Leftovers:
        refs = (ref for git in self._repositories() for ref in self._places.refs_in(git))
        own_refs = [ref for ref in refs if ref.startswith(self._ref_folders)]
        return Leftovers(workspaces := self._workspaces(), self._other_files(workspaces), own_refs)

    def reason_to_keep(self) -> str | None:
        """Return why edits that the user may have made in a pipeline's workspace cannot be saved, or None."""
        if self._run.kind != "pipeline" or not (now := self._current_workspace()):
            return None
        workspaces = self._workspaces()
        if (moved := self._folder / "workspace") in workspaces and moved != now.path:
            return f"edits in {moved} cannot be saved, since it has been moved. Delete it first"
        if now.path in workspaces and not now.repository.is_dir():
            return f"edits in {now.path} cannot be saved, since its repository is gone. Delete it first"
        return None

    def remove(self) -> list[str]:
        """Delete what `find` returns. Return the refs and folders that stay for the user's edits in them."""
        for path in self._workspaces():
            if path.is_symlink():  # first, or a workspace inside it would be reached through the link
                path.unlink()
        self._clean()
        for path in (*(workspaces := self._workspaces()), *self._other_files(workspaces)):
            remove_tree(path)
        refs = [ref for git in self._repositories() for ref in self._delete_refs(git)]
        return [*refs, *(str(path) for path in self._files() if path.name in _SET_ASIDE)]

    def _delete_refs(self, git: Git) -> list[str]:
        """Delete the run's refs in one repository, except the user's edits, which are returned."""
        refs, users = _refs_under(git, self._ref_folders) if self._ref_folders else ([], [])
        if refs:
            with locked(git.cwd):  # deleting takes git's one lock on packed-refs
                deletions = "".join(f"delete {ref}\n" for ref in refs)
                git.run("update-ref", "--no-deref", "--stdin", stdin=deletions.encode())
        return users

    def _files(self) -> list[Path]:
        return sorted(self._folder.iterdir()) if self._has_own_folder else []

    def _other_files(self, workspaces: list[Path]) -> list[Path]:
        others = (path for path in self._files() if path not in workspaces)
        return [path for path in others if not (_STAYS.fullmatch(path.name) or path.name in _SET_ASIDE)]

    def _clean(self) -> None:
        """Do as `roundtable clean` does, which saves uncommitted edits, if the run's git folder is there."""
        run, workspaces = self._run, self._workspaces()
        if not (self._has_own_folder and workspaces and registry.has(run.kind, "cleanup")):
            return
        if now := self._current_workspace():
            if not (now.path in workspaces and now.repository.is_dir()):
                return
            run = run.model_copy(update={"facts": run.facts | {"workspace": now.model_dump()}})
        cleanup = registry.load(run.kind, "cleanup")
        cleanup.clean(self._store.folder, run, self._root or self._places.root, self._places.env)

    def _current_workspace(self) -> Workspace | None:
        """Return the recorded workspace, with the run's folder and the repository where they are now.

        It has no shared folder, which `_workspaces` finds by name, so that no recorded path is just trusted.
        """
        if not (recorded := self._recorded):
            return None
        source = self._places.source_at(self._root.path) if self._root else recorded.source
        current = {"run_folder": self._folder, "source": source, "shared_folder": None}
        return recorded.model_copy(update=current)

    @property
    def _has_own_folder(self) -> bool:
        """Whether the run's folder is there, and is not a link or a path to some other place."""
        return (
            self._folder.is_dir()
            and self._folder.resolve() == self._store.folder.path.resolve() / self._folder.name
        )

    @property
    def _is_a_copy(self) -> bool:
        """Whether the store is a copy, so that the places which the run recorded belong to the original."""
        original = self._recorded.run_folder if self._recorded else self._folder
        return original.exists() and original.resolve() != self._folder.resolve()

    def _workspaces(self) -> list[Path]:
        places = [self._folder / "workspace"] if self._has_own_folder else []
        if self._recorded and not self._is_a_copy:
            places.append(self._recorded.path)
        if self._outside_workspaces:
            places.append(self._outside_workspaces / self._run.id)
        return sorted({path for place in filter(self._is_ours, places) for path in self._beside(place)})

    @property
    def _outside_workspaces(self) -> Path | None:
        checkout = self._places.source_at(self._root.path).checkout if self._root else None
        if self._recorded and not checkout:
            checkout = self._recorded.source.checkout
        return self._store.folder.outside_workspaces(checkout, self._places.env)

    def _is_ours(self, workspace: Path) -> bool:
        """Return whether a path is one of the two that `ProjectFolder.workspace` can give this run."""
        if workspace.parent == self._folder:
            return self._has_own_folder
        # The folder's name is not today's if the project has moved.
        is_in_place = (
            workspace.parent == self._outside_workspaces or workspace.parent.parent.name == "workspaces"
        )
        return is_in_place and workspace.name == self._run.id

    def _beside(self, workspace: Path) -> list[Path]:
        """Return those that exist of a workspace and the folders named after it: NAME.home, NAME-2."""
        if not workspace.parent.is_dir():
            return []
        named = re.compile(rf"{re.escape(workspace.name)}(\.[a-z-]+|-\d+)?")
        return [
            path
            for path in workspace.parent.iterdir()
            if named.fullmatch(path.name) and (path == workspace or path.name not in self._places.run_ids)
        ]

    def _repositories(self) -> list[Git]:
        """Return a `Git` for each repository that may have the run's refs."""
        folders = [self._users_repository(), self._store.folder.path / QUEUE_FOLDER / _OWN_REPOSITORY]
        folders += [self._folder / _OWN_REPOSITORY] if self._has_own_folder else []
        there = (folder for folder in folders if folder and (folder / "HEAD").exists())
        return [Git(folder, self._places.env, ("--git-dir=.",)) for folder in there]

    def _users_repository(self) -> Path | None:
        recorded = self._recorded.source.repository if self._recorded else None
        if not (self._root or self._is_a_copy) and (not recorded or recorded.is_dir()):
            return recorded
        here = self._places.source_at((self._root or self._places.root).path).repository  # it may have moved
        return None if self._is_a_copy and here == recorded else here


def _refs_under(git: Git, folders: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the refs in some folders, as two lists: Roundtable's own, and those of the user's edits.

    The first release saved an engineer's edits and the user's alike, so all of those count as the user's.
    """
    lines = git.text("for-each-ref", "--format=%(refname) %(subject)", *folders).split("\n")
    subjects = dict(line.partition(" ")[::2] for line in lines if line)
    users = [ref for ref in subjects if _SAVED_EDITS.fullmatch(ref) and subjects[ref] != CUT_OFF_EDITS]
    return [ref for ref in subjects if ref not in users], users
