"""Showing an agent's text so that it can neither act nor hide anything."""

_CONTROLS = [*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0)]
_TURNING = [0x061C, 0x200E, 0x200F, *range(0x2028, 0x202F), *range(0x2066, 0x206A)]  # or breaking a line
# These can hide words in a diff that a person approves. Joiners stay: scripts and emoji need them.
_HIDDEN = [0xAD, 0x180E, 0x200B, *range(0x2060, 0x2065), 0xFEFF, *range(0xE0000, 0xE0080)]
_SPELLED = {
    code: f"\\x{code:02x}" if code <= 0xFF else f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
    for code in (*_CONTROLS, *_TURNING, *_HIDDEN, *range(0xD800, 0xE000))  # the last are halves of a pair
}


def escape_controls(text: str) -> str:
    """With all that a terminal or a browser would obey or hide spelled out. Line breaks stay."""
    text = text.replace("\r\n", "\n")
    is_plain = text.replace("\n", "").isprintable()
    return text if is_plain else text.translate(_SPELLED).expandtabs(4)
