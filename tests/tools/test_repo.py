"""The repo tools, through the gateway."""

import hashlib
import os

import pytest

from roundtable.repo.read import MAX_CHARACTERS
from roundtable.symbols.source import MAX_SOURCE_BYTES
from roundtable.tools.repo import MAX_IMPORTS
from tests.support.table import Refusal

TOOLS_OF_A_FILE = ("repo.read_file", "repo.symbols", "repo.dependency_context")
SECRET = "import calc  # hush-hush\n"
CLOSED = {
    ".env": "ignored",
    "build/out.py": "ignored",
    "deep/private.py": "ignored",
    "excluded.py": "ignored",
    "link_to_ignored.py": "ignored",
    "linked_folder/out.py": "ignored",
    ".git/config": "belongs to git",
    "deep/../.git/HEAD": "belongs to git",
    "link_to_git.py": "belongs to git",
    ".roundtable/roundtable.db": "runtime",
    ".roundtable/roundtable.db-wal": "runtime",
    ".roundtable/roundtable.db-shm": "runtime",
    ".roundtable/roundtable.db-owner": "runtime",
    ".roundtable/runs/note.py": "runtime",
    ".roundtable/mcp/roundtable.sock": "not a regular file",
    "pipe.py": "not a regular file",
    "../outside.py": "outside the root",
    "link_to_outside.py": "outside the root",
    "absent.py": "does not exist",
    "loop.py": "does not exist",
    "": "is not a path",
    "a\0b": "is not a path",
}


@pytest.fixture(scope="module", autouse=True)
def _closed_files(_served):
    secrets = (".env", "build/out.py", "deep/private.py", "excluded.py", "../outside.py", ".git/note.py")
    _served.write(dict.fromkeys((*secrets, ".roundtable/runs/note.py"), SECRET))
    _served.write({".gitignore": "build/\n", "deep/.gitignore": "private.py\n"})
    _served.write({".git/info/exclude": "excluded.py\n", ".roundtable/PROTOCOL.md": "Claim first.\n"})
    links = {"ignored": "excluded.py", "git": ".git/note.py", "outside": "../outside.py", "calc": "calc.py"}
    for name, target in links.items():
        (_served.repo / f"link_to_{name}.py").symlink_to(target)
    (_served.repo / "linked_folder").symlink_to("build")
    (_served.repo / "loop.py").symlink_to("loop.py")
    os.mkfifo(_served.repo / "pipe.py")


def pages(served, tool, key, **arguments):
    results = [served.call(tool, **arguments)]
    while cursor := results[-1]["next_cursor"]:
        assert "next_cursor" in results[-1]["note"]
        results.append(served.call(tool, **arguments, cursor=cursor))
    return [result[key] for result in results]


@pytest.mark.parametrize(("path", "why"), CLOSED.items())
def test_what_is_closed_is_refused_with_the_reason(served, path, why):
    for tool in TOOLS_OF_A_FILE:
        with pytest.raises(Refusal, match=why):
            served.call(tool, path=path)
    if path:  # a search takes an empty path as none
        with pytest.raises(Refusal, match=why):
            served.call("repo.search", query="hush", path=path)


def test_what_is_closed_is_not_found_either(served):
    assert served.call("repo.search", query="hush-hush") == {"matches": [], "next_cursor": None}
    importers = served.call("repo.dependency_context", path="calc.py")["imported_by"]
    assert importers == [{"path": "test_calc.py", "line": 1, "module": "calc"}]
    served.write({"curious.py": "import excluded\n"})
    imports = served.call("repo.dependency_context", path="curious.py")["imports"]
    assert imports == [{"module": "excluded", "line": 1, "path": None}]


@pytest.mark.parametrize("folder", ["build", ".git", ".roundtable/runs"])
def test_a_closed_folder_cannot_be_searched(served, folder):
    with pytest.raises(Refusal, match="is closed"):
        served.call("repo.search", query="hush", path=folder)


def test_the_protocol_is_open(served):
    assert (
        served.call("repo.read_file", path=".roundtable/PROTOCOL.md")["file"]["content"] == "Claim first.\n"
    )


def test_every_spelling_reads_one_file(served):
    for spelling in ("calc.py", "./deep/../calc.py", str(served.repo / "calc.py"), "link_to_calc.py"):
        assert served.call("repo.read_file", path=spelling)["file"]["path"] == "calc.py"


def test_a_range_is_exact_and_the_hash_is_of_the_whole_file(served):
    source = b"one\r\ntwo\x0c\r\nthree"
    served.write({"lines.txt": source})
    assert served.call("repo.read_file", path="lines.txt", start_line=2, end_line=2) == {
        "file": {
            "path": "lines.txt",
            "content": "two\x0c\r\n",
            "hash": hashlib.sha256(source).hexdigest(),
            "start_line": 2,
            "end_line": 2,
            "total_lines": 3,
            "truncated": False,
        }
    }
    assert served.call("repo.read_file", path="lines.txt", end_line=99)["file"]["end_line"] == 3


def test_an_empty_file_and_one_that_is_not_utf8(served):
    served.write({"empty.txt": "", "latin.txt": b"caf\xe9"})
    assert served.call("repo.read_file", path="empty.txt")["file"]["content"] == ""
    result = served.call("repo.read_file", path="latin.txt")
    assert result["file"]["content"] == "caf\ufffd"
    assert "not UTF-8" in result["note"]


