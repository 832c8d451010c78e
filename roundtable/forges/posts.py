"""Makes text safe to post. Every forge sends only what `Sanitizer` returns.

What is posted has a hidden marker, mentions nobody, closes only the issue that its `Post` names, holds no
secret or local path, and fits the forges' limits.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.escape import escape_controls
from roundtable.core.secrets import Redactor
from roundtable.core.text import keep_start, one_line
from roundtable.patches.secrets import secret_values

MAX_TEXT_CHARACTERS = 60_000  # GitHub takes 65,536, which leaves room for what is added after the cut
MAX_TITLE_CHARACTERS = 240  # GitHub takes 256, and Gitea 255 with its "WIP: "

_BREAK = "\u200b"  # a space of no width: a reader sees the same text, and the forge sees two words
_KEY = r"[\w.:/-]{0,200}"
_MARKER = re.compile(rf"\s*<!-- roundtable(?: ({_KEY}))? -->", re.ASCII)
# The forges look for references after they have rendered the Markdown, so an entity counts as its character.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\S)|&(?:commat|#0*64|#x0*40);", re.IGNORECASE)
_REFERENCE = re.compile(
    r"(?:(?<!&)#|!|\bGH-|&(?:num|excl|#0*3[35]|#x0*2[13]);)(?=\d|&#)"
    r"|\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|reopen(?:s|ed)?)"
    r"\W{1,20}(?:\[[^\]\n]{0,200}\]\()?https?:/\S{1,300}?/(?:issues|pulls?)/",
    re.IGNORECASE,
)
# A commit message is not Markdown, so there only the plain forms count.
_CLOSING_WORD = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)(?::\s{0,99}|\s{1,99})"
    r"(?=(?:[\w.-]{1,100}(?:/[\w.-]{1,100})?)?[#!]\d|GH-\d|https?://\S{1,300}?/(?:issues|pulls?)/\d)",
    re.IGNORECASE,
)
# Group 1 is a code span, which stays as it is.
_BARE_MENTION = re.compile(
    r"(`[^`\n]{1,500}`)|(?<![\w`])@[a-z0-9][a-z0-9-]{0,38}(?![\w/(`-]|\.\w)", re.IGNORECASE
)
# An HTML comment hides text, an image is fetched from any server, and bots obey lines such as "/approve".
_ACTIVE = re.compile(r"<(?=!--|img\b)|!(?=\[)|^[ \t]*(?=/[a-z])", re.IGNORECASE | re.MULTILINE)
_PRIVATE_FOLDERS = ("/home", "/Users", "/root", "/tmp", "/var/tmp", "/var/folders", "/private", "/run/user")


@dataclass(frozen=True)
class Post:
    """Markdown to post, as it was written."""

    text: str
    key: str = ""  # goes in the marker, to find the post again: letters, digits and _.:/-
    closes: int | None = None  # the issue that a pull request closes

    def __post_init__(self) -> None:
        if not re.fullmatch(_KEY, self.key, re.ASCII) or "--" in self.key:
            raise ValueError(f"not a key for a marker: {self.key!r}")


@dataclass(frozen=True)
class LinePost:
    """A review's comment on a line of the new version of a file."""

    path: str  # from the top of the repository
    line: int
    post: Post


def key_in(text: str) -> str | None:
    """Return the key in a text's marker, or None if it has no marker. A quoted marker does not count."""
    return (found[1] or "") if (found := _MARKER.match(text)) else None


def for_a_commit(text: str) -> str:
    """Return a model's words as a commit message that closes no issue and mentions nobody.

    They stay in git's history, so the changes are few and visible: "Fixes issue #7", and "`@ann`".
    """
    text = _BARE_MENTION.sub(lambda found: found[1] or f"`{found[0]}`", text)
    return _CLOSING_WORD.sub(r"\g<0>issue ", text)


class Sanitizer:
    """Turns a `Post` into the text to send. `folders` are this machine's, apart from the usual ones."""

    def __init__(self, secrets: Mapping[str, str], checkout: Path, folders: Iterable[Path] = ()) -> None:
        self._redact, self._checkout = Redactor(secrets), f"{checkout}/"
        private = {*_PRIVATE_FOLDERS, *(str(each) for each in (checkout, *folders) if each != each.parent)}
        starts = "|".join(map(re.escape, sorted(private, key=len, reverse=True)))
        self._local_path = re.compile(
            rf"(?:file://|(?<![\w.~/-]))((?:{starts})(?![\w-])[^\s'\"`<>()\[\]:,;]*)"
        )

    def title(self, text: str) -> str:
        safe = _broken(_MENTION, _broken(_REFERENCE, self._without_private(" ".join(text.split()))))
        return one_line(safe, MAX_TITLE_CHARACTERS)

    def body(self, post: Post) -> str:
        # References are broken in code too, since a squash merge makes this text a commit message.
        text = _broken(_REFERENCE, self._without_private(post.text))
        text = "".join(part if is_code else _inert(part) for part, is_code in _prose_and_code(text))
        head = [f"<!-- roundtable {post.key} -->" if post.key else "<!-- roundtable -->"]
        if post.closes:  # before the text, which may leave a code block open
            head.append(f"Closes #{post.closes}")
        if len(text) > MAX_TEXT_CHARACTERS:
            head.append("*This is too long to post, so its end is left out.*")
        return "\n\n".join([*head, keep_start(text, MAX_TEXT_CHARACTERS).rstrip()])

    def _without_private(self, text: str) -> str:
        text = keep_start(self._redact(text), 2 * MAX_TEXT_CHARACTERS)
        text = Redactor(dict.fromkeys(secret_values(text), "secret"))(text)
        text = self._local_path.sub(self._short_path, text)
        return "\t".join(map(escape_controls, text.split("\t")))  # code may need its tabs

    def _short_path(self, found: re.Match[str]) -> str:
        """Keep a path from the top of the checkout. Of any other, keep only a file's name."""
        inside = found[1].removeprefix(self._checkout)
        if inside != found[1] and not inside.startswith(".roundtable/"):
            return inside
        name = found[1].rpartition("/")[2]
        return f"…/{name}" if "." in name.strip(".") and found[1].count("/") > 2 else "…"


def _broken(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[0] + _BREAK, text)


def _inert(prose: str) -> str:
    return _broken(_ACTIVE, _broken(_MENTION, prose))


def _prose_and_code(text: str) -> list[tuple[str, bool]]:
    """Split Markdown into parts, and say which are fenced code. Those stay as they are, fit to be copied."""
    from markdown_it import MarkdownIt  # slow to import, and reading a forge does not need it

    lines, parts, done = re.findall(r".*\n|.+", text), [], 0
    # It is parsed as it will be posted, since making an HTML comment inert can move the fences after it.
    for token in MarkdownIt("commonmark").disable("inline").parse(_inert(text)):
        if token.type == "fence" and token.level == 0 and token.map:
            start, end = token.map
            parts += [("".join(lines[done:start]), False), ("".join(lines[start:end]), True)]
            done = end
    return [*parts, ("".join(lines[done:]), False)]
