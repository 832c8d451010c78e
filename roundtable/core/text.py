"""Text helpers: reading a user's text file, shortening text, and formatting values for messages."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

from roundtable.core.errors import ConfigError

_BYTE_ORDER_MARKS = (  # UTF-32 first: its mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Text is cut between words, because an API key that is cut in two can no longer be redacted.
_FIRST_WORD = re.compile(r"^[\w+/=.-]{1,200}", re.ASCII)
_LAST_WORD = re.compile(r"[\w+/=.-]{1,200}\Z", re.ASCII)
# For a character class: the scripts with no spaces (Thai, Lao, Tibetan, Burmese, Khmer, kana, Han).
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def read_text(path: Path, max_bytes: int) -> str:
    """Read a UTF-8, UTF-16 or UTF-32 file and return its text with LF line ends.

    Raises `ConfigError` if the file is unreadable, too large or in another encoding.
    """
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    return decode_text(data, path, max_bytes)


def decode_text(data: bytes, path: Path | str, max_bytes: int) -> str:
    """Return a file's bytes as `read_text` does. `path` names the file in errors."""
    if len(data) > max_bytes:
        raise ConfigError(f"{path}: the file is over the limit of {max_bytes // 2**20} MiB")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    return re.sub(r"(?<!\r)\r++\n", "\n", text.lstrip("\ufeff")).replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if data[:1] == b"\0" else "utf-8"


def clip(text: str, limit: int) -> str:
    """Shorten text to about `limit` characters by leaving out the middle.

    More of the end is kept than of the start, because that is where programs print their result.
    """
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[... {len(text) - limit} characters left out ...]\n{text[head - limit :]}"


def one_line(text: str, limit: int = 300) -> str:
    """Turn any text into one short line of valid Unicode, so that a message can quote it."""
    return well_formed(shortened(" ".join(text.split()), limit))


def shortened(text: str, limit: int) -> str:
    """Shorten text to at most `limit` characters, ending with an ellipsis if anything was cut."""
    return text if len(text) <= limit else keep_start(text, limit - 1) + "…"


def keep_start(text: str, limit: int) -> str:
    """Return at most the first `limit` characters of the text, cut between words."""
    if len(text) <= limit:
        return text
    near_the_end = max(limit - 200, 0)
    return text[:near_the_end] + _LAST_WORD.sub("", text[near_the_end:limit])


def keep_end(text: str, limit: int) -> str:
    """Return at most the last `limit` characters, cut between words. An ellipsis in front marks a cut."""
    return text if len(text) <= limit else "…" + _FIRST_WORD.sub("", text[-limit:])


def listing(names: Iterable[str], limit: int = 20) -> str:
    """Join names with commas. Those beyond `limit` are only counted: "a, b and 3 more"."""
    every = list(names)
    return ", ".join(every[:limit]) + (f" and {len(every) - limit} more" if len(every) > limit else "")


def plural(count: int, noun: str) -> str:
    """Format a count with its noun: "1 file", "2 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Replace control characters with visible escapes, so that a terminal does not act on them."""
    return _CONTROL_CHARACTERS.sub(lambda found: f"\\x{ord(found[0]):02x}", text.replace("\r\n", "\n"))


def well_formed(text: str) -> str:
    """Return the text as valid Unicode: surrogate pairs are joined, and lone surrogates are replaced.

    JSON can contain lone surrogates, but UTF-8 cannot encode them.
    """
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def duration(seconds: float) -> str:
    """Format a duration as "1.5s", "2m05s" or "1h30m"."""
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"
