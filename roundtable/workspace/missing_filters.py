"""Filters that .gitattributes names, and for which git has no command on this machine.

git stores their files as they are. That is right for a filter that only tidies, such as nbstripout, and
wrong for one that encrypts a file or replaces it with a pointer. Only the stored files can tell which it is.
"""

import re
from collections.abc import Collection

from roundtable.workspace import filters
from roundtable.workspace.git import Entry, Git

_SAMPLED_FILES = 20
_NAME_OF_ENCRYPTION = re.compile(r"crypt|cipher|secret|sops|vault|strongbox|gpg|ssl|\b(age|enc)\b", re.I)
_CIPHERTEXT_OR_POINTER = re.compile(
    rb"\0"
    rb"|\A[A-Za-z0-9+/]{10}[A-Za-z0-9+/=\r\n]*\Z"  # base64
    rb"|\A(-----BEGIN |age-encryption\.org/|\$ANSIBLE_VAULT)|\bENC\[AES"
    rb"|\A(version https://git-lfs|#\$# git-fat |/annex/objects/)"
)


def needing(git: Git, commit: str | None, name: str, paths: Collection[str]) -> list[str]:
    """Return those of the paths that must not be stored without their filter `name`, which has no command.

    A file is judged by how `commit` keeps it, and a new or empty one by how it keeps the filter's others.
    """
    is_required = git.text("config", "--bool", f"filter.{name}.required", ok=(0, 1)) == "true"
    if is_required or _NAME_OF_ENCRYPTION.search(name):
        return list(paths)
    kept = {
        at: each for at, each in (git.entries(commit) if commit else {}).items() if each.is_file and each.size
    }
    found = _made_by_filter(git, name, {path: kept[path] for path in paths if path in kept})
    if new := [path for path in paths if path not in kept]:
        others = [
            path for path, each in filters.attributes_of(git, kept, commit).items() if each.filter == name
        ]
        smallest = sorted(others, key=lambda path: kept[path].size)[:_SAMPLED_FILES]
        if _made_by_filter(git, name, {path: kept[path] for path in smallest}):
            found += new
    return found


def _made_by_filter(git: Git, name: str, entries: dict[str, Entry]) -> list[str]:
    """Return the paths whose blobs are not what a person would have written."""
    blobs = zip(entries, git.blobs([entry.object_id for entry in entries.values()]), strict=True)
    if name == filters.LFS:
        return [path for path, blob in blobs if filters.lfs_size(blob) is not None]
    return [path for path, blob in blobs if _CIPHERTEXT_OR_POINTER.search(blob)]