def test_the_notes_of_a_cut_file_lead_through_all_of_it(served):
    text = "short line\n" * 8000 + "x" * (2 * MAX_CHARACTERS + 5) + "\nend\n"
    served.write({"long.txt": text})
    result = served.call("repo.read_file", path="long.txt")
    parts = [result["file"]["content"]]
    while result["file"]["truncated"]:
        advice = result["note"].partition("Read on with ")[2].rstrip(".").split(" and ")
        result = served.call("repo.read_file", path="long.txt", **dict(map(str.split, advice)))
        parts.append(result["file"]["content"])
    assert "".join(parts) == text
    assert max(map(len, parts)) == MAX_CHARACTERS


@pytest.mark.parametrize(
    ("tool", "arguments", "why"),
    [
        ("repo.read_file", {"path": "deep"}, "is a folder"),
        ("repo.read_file", {"path": "calc.py", "start_line": 0}, "start_line"),
        ("repo.read_file", {"path": "calc.py", "start_line": 3}, "the file has 2 lines"),
        ("repo.read_file", {"path": "calc.py", "start_line": 2, "end_line": 1}, "before start_line"),
        ("repo.read_file", {"path": "calc.py", "start_column": 99}, "past the end of line 1"),
        ("repo.search", {"query": ""}, "query"),
        ("repo.search", {"query": "add", "cursor": "nonsense"}, "next_cursor"),
        ("repo.symbols", {"path": "calc.py", "cursor": "-1"}, "next_cursor"),
        ("repo.dependency_context", {"path": ".gitignore"}, "imports are not read"),
    ],
)
def test_bad_arguments(served, tool, arguments, why):
    with pytest.raises(Refusal, match=why):
        served.call(tool, **arguments)


def test_binary_and_huge_files(served):
    served.write({"odd/image.png": b"\0needle", "odd/huge.txt": b"needle" + b" " * MAX_SOURCE_BYTES})
    for path, why in (("odd/image.png", "binary file of 7 bytes"), ("odd/huge.txt", "limit of 4 MiB")):
        with pytest.raises(Refusal, match=why):
            served.call("repo.read_file", path=path)
    result = served.call("repo.search", query="needle", path="odd")
    assert result["matches"] == []
    assert "left out: odd/huge.txt" in result["note"]


def test_search_is_for_plain_text_and_minds_case_only_with_a_capital(served):
    served.write({"[words]/a.txt": "A.b a.b\r\naxb\n\na.B", "w/a.txt": "a.b"})

    def found(query):
        matches = served.call("repo.search", query=query, path="[words]")["matches"]
        return [(match["line"], match["text"]) for match in matches]

    assert found("a.b") == [(1, "A.b a.b"), (4, "a.B")]
    assert found("a.B") == [(4, "a.B")]


def test_a_long_line_is_cut_around_its_match(served):
    served.write({"min.txt": "a" * 5000 + "pin" + "z" * 5000})
    (match,) = served.call("repo.search", query="pin", path="min.txt")["matches"]
    assert match["text"] == f"…{'a' * 75}pin{'z' * 222}…"


def test_search_pages_miss_nothing_and_repeat_nothing(served):
    served.write({"paged/a:1.txt": "hit\n" * 3, "paged/b.txt": "miss\nhit\n"})
    found = pages(served, "repo.search", "matches", query="hit", path="paged", limit=2)
    assert [[(match["path"], match["line"]) for match in page] for page in found] == [
        [("paged/a:1.txt", 1), ("paged/a:1.txt", 2)],
        [("paged/a:1.txt", 3), ("paged/b.txt", 2)],
    ]


def test_symbols_come_with_their_resource_ids(served):
    served.write({"shape.py": "class A:\n    def f(self): pass\n    def g(self): pass\n"})
    first, second = pages(served, "repo.symbols", "symbols", path="./shape.py", limit=2)
    assert [each["resource_id"] for each in first] == ["symbol:shape.py#A", "symbol:shape.py#A.f"]
    assert second == [
        {
            "resource_id": "symbol:shape.py#A.g",
            "kind": "method",
            "name": "A.g",
            "path": "shape.py",
            "start_line": 3,
            "end_line": 3,
            "hash": hashlib.sha256(b"def g(self): pass").hexdigest(),
        }
    ]
    assert served.call("repo.symbols", path=".gitignore")["symbols"] == []


def test_dependency_context_is_bounded(served):
    served.write({"hub/core.py": "".join(f"import m{number}\n" for number in range(MAX_IMPORTS + 1))})
    served.write({f"hub/{name}.py": "import core\nfrom core import x\n" for name in "abc"})
    result = served.call("repo.dependency_context", path="hub/core.py")
    assert len(result["imports"]) == MAX_IMPORTS
    assert f"read on from line {MAX_IMPORTS + 1}" in result["note"]
    found = pages(served, "repo.dependency_context", "imported_by", path="hub/core.py", limit=2)
    assert [[each["path"] for each in page] for page in found] == [["hub/a.py", "hub/b.py"], ["hub/c.py"]]
