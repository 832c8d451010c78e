"""Changes that keep an input's form, and so get past a parser's first checks."""

import re

ODD_VALUES = [
    *b'NaN Infinity -Infinity 1e999 1e308 -1 0 null true [] {} [1] {"a":1} "" "a" "NaN" "\\ud800"'.split(),
    *b'"\\u0000" .inf ~ * ** .. / \\ { [ [1:2] ${A} &a *a << loop "\\UFFFFFFFF"'.split(),
    *(b"9" * digits for digits in (12, 20, 400, 5000)),
    *(b"[" * depth + b"]" * depth for depth in (300, 600, 2000)),
    b'{"content":' * 600 + b"1" + b"}" * 600,
    b"x" * 300,
]
_SCALAR = rb'"[^"\n]{0,200}"|\b[\w.-]++'
_VALUE = _SCALAR + rb"|\[[^\[\]]{0,200}\]|\{[^{}]{0,200}\}"
_PLACES = [re.compile(each) for each in (_SCALAR, _VALUE, rb"(?:(?<=:)|(?<=: ))(?:%b)" % _VALUE)]


def with_an_odd_value(data, chance):
    """Swap one value for an odd one, half of the time near the end, where a stream has its result."""
    start = chance.choice((0, max(len(data) - 1000, 0)))
    if not (values := list(chance.choice(_PLACES).finditer(data, start))):
        return data
    value = chance.choice(values)
    return data[: value.start()] + chance.choice(ODD_VALUES) + data[value.end() :]


def stretcher(data, chance):
    """Repeats a few bytes, or lines, to a given size. What follows may be spoiled, so a match fails late."""
    pieces = data.splitlines(True) if chance.random() < 0.25 else [bytes([byte]) for byte in data]
    start = chance.randrange(len(pieces) + 1)
    end = start + chance.choice((1, 1, 1, 2, 3, 4, 8, 16))
    run = b"".join(pieces[start:end])
    if not run or chance.random() < 0.3:
        run, end = bytes([chance.choice(b' \t\r\n0a/.,*[{"\\-#@')]), start
    head, rest = b"".join(pieces[:start]), chance.choice((b"", b"", b"x")) + b"".join(pieces[end:])
    return lambda size: head + run * (size // len(run)) + rest
