"""The git folder that jobs get instead of the user's. It reads the user's objects, and shares nothing else.

Jobs write to it, so Roundtable's own git commands never use its settings or hooks.
"""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.folders import remove_tree
from roundtable.workspace.git import Git, config_file
from roundtable.workspace.sanitize import copy_plain_files

_BASIC_SETTINGS = re.compile(
    r"core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode)"
    r"|extensions\.(objectformat|partialclone)|remote\..+\.(promisor|partialclonefilter)"
)
# These may hold a login, or name a program that a sandbox lacks.
_HOST_SETTINGS = re.compile(
    r"remote\..+\.(url|fetch)|filter\..+|diff\..+\.textconv|merge\..+\.driver|lfs\.url"
)
# In a web address: a name with a password, or a name so long that it is a token.
_SECRET_LOGIN = re.compile(r"(?:(?<=^http://)|(?<=^https://))(?:[^/:]*:[^/]*|[^/]{30,})@", re.IGNORECASE)
# These describe the user's own git folder or checkout, or lead back to them.
_LOCATION_SETTINGS = re.compile(
    r"core\.(bare|worktree|repositoryformatversion|sparsecheckout.*|fsmonitor)|lfs\.storage"
    r"|(extensions|include|includeif|remote|branch|submodule)\..+"
)
_OWN_SETTINGS = {
    "core.repositoryformatversion": "1",
    "core.checkstat": "minimal",  # a file's owner may have a different uid in a sandbox
    "core.logallrefupdates": "true",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.active": ".",
}
_JOB_IDENTITY = {
    "user.name": "Roundtable",
    "user.email": "roundtable@localhost",
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
}
_NO_PUSH = "pushing-is-turned-off-in-a-roundtable-workspace"  # git shows this name when a push fails
_KEPT_FROM_SET_UP = ("config", "info", "refs", "shallow", "objects")


