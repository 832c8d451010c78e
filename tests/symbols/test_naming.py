import pytest

from roundtable.core.errors import RoundtableError
from roundtable.symbols import named, symbols_in
from tests.symbols.examples import EXAMPLES


def find(extension, name):
    path = f"example.{extension}"
    return named(symbols_in(path, EXAMPLES[path].encode()), name, path)


@pytest.mark.parametrize(
    ("extension", "spelling", "name"),
    [
        ("go", "(*Server).Start", "Server.Start"),
        ("go", "(s *Server[T]) Start()", "Server.Start"),
        ("go", "*Server.Start", "Server.Start"),
        ("rs", "Stack::push", "Stack.push"),
        ("rs", "Stack::<T>::push", "Stack.push"),
        ("rs", "<Stack<T> as Shape>::Unit", "Stack.Unit"),
        ("java", "Account#add(int, int)", "Account.add"),
        ("java", "Account", "Account"),  # not its constructor
        ("js", "Queue.prototype.push", "Queue.push"),
        ("js", "#secret", "default.#secret"),
        ("py", " load() ", "load"),
        ("py", "turn", "Shape.Corner.turn"),
        ("py", "Corner.turn", "Shape.Corner.turn"),
    ],
)
def test_usual_spellings(extension, spelling, name):
    assert {each.name for each in find(extension, spelling)} == {name}


def test_a_name_means_all_its_definitions():
    assert [each.kind for each in find("rs", "Stack")] == ["struct", "impl", "impl"]
    assert len(find("py", "Shape.area")) == len(find("ts", "parse")) == len(find("java", "add")) == 2


def test_a_top_level_symbol_comes_before_a_member():
    symbols = symbols_in("a.py", b"class A:\n    def run(self): pass\ndef run(): pass\n")
    assert [each.start_line for each in named(symbols, "run()", "a.py")] == [3]


@pytest.mark.parametrize(
    ("extension", "spelling", "message"),
    [
        ("go", "Start", "`Start` is ambiguous in example.go; use one of: Starter.Start, Server.Start"),
        ("py", "Shape.aera", "no symbol `Shape.aera` in example.py; the nearest are: Shape.area"),
        ("py", "Elsewhere.turn", "the nearest are: .*Shape.Corner.turn"),
        ("py", "LOAD", "the nearest are: load"),
        ("py", "zzzz", "it has: LIMIT, cache, Pair"),
        ("py", "", "no symbol `` in"),
        pytest.param("py", "<(" * 50_000, "no symbol", id="huge"),
    ],
)
def test_a_refusal_lists_the_choices(extension, spelling, message):
    with pytest.raises(RoundtableError, match=message):
        find(extension, spelling)


@pytest.mark.parametrize(("path", "why"), [("a.py", "none can be made out"), ("a.md", "files of this type")])
def test_a_file_without_symbols_says_why(path, why):
    with pytest.raises(RoundtableError, match=f"{why}.*, so name the whole file"):
        named([], "f", path)
