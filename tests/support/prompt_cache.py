"""How much of the requests that the fake model has received a vendor's prompt cache would have served."""

import json
import os
from itertools import accumulate
from typing import NamedTuple

from tests.support.dialects import is_cache_point

LOOK_BACK = 20  # blocks, from a mark
MIN_BYTES = 4096


class Use(NamedTuple):
    """The bytes of one prompt: all of them, and those read from and written to the cache."""

    size: int
    read: int
    written: int = 0


def read_share(uses):
    return sum(use.read for use in uses) / sum(use.size for use in uses)


def blocks_of(request):
    content = request.body["messages"][0]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def marked(request):
    """Return the prompt up to each of its cache points."""
    blocks = blocks_of(request)
    prefixes = accumulate(block["text"] for block in blocks)
    return [prefix for prefix, block in zip(prefixes, blocks, strict=True) if is_cache_point(block)]


def _before_the_messages(request):
    """Return all else that must be the same for Anthropic or OpenAI to find a prefix."""
    keys = ("model", "tools", "system", "output_config", "response_format", "reasoning_effort")
    return json.dumps([request.body.get(key) for key in keys])


def by_prefix(requests):
    """Return each request's use of a cache that keeps every prefix of every earlier prompt."""
    uses, earlier = [], {}
    for request in requests:
        prompt, others = request.prompt.encode(), earlier.setdefault(_before_the_messages(request), [])
        repeated = (len(os.path.commonprefix([prompt, other])) for other in others)  # noqa: RUF071
        uses.append(Use(len(prompt), max(repeated, default=0)))
        others.append(prompt)
    return uses


def by_marks(requests):
    """Return each request's use of a cache with Anthropic's rules, in which no entry expires."""
    uses, cache = [], set()
    for request in requests:
        blocks = blocks_of(request)
        texts = [block["text"] for block in blocks]
        ends = list(accumulate(len(text.encode()) for text in texts))
        keys = [(_before_the_messages(request), *texts[: at + 1]) for at in range(len(texts))]
        marks = [at for at, block in enumerate(blocks) if is_cache_point(block) and ends[at] >= MIN_BYTES]
        assert sum(map(is_cache_point, blocks)) <= 4
        assert all(text.strip() for text in texts)
        looked_at = {at for mark in marks for at in range(max(mark - LOOK_BACK + 1, 0), mark + 1)}
        read = max((ends[at] for at in looked_at if keys[at] in cache), default=0)
        cache.update(keys[at] for at in marks if ends[at] >= read)
        uses.append(Use(ends[-1], read, ends[marks[-1]] - read if marks else 0))
    return uses
