"""Detecting that a debate only repeats itself, by the Jaccard similarity of word bigrams."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from roundtable.core.text import UNSPACED

# Bigrams are of words, because any two long texts share most of their letter pairs. In scripts that are
# written without spaces, each character is a word.
_WORD = re.compile(f"[{UNSPACED}]|(?:(?![{UNSPACED}])[\\w\u0300-\u036f\u0900-\u0dff])+")
_MAX_MEAN_WORD = 40  # past this, it is text that has lost its spaces


def _bigrams(text: str) -> set[tuple[str, str]]:
    text = unicodedata.normalize("NFKC", text).casefold()
    words = _WORD.findall(text) or list(text.strip())
    if len(text) > _MAX_MEAN_WORD * len(text.split()):  # then every three letters are a word
        words = [word[at : at + 3] for word in words for at in range(max(len(word) - 2, 1))]
    return set(itertools.pairwise(words if len(words) > 1 else ["", *words]))


def similarity(one: str, other: str) -> float:
    """Return how alike two texts are, from 0 to 1."""
    ours, theirs = _bigrams(one), _bigrams(other)
    return len(ours & theirs) / len(ours | theirs) if ours or theirs else 1.0


def only_repeats(earlier: Sequence[str], latest: Sequence[str], threshold: float) -> bool:
    """Return whether every turn in `latest` has a similarity above `threshold` to some turn before it."""
    return bool(earlier) and all(
        any(similarity(turn, before) > threshold for before in [*earlier, *latest[:index]])
        for index, turn in enumerate(latest)
    )
