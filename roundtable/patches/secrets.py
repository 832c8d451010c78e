"""Detection of secrets that a change adds. It uses issuers' published formats, so false alarms are rare."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from roundtable.patches.apply import Edit

OWN_KEY = "a key from the environment that Roundtable runs in"
_PATTERNS = {
    OWN_KEY: rb"\[redacted:[^\]\n]{1,100}\]",  # listed first, since no policy can allow it
    "a private key": rb"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\\[rn]|\s|[\"'+,])*[\w+/=:-]*"
    rb"(?:(?:\\[rn]|\s|[\"'+,])++[\w+/=]{20,})*",  # all of it: OpenSSH's keys share their first line
    "an AWS access key": rb"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    "a GitHub token": rb"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})",
    "a GitLab token": rb"\bglpat-[\w-]{20,}",
    "a model's API key": rb"\b(?:sk-(?=[\w-]{0,200}\d)[\w-]{20,}|xai-[A-Za-z0-9]{40,}|hf_[A-Za-z0-9]{30,})",
    "a Google API key": rb"\bAIza[\w-]{35}",
    "a Slack token": rb"\bxox[abeprs]-[\w-]{10,}|hooks\.slack\.com/services/T\w+/B\w+/\w{16,}",
    "a Stripe key": rb"\b[rs]k_live_[A-Za-z0-9]{16,}",
    "a package registry's token": rb"\b(?:npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,})",
}
# These patterns match any value, so a match counts as a secret only if the value looks random.
_SETTINGS = {
    "a password in an address": rb"://[^/:@\s]{1,100}:([^/@\s${}<>%]{10,200})@",
    "a key or password": rb"(?i)(?:secret|passw(?:or)?d|token|api[_-]?key|access[_-]?key)"
    rb"\w{0,30}[\"']?\s{0,5}(?:[:=]|=>|:[ &\w]{0,20}=)\s{0,5}"
    rb"(?:[\"']([^\"'\s${}<>]{16,200})[\"']|([\w+/=-]{24,200})\s*(?:\n|$))",
}
_RANDOM_BITS = 3.5  # the least entropy per character of a value that looks random
_MAX_IN_A_FILE = 20  # limited per file, so that a file where secrets are allowed cannot crowd out the others


def added_secrets(edits: Mapping[str, Edit]) -> list[tuple[str, int, str]]:
    """Return (path, line, kind of secret) for each secret that the edits add, and never its value.

    A secret that only moves does not count as added.
    """
    known = {value for edit in edits.values() if edit.before for _, _, value in _found_in(edit.before.data)}
    findings: dict[tuple[str, int], str] = {}
    for path, edit in edits.items():
        data = edit.after.data if edit.after else b""
        new = ((kind, at) for kind, at, value in _found_in(data) if value not in known)
        for kind, at in itertools.islice(new, _MAX_IN_A_FILE):
            findings.setdefault((path, data.count(b"\n", 0, at) + 1), kind)
    return [(*place, kind) for place, kind in sorted(findings.items())]


def secret_values(text: str) -> set[str]:
    """Return the strings in the text that look like secrets, apart from redaction placeholders."""
    found = _found_in(text.encode(errors="replace"))
    return {value.decode(errors="ignore") for kind, _, value in found if kind != OWN_KEY}


def _found_in(data: bytes) -> Iterator[tuple[str, int, bytes]]:
    """Yield (kind, byte offset, value) for each secret in the data."""
    for kind, pattern in _PATTERNS.items():
        yield from ((kind, found.start(), found[0]) for found in re.finditer(pattern, data))
    for kind, setting in _SETTINGS.items():
        for found in re.finditer(setting, data):
            if _looks_random(value := found[found.lastindex or 0]):
                yield kind, found.start(), value


def _looks_random(value: bytes) -> bool:
    """Return whether a value mixes letters and digits and has high entropy."""
    shares = [count / len(value) for count in Counter(value).values()]
    is_mixed = bool(re.search(rb"\d", value) and re.search(rb"[A-Za-z]", value))
    return is_mixed and -sum(share * math.log2(share) for share in shares) >= min(
        _RANDOM_BITS, math.log2(len(value)) - 0.5
    )
