"""The user's git filters, such as LFS and git-crypt: how they are run, and which files they apply to."""

import contextlib
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from roundtable.core.errors import FilterError
from roundtable.core.scratch import scratch_folder
from roundtable.core.text import one_line
from roundtable.workspace.git import Git, display_path
from roundtable.workspace.tree_objects import folders_holding

LFS = "lfs"
Direction = Literal["clean", "smudge"]  # into the repository, and out of it
_COMMANDS = r"^filter\..*\.(clean|smudge|process)$"
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:\S+ \S+\n)+?size (\d{1,18})\n")
_ATTRIBUTES = ("filter", "working-tree-encoding", "ident", "eol")


class Attributes(NamedTuple):
    """The git attributes that make a working file differ from its blob. Each is "" if it is not set."""

    filter: str = ""
    encoding: str = ""
    ident: str = ""
    eol: str = ""

    @property
    def may_be_encrypted(self) -> bool:
        """Whether the file has a filter other than LFS. git does not know what a filter is for."""
        return self.filter not in ("", LFS)


def conversion_settings(git: Git, git_dir: Path, checkout: Path, empty_folder: Path) -> dict[str, str]:
    """Return the settings under which any worktree converts files as the user's checkout does.

    Each filter runs in that checkout, with its git folder, where git-crypt has its keys and LFS its objects.
    In a workspace, a filter such as `./clean.sh` would run whatever a job had put there.
    """
    settings = replace(git, options=(f"--git-dir={git_dir}",)).settings(
        r"^(filter\..*|core\.(autocrlf|eol))$"
    )
    for key, command in settings.items():
        if command and re.match(_COMMANDS, key):
            # LFS would take a file's size from the checkout's file of that name, and cut the content short.
            folder = empty_folder if key.startswith(f"filter.{LFS}.") else checkout
            variables = shlex.join([f"GIT_DIR={git_dir}", f"GIT_WORK_TREE={folder}"])
            move = (
                f"cd {shlex.quote(str(folder))} || exit; export {variables}; "
                "unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_COMMON_DIR; "
            )
            settings[key] = (move if key.endswith(".process") else move.replace("%", "%%")) + command
    return settings


def configured(git: Git, direction: Direction | None = None) -> set[str]:
    """Return the names of the filters that have a command for this direction, or for either."""
    keys = (key.removeprefix("filter.") for key, command in git.settings(_COMMANDS).items() if command)
    found = (key.rpartition(".") for key in keys)
    return {name for name, _, kind in found if direction is None or kind in (direction, "process")}


def requiring(git: Git, names: Collection[str]) -> Git:
    """Return a `Git` that fails if one of these filters does. By default, git goes on without the filter."""
    required = (word for name in sorted(names) for word in ("-c", f"filter.{name}.required=true"))
    return replace(git, options=(*git.options, *required))


@contextlib.contextmanager
def empty_worktree(git: Git, commit: str, paths: Collection[str]) -> Iterator[Git]:
    """Yield a `Git` in an empty folder, whose index has these paths of `commit`, with their attributes."""
    wanted = {*paths, *attributes_files_for(paths)}
    entries = {path: entry for path, entry in git.entries(commit, wanted).items() if path in wanted}
    if not any(option.startswith("--git-dir=") for option in git.options):
        git = replace(git, options=(*git.options, f"--git-dir={git.text('rev-parse', '--absolute-git-dir')}"))
    with git.scratch_index(None) as index, scratch_folder() as folder:
        index.stage(entries)
        yield replace(index, cwd=Path(folder), options=(*index.options, "--work-tree=."))


def attributes_of(git: Git, paths: Collection[str], commit: str | None = None) -> dict[str, Attributes]:
    """Return the attributes of each path, in a commit or else in the working files."""
    if not paths:
        return {}
    rules = attributes_files_for(paths)
    with empty_worktree(git, commit, rules) if commit else contextlib.nullcontext(git) as place:
        asked = os.fsencode("".join(f"{path}\0" for path in paths))
        fields = place.text("check-attr", "-z", "--stdin", *_ATTRIBUTES, stdin=asked).split("\0")
    values = ["" if value in ("unspecified", "unset") else value for value in fields[2::3]]
    step = len(_ATTRIBUTES)
    return {path: Attributes(*values[at * step : (at + 1) * step]) for at, path in enumerate(paths)}


def lfs_size(data: bytes) -> int | None:
    """Return the size of the file that an LFS pointer stands for, or None if `data` is not a pointer."""
    return int(found[1]) if (found := _LFS_POINTER.match(data[:1024])) else None


def is_attributes_file(path: str) -> bool:
    return PurePosixPath(path).name == ".gitattributes"


def attributes_files_for(paths: Collection[str]) -> set[str]:
    """Return the places at which a .gitattributes would apply to one of these paths."""
    return {f"{folder}.gitattributes" for folder in folders_holding(paths)}


def losing_their_filter(before: Mapping[str, Attributes], after: Mapping[str, Attributes]) -> list[str]:
    """Return the paths that may be encrypted under the attributes `before`, and not under those `after`."""
    return [path for path, was in before.items() if was.may_be_encrypted and after[path].filter != was.filter]


def not_configured(path: str, name: str) -> FilterError:
    """Return the error for a file whose filter has no command in git's configuration."""
    cause, fix = {
        "git-crypt": ("the repository is locked", "run `git-crypt unlock` in the checkout"),
        LFS: ("Git LFS is not set up", "install git-lfs, and run `git lfs install`"),
    }.get(
        "git-crypt" if name.startswith("git-crypt") else name,
        (
            "git has no command for it",
            f"set it up or unlock the repository; if it is not needed, set filter.{name}.clean to `cat`",
        ),
    )
    return FilterError(f"{display_path(path)} needs the git filter `{name}`, and {cause}", fix=fix)


def failed(path: str, name: str, error: Exception) -> FilterError:
    """Return the error for a file whose filter has failed."""
    said = re.sub(r"^git \S+ failed in .*?: |cd .* GIT_COMMON_DIR; ", "", str(error))
    return FilterError(
        f"{display_path(path)} needs the git filter `{name}`, which failed: {one_line(said, 400)}",
        fix="make the filter work in the checkout",
    )


def exposed(path: str, name: str) -> FilterError:
    """Return the error for a change that would store a filtered file's contents without the filter."""
    return FilterError(
        f"{display_path(path)} would hold contents that the git filter `{name}` may encrypt, without it",
        fix="keep them at a path that has the filter in .gitattributes, or make this change by hand",
    )
