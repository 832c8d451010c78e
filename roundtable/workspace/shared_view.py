"""Showing each call of a run the same files first, so that a provider can read them from its cache."""

import difflib
from collections.abc import Collection
from dataclasses import replace
from itertools import accumulate, islice, takewhile

from roundtable.workspace.view import ShownFile, Snapshot, View

# Shares of the characters that a prompt may show.
OWN_SHARE = 1 / 12  # is left for each call's own passages, so that these push out no shared file
NEEDED_SHARE = 1 / 2  # a call's best matches are shown up to this, whatever is shared
CACHED_SHARES = (1 / 4, 1 / 2, 3 / 4, 1)  # a call may have room for only some of the shared files
MIN_SAVED_CHARS = 4096  # vendors cache nothing shorter


class SharedView:
    """The files that best match a run's task, as they were at its start."""

    def __init__(
        self,
        start: Snapshot,
        task: str,
        budget: int,
        first: Collection[str] = (),
        *,
        leaves_room: bool = True,
    ) -> None:
        """`leaves_room` for the calls' own passages is of use only if their queries differ from `task`."""
        self._files = start.view(task, int(budget * (1 - OWN_SHARE * leaves_room)), first).files
        self._texts = {file.path: start.text_of(file.path) or "" for file in self._files}
        self._cache_after = _cache_points(self._files, budget)

    def cached_share(self, view: View) -> float:
        """Return how much of the shared files a call with this view can read from a cache."""
        return _cost(view.files[: view.cache_after[-1]]) / _cost(self._files) if view.cache_after else 0

    def view(self, now: Snapshot, query: str, budget: int, first: Collection[str] = ()) -> View:
        """Return one call's view: as many shared files as leave room for those that it needs, then those.

        A shared file that has changed is brought up to date after them. If that takes more room than it
        keeps in the cache, the shared files end before it. If too few are left to be cached, the call gets
        its own selection.
        """
        own = now.view(query, budget, first)
        needed = _needed(own.files, query, budget, first)
        selected = {file.path: file for file in own.files}
        shared = list(takewhile(lambda file: now.may_show(file.path, query, first), self._files))
        updates, passages = {}, {}
        for file in shared:
            wanted = selected.get(file.path)
            updates[file.path] = self._update(file, wanted, now.text_of(file.path) or "")
            is_in_part = wanted in needed and not file.whole and not (wanted and wanted.whole)
            passages[file.path] = _more_passages(file, now, query, first, budget) if is_in_part else []

        for count in range(len(shared), 0, -1):
            if not (cache_after := [each for each in self._cache_after if each <= count]):
                break
            kept = {file.path: file for file in shared[:count]}
            updated = [each for path in kept for each in updates[path]]
            files = [*kept.values(), *updated, *(each for path in kept for each in passages[path])]
            files += [file for file in needed if file.path not in kept]
            remaining, wasted = budget - _cost(files), _cost(updated)
            if remaining < 0 or (wasted and _cost(kept.values()) - wasted < max(wasted, MIN_SAVED_CHARS)):
                continue
            for file in own.files:
                if file not in needed and file.path not in kept and file.cost <= remaining:
                    files.append(file)
                    remaining -= file.cost
            return replace(own, files=files, cache_after=cache_after)
        return own

    def _update(self, shared: ShownFile, wanted: ShownFile | None, text: str) -> list[ShownFile]:
        """Return what must follow a shared file that is outdated, or is in excerpts and wanted whole."""
        old = self._texts[shared.path]
        if wanted and wanted.whole:  # the seat may rewrite it, so it must see it as it is
            return [] if shared.whole and text == old else [replace(wanted, follows="replaces")]
        if text == old:
            return []
        lines = islice(difflib.unified_diff(old.split("\n"), text.split("\n"), lineterm=""), 2, None)
        return [ShownFile(shared.path, "\n".join(lines), whole=False, follows="diff")]


def _cache_points(files: list[ShownFile], budget: int) -> list[int]:
    """Return after how many files to mark: at each of `CACHED_SHARES`, or else after the longest files."""
    ends = list(accumulate(file.cost for file in files))
    by_share = [sum(end <= share * budget for end in ends) for share in CACHED_SHARES]
    by_length = sorted(range(1, len(files) + 1), key=lambda count: -files[count - 1].cost)
    counts = [
        each for each in dict.fromkeys(by_share + by_length) if each and ends[each - 1] >= MIN_SAVED_CHARS
    ]
    return sorted(counts[: len(CACHED_SHARES)])


def _needed(files: list[ShownFile], query: str, budget: int, first: Collection[str]) -> list[ShownFile]:
    """Return the best matches of a call's own selection, and every file of it that the call names."""
    ends = accumulate(file.cost for file in files)
    return [
        file
        for file, end in zip(files, ends, strict=True)
        if end <= budget * NEEDED_SHARE or file.path in first or file.path in query
    ]


def _more_passages(
    shared: ShownFile, now: Snapshot, query: str, first: Collection[str], budget: int
) -> list[ShownFile]:
    """Return the best passages for `query` that a shared file's excerpts lack."""
    room = int(budget * OWN_SHARE)
    text = now.excerpt(shared.path, query, first, room, shown=shared.text)
    if len(text) > room * 3 / 4:  # the call is about another part of the file
        text = now.excerpt(shared.path, query, first, budget // 3, shown=shared.text)
    return [ShownFile(shared.path, text, whole=False, follows="adds")] if text else []


def _cost(files: Collection[ShownFile]) -> int:
    return sum(file.cost for file in files)
