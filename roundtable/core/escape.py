"""Escaping of an agent's text, so that it cannot control a terminal or hide words from a reader."""

_CONTROLS = [*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0)]
_BIDI_AND_SEPARATORS = [
    0x061C,
    0x200E,
    0x200F,
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
]
# These can hide words in a diff that a person approves. Joiners stay: scripts and emoji need them.
_HIDDEN = [0xAD, 0x180E, 0x200B, *range(0x2060, 0x2065), 0xFEFF, *range(0xE0000, 0xE0080)]
_SURROGATES = range(0xD800, 0xE000)
ESCAPES = {
    code: f"\\x{code:02x}" if code <= 0xFF else f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
    for code in (*_CONTROLS, *_BIDI_AND_SEPARATORS, *_HIDDEN, *_SURROGATES)
}


def escape_controls(text: str) -> str:
    """Replace control, bidirectional and invisible characters with visible escapes. Line breaks stay."""
    text = text.replace("\r\n", "\n")
    is_plain = text.replace("\n", "").isprintable()
    return text if is_plain else text.translate(ESCAPES).expandtabs(4)
