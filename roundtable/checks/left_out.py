"""What the user and the author are told about the files in `Outcome.left_out`."""

from collections.abc import Mapping

from roundtable.checks.attention import Attention
from roundtable.core.text import listing
from roundtable.workspace.git import Git


def still_left_out(git: Git, change: str, left_out: Mapping[str, str]) -> dict[str, str]:
    """Return those of the files that the commit `change` lacks. A later round may have added some."""
    present = git.entries(change, left_out) if left_out else {}
    return {path: kept for path, kept in left_out.items() if path not in present}


def left_out_attention(left_out: Mapping[str, str]) -> list[Attention]:
    """Return the item that says which files the change lacks and where they are kept, if there are any."""
    if not left_out:
        return []
    folders = dict.fromkeys(kept.removesuffix(path) for path, kept in left_out.items())
    text = (
        f"git ignores these new files, so the change lacks them: {listing(left_out, 5)}. "
        f"They are kept in {listing(folders)}"
    )
    return [Attention(code="left_out", text=text, paths=tuple(left_out))]


def left_out_advice(left_out: Mapping[str, str]) -> str:
    """Return what to tell the author of the files, or "" if there are none."""
    if not left_out:
        return ""
    return (
        f"git ignores these new files of yours, so they were taken out of your change: {listing(left_out)}. "
        "If the change needs them, write them again under another path, or with an exception in .gitignore."
    )
