"""Building git's tree objects for a change, so that only the folders above its paths are read and written."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping

FOLDER = "040000"
Item = tuple[str, str]  # a mode and an object id


def folders_holding(paths: Iterable[str]) -> set[str]:
    """Return every folder above these paths. Each is "" or ends with a slash."""
    innermost = {_split(path)[0] for path in paths}
    return {"", *(each[: at + 1] for each in innermost for at, letter in enumerate(each) if letter == "/")}


def changed_trees(
    old: Mapping[str, Item], removed: Iterable[str], added: Mapping[str, Item], object_format: str
) -> list[bytes]:
    """Return the new tree objects, with the top one last.

    `old` must have all that lies directly in the `folders_holding` the paths. As in git's index, a file
    replaces a folder of its name, and the reverse.
    """
    folders: defaultdict[str, dict[str, Item]] = defaultdict(dict)
    for path, item in old.items():
        folder, name = _split(path)
        folders[folder][name] = item
    removed = [path for path in removed if path in old and old[path][0] != FOLDER]
    for folder, name in map(_split, removed):
        del folders[folder][name]
    for path, item in added.items():
        folder, name = _split(path)
        folders[folder][name] = item

    objects = []
    for folder in sorted(folders_holding([*removed, *added]) - {""}, key=len, reverse=True):
        if folder[:-1] in added:
            continue
        parent, name = _split(folder[:-1])
        if folders[folder]:
            objects.append(_encode(folders[folder]))
            digest = hashlib.new(object_format, b"tree %d\0%b" % (len(objects[-1]), objects[-1]))
            folders[parent][name] = FOLDER, digest.hexdigest()
        else:
            del folders[parent][name]
    return [*objects, _encode(folders[""])]


def _split(path: str) -> tuple[str, str]:
    folder, slash, name = path.rpartition("/")
    return folder + slash, name


def _encode(items: Mapping[str, Item]) -> bytes:
    def order(name: str) -> bytes:
        return os.fsencode(f"{name}/" if items[name][0] == FOLDER else name)

    return b"".join(
        os.fsencode(f"{mode.lstrip('0')} {name}\0") + bytes.fromhex(object_id)
        for name in sorted(items, key=order)
        for mode, object_id in [items[name]]
    )
