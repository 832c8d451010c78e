"""What claims rely on, for any file at all."""

import hashlib
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.core.errors import RoundtableError
from roundtable.symbols import digest, named, read_source, symbols_in, syntax
from roundtable.symbols.imports import imports_in
from roundtable.symbols.source import MAX_SOURCE_BYTES
from tests.symbols.examples import EXAMPLES

# What opens a file, a member, what starts a comment, and what closes the file.
LAYOUTS = {
    "a.py": ("class A:\n", "    @d\n    def {name}(self):\n        return {body}\n", "    #", ""),
    "a.go": ("package a\n", "func (a *A) {name}() int {{\n\treturn {body}\n}}\n", "//", ""),
    "a.ts": ("class A {\n", "  @d\n  {name}(): number {{\n    return {body};\n  }}\n", "//", "}"),
    "a.tsx": ("", "export const {name} = () => <b>{body}</b>\n", "//", ""),
    "a.js": ("", "export function {name}() {{\n  return {body};\n}}\n", "//", ""),
    "a.rs": ("impl A {\n", "  #[d]\n  fn {name}() -> u8 {{\n    {body}\n  }}\n", "//", "}"),
    "A.java": ("class A {\n", "  @D\n  int {name}() {{\n    return {body};\n  }}\n", "//", "}"),
}
gaps = st.lists(st.sampled_from(["\n", "{comment} é\n"]), max_size=3).map("".join)
neighbours = st.lists(st.tuples(st.sampled_from(["first", "second"]), st.integers(0, 99), gaps), max_size=3)


@pytest.mark.parametrize("path", LAYOUTS)
@settings(max_examples=25)
@given(before=neighbours, gap=gaps, after=neighbours)
def test_a_digest_follows_its_own_text_alone(path, before, gap, after):
    opening, member, comment, closing = LAYOUTS[path]

    def digest_of(*members):
        text = "".join((member + gap).format(name=n, body=body, comment=comment) for n, body, gap in members)
        source = (opening + text + closing).encode()
        return digest(source, named(symbols_in(path, source), "mine", path))

    alone = digest_of(("mine", 1, ""))
    assert alone == hashlib.sha256(member.format(name="mine", body=1).strip().encode()).hexdigest()
    assert digest_of(*before, ("mine", 1, gap), *after) == alone
    assert digest_of(*before, ("mine", 2, gap), *after) != alone
    assert digest_of(*before, ("mine", 1, gap), *after, ("mine", 1, "")) != alone  # a new overload


@st.composite
def damaged(draw, source):
    """With pieces cut out, copied from elsewhere, or replaced by noise."""
    for _ in range(draw(st.integers(0, 6))):
        at, copied_from = draw(st.tuples(*[st.integers(0, len(source))] * 2))
        patch = draw(st.binary(max_size=8) | st.just(source[copied_from : copied_from + 200]))
        source = source[:at] + patch + source[at + draw(st.integers(0, 40)) :]
    return source


@pytest.mark.parametrize("path", EXAMPLES)
@settings(max_examples=60)
@given(data=st.data())
def test_scopes_agree_with_texts_whatever_the_file_holds(path, data):
    source = data.draw(damaged(EXAMPLES[path].encode()) | st.binary(max_size=300))
    assert all(1 <= each.line <= source.count(b"\n") + 1 for each in imports_in(path, source))
    symbols = symbols_in(path, source)
    assert symbols == sorted(symbols, key=lambda each: each.start_byte)
    for symbol in symbols:
        assert 0 <= symbol.start_byte < symbol.end_byte <= len(source)
        assert symbol.start_line == source.count(b"\n", 0, symbol.start_byte) + 1 <= symbol.end_line
        assert {each.scope for each in named(symbols, symbol.name, path)} == {symbol.scope}
    for first, second in itertools.combinations(symbols, 2):
        if second.start_byte < first.end_byte:
            assert second.scope[: len(first.scope)] == first.scope


def test_deep_nesting_keeps_the_outer_symbols():
    source = b"function f() {" * 5000 + b"}" * 5000
    assert [each.name for each in symbols_in("a.js", source)[:2]] == ["f", "f.f"]
    assert symbols_in("a.py", b"x = " + b"(" * 5000 + b"1" + b")" * 5000)[0].end_byte == 10_005


def test_indentation_that_would_crash_the_parser_gives_no_symbols(tmp_path):
    lines = (" " * depth + f"def f(x='{depth}'):\n" for depth in range(600))
    (tmp_path / "deep.py").write_text("".join(lines))
    command = [sys.executable, "-m", "roundtable", "symbols", "--path", "deep.py"]
    done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


@pytest.mark.parametrize("functions", [1, 1000], ids=["while matching", "while parsing"])
def test_a_file_that_takes_too_long_gives_no_symbols(monkeypatch, functions):
    monkeypatch.setattr(syntax, "CPU_SECONDS", -1)
    assert symbols_in("a.py", b"def f(): pass\n" * functions) == []


def test_threads_get_the_same_answers():
    files = [(path, text.encode() * 5) for path, text in EXAMPLES.items()]
    expected = [symbols_in(*file) for file in files]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda file: symbols_in(*file), files * 8)) == expected * 8


def test_only_a_regular_file_within_the_limit_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "largest").write_bytes(b"x" * MAX_SOURCE_BYTES)
    (tmp_path / "larger").write_bytes(b"x" * (MAX_SOURCE_BYTES + 1))
    assert len(read_source(tmp_path / "largest")) == MAX_SOURCE_BYTES
    refusals = {"pipe": "not a regular", ".": "not a regular", "larger": "4 MiB", "absent": "No such file"}
    for name, why in refusals.items():
        with pytest.raises(RoundtableError, match=why):
            read_source(tmp_path / name)
