"""An example in each language. A `<- kind name [lines]` comment marks the first line of each symbol."""

import re
from pathlib import Path

import pytest

from roundtable.symbols import is_supported, symbols_in
from tests.symbols.examples import EXAMPLES

MARK = re.compile(r"<- (\w+) (\S+)(?: (\d+))?")


def marked_in(text):
    return [
        (kind, name, number, number + int(length or 1) - 1)
        for number, line in enumerate(text.split("\n"), 1)
        for kind, name, length in MARK.findall(line)
    ]


def outline(path, source):
    return [(each.kind, each.name, each.start_line, each.end_line) for each in symbols_in(path, source)]


def texts(path, text):
    source = text.encode()
    return {each.name: source[each.start_byte : each.end_byte].decode() for each in symbols_in(path, source)}


@pytest.mark.parametrize("path", EXAMPLES)
@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda text: text.encode(), id="plain"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="crlf-and-bom"),
        pytest.param(lambda text: text.replace("<-", "é <-").encode("latin-1"), id="latin-1"),
    ],
)
def test_every_symbol_is_found_with_its_lines(path, saved):
    assert outline(path, saved(EXAMPLES[path])) == marked_in(EXAMPLES[path])


@pytest.mark.parametrize(
    ("path", "like"),
    [
        ("a.pyi", ".py"),
        ("A.PY", ".py"),
        ("a.mts", ".ts"),
        ("a.jsx", ".js"),
        ("a.mjs", ".js"),
        ("a.cjs", ".js"),
    ],
)
def test_other_extensions(path, like):
    text = EXAMPLES[str(Path("example").with_suffix(like))]
    assert outline(path, text.encode()) == marked_in(text)


@pytest.mark.parametrize("path", ["notes.md", "Makefile", "py", "a.py/b", ""])
def test_other_files_have_no_symbols(path):
    assert not is_supported(path)
    assert symbols_in(path, b"def f(): pass") == []


def test_a_go_method_lies_outside_its_type_and_a_rust_method_inside():
    def scopes(path, source):
        return [each.scope for each in symbols_in(path, source)]

    assert scopes("a.go", b"type S struct{}\nfunc (s *S) Go() {}\n") == [("S",), ("S.Go",)]
    assert scopes("a.rs", b"struct S;\nimpl S { fn go() {} }\n") == [("S",), ("S",), ("S", "go")]


def test_a_keyword_belongs_to_a_lone_declaration_and_not_to_one_of_a_list():
    assert texts("a.ts", "export const a = 1;\nexport const b = 2, c = 3;") == {
        "a": "export const a = 1;",
        "b": "b = 2",
        "c": "c = 3",
    }
    assert texts("a.go", "const A = 1\nconst (\n\tB = 2\n)\n") == {"A": "const A = 1", "B": "B = 2"}


def test_comments_around_a_symbol_are_not_its_text():
    assert texts("a.py", "# before\ndef f():\n    # within\n    pass  # beside\n    # after\n") == {
        "f": "def f():\n    # within\n    pass"
    }


def test_names_need_not_be_ascii():
    assert (
        texts("a.py", '"€"\nclass Größe:\n    def 高さ(self): pass\n')["Größe.高さ"] == "def 高さ(self): pass"
    )


def test_a_name_keeps_its_first_scope():
    source = b"class A { f() {} }\nA.prototype.f = function () { function g() {} };\n"
    assert [each.scope for each in symbols_in("a.js", source)] == [("A",), ("A", "f")]


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", b"def before(): pass\ndef broken():\n    x = = 1\ndef after(): pass\n"),
        ("a.go", b"package a\nfunc before() {}\nfunc broken() { x := := }\nfunc after() {}\n"),
        ("a.ts", b"function before() {}\nfunction broken() { let = = ; }\nfunction after() {}\n"),
        ("a.tsx", b"function before() {}\nfunction broken() { <a b=></a> }\nfunction after() {}\n"),
        ("a.rs", b"fn before() {}\nfn broken() { let = ; }\nfn after() {}\n"),
        ("A.java", b"class before {}\nclass broken { int = ; }\nclass after {}\n"),
    ],
)
def test_a_syntax_error_spares_the_other_symbols(path, source):
    assert [each.name for each in symbols_in(path, source)] == ["before", "broken", "after"]


@pytest.mark.parametrize(
    ("path", "broken", "after"),
    [
        ("a.py", "def broken():\n    f(1, [2,", "@first(\n    1)\n@second\ndef after():\n    pass"),
        ("a.go", "func broken() {\n\tif x {", "func after() {\n}"),
        ("a.js", "function broken() { f(1,, }", "export function after() {}"),
        ("a.ts", "class Broken {\n  f() {", "@d\nexport class after {}"),
        ("a.rs", "fn broken() {\n    f(", "#[test]\npub(crate) fn after() {}"),
        ("A.java", "class Broken {\n  void f() {", "@D\nclass after {}"),
    ],
)
def test_a_bracket_left_open_does_not_swallow_what_follows(path, broken, after):
    assert texts(path, f"{broken}\n\n{after}\n")["after"] == after


def test_a_definition_with_an_error_keeps_its_attributes():
    text = "#[test]\nfn broken() { let = ; }"
    assert texts("a.rs", f"fn before() {{}}\n{text}\n")["broken"] == text


def test_python_may_indent_as_it_likes_within_brackets():
    method = "def f(self):\n        return (é +  # why\n    1)"
    found = texts("a.py", f"class A:\n    {method}\n    def g(self): pass\n")
    assert (found["A.f"], found["A.g"]) == (method, "def g(self): pass")


def test_a_byte_that_is_not_utf8_ends_a_name():
    assert outline("a.js", b"a.caf\xe9 = () => 1;") == [("function", "a.caf", 1, 1)]
