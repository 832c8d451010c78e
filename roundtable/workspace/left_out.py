"""New files that an author wrote and git ignores. No commit holds them, so they are kept beside the run."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from roundtable.core.errors import GitError
from roundtable.core.scratch import scratch_folder
from roundtable.workspace.excludes import is_leftover
from roundtable.workspace.git import Git
from roundtable.workspace.lock_files import MANIFESTS, MANIFESTS_BY_LOCK_FILE
from roundtable.workspace.sanitize import prepare_destination
from roundtable.workspace.workspace import Workspace

MAX_FILES = 200
MAX_FILE_BYTES = 2**20
# These hold output only at the top of a project: `src/build/` is more likely to be source.
_OUTPUT_FOLDER = re.compile(
    r"_?(build|dist|out|target|obj|site|deps|vendor|coverage|htmlcov|te?mp|logs?)(-\w+)?|.*(reports?|results)"
)
_TOOL_FOLDER = re.compile(
    r"\.(?!git(hub|lab)$).+"  # such as .gradle, .next and .cache
    r"|_build|_*generated_*|site-packages|CMakeFiles|storybook-static|Debug|Release"
)
_TOOL_FILE = re.compile(
    r".+\.(map|tsbuildinfo|out|lcov|gcov|cache|d|min\.\w+|pb\.\w+)|.+(_pb2\w*\.pyi?|,cover)"
    r"|\.?(coverage|junit|nosetests|dmypy)\b(?!.*\.(py|[jt]s|go)$).*"
    r"|_version\.py|MANIFEST|next-env\.d\.ts|dependency-reduced-pom\.xml|CMakeCache\.txt"
)
# A tool leaves one of these at the top of a folder that it has made, whatever that folder's name.
_FOLDER_MARKS = ("pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG", ".buildinfo")
_COMPILED_FROM = {
    ".js": (".ts", ".tsx", ".jsx"),
    ".mjs": (".ts", ".mts"),
    ".cjs": (".ts", ".cts"),
    ".css": (".scss", ".less"),
}


def written_by_author(workspace: Workspace, commit: str, set_aside: list[str]) -> dict[str, str]:
    """Return, of the ignored files that were set aside after a turn, those that no build or test run made.

    The result says where each is kept, by path. Nothing records who wrote a file, so names decide.
    """
    tracked = list(map(PurePosixPath, workspace.objects.entries(commit))) if set_aside else []
    tops = {PurePosixPath(), PurePosixPath(workspace.source.subfolder)}
    tops |= {path.parent for path in tracked if path.name in (*MANIFESTS, "pom.xml", "setup.py", "Makefile")}
    sources = {path.name for path in tracked} | {str(path) for path in tracked}
    made = tuple(f"{path.parent}/" for path in map(PurePosixPath, set_aside) if path.name in _FOLDER_MARKS)
    kept = {path: workspace.set_aside_folder / path for path in set_aside if not path.startswith(made)}
    written = [
        path for path in kept if not _is_output(PurePosixPath(path), tops, sources) and _is_text(kept[path])
    ]
    return {path: str(kept[path]) for path in written[:MAX_FILES]}


def _is_output(path: PurePosixPath, tops: set[PurePosixPath], sources: set[str]) -> bool:
    """`tops` are the projects' folders, and `sources` has the path and the name of each tracked file."""
    if is_leftover(path.name) or _TOOL_FILE.fullmatch(path.name) or path.name in MANIFESTS_BY_LOCK_FILE:
        return True
    for folder in path.parents[:-1]:
        if _TOOL_FOLDER.fullmatch(folder.name):
            return True
        if folder.parent in tops and _OUTPUT_FOLDER.fullmatch(folder.name):
            return True
        if str(folder.with_name("src") / path.relative_to(folder)) in sources:  # lib/a.js from src/a.js
            return True
    compiled = PurePosixPath(re.sub(r"\.d\.([cm]?)ts$", r".\1js", path.name))
    return any(compiled.stem + suffix in sources for suffix in _COMPILED_FROM.get(compiled.suffix, ()))


def _is_text(file: Path) -> bool:
    with contextlib.suppress(OSError, UnicodeDecodeError):
        if file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_FILE_BYTES:
            return "\0" not in file.read_bytes().decode()
    return False


def ignored_among(workspace: Workspace, paths: list[str], rules: Mapping[str, str]) -> list[str]:
    """Return the paths that git would ignore in a tree whose .gitignore files are `rules`."""
    with scratch_folder() as folder:
        for path, text in rules.items():
            _write(Path(folder), path, text)
        excludes = f"core.excludesFile={workspace.run_folder / 'excludes'}"
        git = Git(Path(folder), workspace.env, (*workspace.objects.options, "-c", excludes, "--work-tree=."))
        asked = os.fsencode("".join(f"./{path}\0" for path in paths))  # `./` stops a `:` from being magic
        found = git.text("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1))
    return [path.removeprefix("./") for path in found.split("\0")[:-1]]


def keep(workspace: Workspace, texts: Mapping[str, str]) -> dict[str, str]:
    """Write files to the workspace's set-aside folder, and return where each is, by path."""
    return {path: str(_write(workspace.set_aside_folder, path, text)) for path, text in texts.items()}


def _write(folder: Path, path: str, text: str) -> Path:
    if path.startswith("/") or ".." in path.split("/"):
        raise GitError(f"{path!r} is not a path in the repository")
    prepare_destination(folder, folder / path)
    (folder / path).write_bytes(text.encode(errors="surrogateescape"))
    return folder / path