@dataclass(frozen=True)
class JobRepository:
    """A job's git folder, and the repository whose history it shows."""

    folder: Path
    source: Git  # runs in that repository
    source_folder: Path
    set_up: Path | None = None  # where `save_set_up` keeps what the set-up command added

    def create(self, head: str, index: Path, config: bytes, excludes: bytes = b"") -> None:
        """Make the folder afresh, with HEAD detached at `head`, and the source's branches and tags."""
        remove_tree(self.folder)
        for part in ("objects/info", "refs/heads", "refs/tags", "info", "hooks"):
            (self.folder / part).mkdir(parents=True)
        refs = ("refs/heads", "refs/remotes", "refs/tags")
        files = {
            "HEAD": f"{head}\n".encode(),
            "config": config,
            "packed-refs": self.source.run("for-each-ref", "--format=%(objectname) %(refname)", *refs),
            "info/exclude": excludes + _contents(self.source_folder / "info/exclude"),
            "info/attributes": _contents(self.source_folder / "info/attributes"),
        }
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        if index.exists():
            shutil.copy2(index, self.folder / "index")
        share_objects(self.folder, self.source_folder)
        if self.set_up and self.set_up.exists():
            (self.folder / "shallow").unlink(missing_ok=True)  # set-up may have fetched the whole history
            shutil.copytree(self.set_up, self.folder, True, self._borrowed_from_set_up, dirs_exist_ok=True)
            self.borrow_objects()

    def remove(self) -> None:
        for folder in filter(None, (self.folder, self.set_up)):
            remove_tree(folder)

    def copy_keys(self, git_dir: Path) -> None:
        """Copy git-crypt's keys from the user's git folder, since its filter looks for them in the job's."""
        if (keys := git_dir / "git-crypt").is_dir():
            shutil.copytree(keys, self.folder / keys.name)

    def save_set_up(self) -> None:
        """Keep the settings, hooks, refs and objects that set-up has added, for every later job."""
        assert self.set_up
        remove_tree(self.set_up)
        if not self.is_intact:
            return
        self.set_up.mkdir()
        for name in _KEPT_FROM_SET_UP:
            copy_plain_files(self.folder / name, self.set_up / name)
        copy_plain_files(self.folder / "hooks", self.set_up / "hooks", with_symlinks=True)
        for name in ("objects/info", "refs/stash"):
            if (self.set_up / name).exists():
                remove_tree(self.set_up / name)

    @property
    def is_intact(self) -> bool:
        """Whether it is still a git folder. A job may have deleted it, or put a link in its place."""
        parts = (self.folder, *(self.folder / name for name in ("objects", "refs", "info")))
        return all(part.is_dir() and not part.is_symlink() for part in parts)

    @property
    def borrowed_stores(self) -> list[Path]:
        """The object folders that it reads besides its own."""
        from_set_up = [self.set_up / "objects"] if self.set_up and self.set_up.exists() else []
        return [self.source_folder / "objects", *from_set_up]

    def borrow_objects(self) -> None:
        """Let it read the objects in `borrowed_stores`."""
        _write_alternates(self.folder, self.borrowed_stores)

    def job_config(self, *, on_host: bool) -> bytes:
        """Return the settings for a job: how files are stored and, on the host, where to fetch from."""
        settings = self._source_settings()
        chosen = [
            (key, _SECRET_LOGIN.sub("", value))
            for key, value in settings
            if _BASIC_SETTINGS.fullmatch(key) or (on_host and _HOST_SETTINGS.fullmatch(key))
        ]
        remotes = {key.removesuffix(".url") for key, _ in chosen if re.fullmatch(r"remote\..+\.url", key)}
        no_push = {f"{remote}.pushurl": _NO_PUSH for remote in sorted(remotes)}
        if on_host and self._has_shared_hooks:  # or a job would run them, and install its own among them
            chosen.append(("core.hookspath", str(self.folder / "hooks")))
        return _render(chosen) + config_file(no_push | _OWN_SETTINGS | _JOB_IDENTITY)

    def users_config(self) -> bytes:
        """Return the settings for a commit in the user's name: their identity, signing and hooks."""
        chosen = [
            (key, value)
            for key, value in self._source_settings()
            if _BASIC_SETTINGS.fullmatch(key) or not _LOCATION_SETTINGS.fullmatch(key)
        ]
        hooks = ("core.hookspath", str(self.source_folder / "hooks"))  # first, so that their own setting wins
        return _render([hooks, *chosen]) + config_file(_OWN_SETTINGS)

    @property
    def _has_shared_hooks(self) -> bool:
        """Whether the user has one folder of hooks for all repositories."""
        found = self.source.text("config", "--show-scope", "--get-all", "core.hooksPath", ok=(0, 1))
        return any(line.startswith(("global", "system")) for line in found.splitlines())

    def _source_settings(self) -> list[tuple[str, str]]:
        """Return the source's settings in order, without those of Roundtable's own command line."""
        records = self.source.records("config", "--list", "--show-scope")
        found = (
            setting.partition("\n")
            for scope, setting in zip(records[::2], records[1::2], strict=True)
            if scope != "command"
        )
        return [(key, value if has_value else "true") for key, has_value, value in found]

    def _borrowed_from_set_up(self, folder: str, _names: list[str]) -> list[str]:
        return ["objects"] if Path(folder) == self.set_up else []


def block_search_upwards(workspace: Path) -> None:
    """Stop git from finding a repository above the workspace, as it would if a job deleted `.git`."""
    parent = workspace.parent
    if not os.path.lexists(parent / ".git") and any((above / ".git").exists() for above in parent.parents):
        (parent / ".gitignore").write_text("*\n")  # nor should that repository list the workspace
        (parent / ".git").write_text("gitdir: there-is-none-above-a-roundtable-workspace\n")


def share_objects(git_dir: Path, repository: Path) -> None:
    """Let `git_dir` read the objects of `repository`, and give it the same shallow history limits."""
    _write_alternates(git_dir, [repository / "objects"])
    if (repository / "shallow").exists():
        shutil.copyfile(repository / "shallow", git_dir / "shallow")


def object_stores(objects: Path) -> list[Path]:
    """Return this object directory and all those that it uses as alternates, directly or not."""
    found = [objects]
    for store in found:
        for line in os.fsdecode(_contents(store / "info/alternates")).splitlines():
            other = Path(os.path.normpath(store / line))
            if not line.startswith("#") and other.is_dir() and other not in found:
                found.append(other)
    return found


def _write_alternates(git_dir: Path, stores: list[Path]) -> None:
    (git_dir / "objects/info").mkdir(exist_ok=True)
    (git_dir / "objects/info/alternates").write_bytes(b"".join(bytes(store) + b"\n" for store in stores))


def _render(settings: Iterable[tuple[str, str]]) -> bytes:
    """Render settings in which a key may have several values."""
    return b"".join(config_file({key: value}) for key, value in settings)


def _contents(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
