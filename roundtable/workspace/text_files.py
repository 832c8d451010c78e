"""A text file's bytes as a model's text and back, keeping the file's byte order mark and its encoding."""

import codecs

_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


def _mark(data: bytes) -> bytes:
    return next(filter(data.startswith, _ENCODINGS))


def decode(data: bytes) -> str:
    """Return a file's text without its byte order mark. Bytes that are not UTF-8 become surrogates."""
    encoding = _ENCODINGS[mark := _mark(data)]
    return data.removeprefix(mark).decode(encoding, "surrogateescape" if encoding == "utf-8" else "replace")


def encode(text: str, like: bytes) -> bytes:
    """Encode text with the byte order mark, and so in the encoding, of the file `like`."""
    encoding = _ENCODINGS[mark := _mark(like)]
    return mark + (text.removeprefix("\ufeff") if mark else text).encode(encoding, "surrogateescape")
