"""Which resources overlap, and that the index finds just those."""

import fnmatch
import itertools
import random
import re
import unicodedata
from dataclasses import replace

import pytest

from roundtable.core.errors import RoundtableError
from roundtable.table.claims import overlapping
from roundtable.table.resolve import resolve, resource_id_from
from roundtable.table.resources import Resource

NAMES = ["a", "b", "ab"]
WILD = ["*", "?", "a*", "*b", "*a*", "[!a]", "[a-b]b", "{a,ab}", "**"]
# Enough for any two of the patterns below that share a path to share one of these.
EVERY_NAME = ["a", "b", "c", "aa", "ab", "ba", "bb"]
EVERY_PATH = [names for depth in range(1, 5) for names in itertools.product(EVERY_NAME, repeat=depth)]
SCOPES = [("A",), ("A", "f"), ("A", "g"), ("AB",), ("A.f",)]


def matches(pattern, names):
    if not pattern:
        return not names
    if pattern[0] == "**":
        return any(matches(pattern[1:], names[skip:]) for skip in range(len(names) + 1))
    choices = pattern[0].strip("{}").split(",")
    fits = bool(names) and any(fnmatch.fnmatchcase(names[0], choice) for choice in choices)
    return fits and matches(pattern[1:], names[1:])


def covered_by(resource):
    """By brute force: every (path, piece of its text) in a small world."""
    if resource.type == "lock":
        return {resource.path}
    pattern = [name for name in resource.path.split("/") if name != "."] + ["**"] * (
        resource.type == "directory"
    )
    pieces = [scope for scope in SCOPES if scope[: len(resource.scope)] == resource.scope]
    return {(path, piece) for path in EVERY_PATH if matches(pattern, path) for piece in pieces}


def any_resource(draw):
    type = draw.choice(["file", "directory", "glob", "glob", "glob", "symbol", "symbol", "lock"])
    path = "/".join(draw.choices(NAMES + WILD * (type == "glob"), k=draw.randint(1, 2)))
    scope = draw.choice(SCOPES) if type == "symbol" else ()
    return Resource(type, path, ".".join(scope) or None, scope)


@pytest.mark.parametrize("seed", range(3))
def test_the_index_agrees_with_brute_force(store, seed):
    draw = random.Random(seed)
    resources = list(dict.fromkeys([Resource("directory", "."), *(any_resource(draw) for _ in range(120))]))
    covers = {resource: covered_by(resource) for resource in resources}
    store.take("ann", *resources)
    for asked in resources:
        expected = [held for held in resources if not covers[held].isdisjoint(covers[asked])]
        found = sorted(overlapping(store.db, asked), key=lambda claim: claim.fence)
        assert [claim.resource for claim in found] == expected, asked


def test_the_index_finds_every_overlap_while_no_glob_is_held(store):
    draw = random.Random(0)
    resources = list(dict.fromkeys([Resource("directory", "."), *(any_resource(draw) for _ in range(120))]))
    held = [each for each in resources if each.type != "glob"]
    store.take("ann", *held)
    for asked in resources:
        found = sorted(overlapping(store.db, asked), key=lambda claim: claim.fence)
        assert [claim.resource for claim in found] == [each for each in held if each.overlaps(asked)], asked


@pytest.mark.parametrize("any_case", [False, True])
def test_the_index_follows_the_file_system_on_case(store, any_case):
    draw = random.Random(0)

    def respelled(resource):
        path = "".join(draw.choice([each, each.upper()]) for each in resource.path)
        return replace(resource, path=re.sub(r"\[.*?\]", lambda set: set[0].lower(), path), any_case=any_case)

    drawn = (any_resource(draw) for _ in range(80))
    plain = {respelled(each): each for each in drawn if each.type != "lock" and "!" not in each.path}
    store.take("ann", *plain)
    for asked in plain:
        if any_case:
            expected = [held for held in plain if plain[held].overlaps(plain[asked])]
        else:
            expected = [held for held in plain if held.overlaps(asked)]
        found = sorted(overlapping(store.db, asked), key=lambda claim: claim.fence)
        assert [claim.resource for claim in found] == expected, asked


@pytest.mark.parametrize(
    ("one", "other", "overlap_in_any_case"),
    [
        ("file:Foo.py", "file:foo.py", True),
        ("file:ÉΣ.py", "file:e\u0301ς.py", True),
        ("directory:SRC", "file:src/a.py", True),
        ("glob:Src/*.PY", "file:src/a.py", True),
        ("glob:[A-M]*", "glob:[a-m]*", True),
        ("glob:[A-M]*", "glob:[n-z]*", False),
        ("lock:DB", "lock:db", False),
    ],
)
def test_pairs_that_overlap_only_where_case_is_ignored(tmp_path, one, other, overlap_in_any_case):
    one, other = resolve(tmp_path, one), resolve(tmp_path, other)
    assert not one.overlaps(other)
    one = replace(one, any_case=True)
    assert one.overlaps(other) == other.overlaps(one) == overlap_in_any_case


def test_the_case_of_a_symbol_always_matters():
    one, other = (Resource("symbol", f"{name}.go", name, (name,), any_case=True) for name in ("Run", "run"))
    assert not one.overlaps(other)
    assert one.overlaps(replace(other, symbol="Run", scope=("Run",)))


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ("glob:src/a*.py", "glob:src/*b.py", True),
        ("glob:src/*.py", "glob:src/*.go", False),
        ("glob:src/*.py", "file:src/deep/a.py", False),
        ("glob:**/*.{py,go}", "directory:docs", True),
        ("glob:src/[!a]*", "glob:src/a*", False),
        ("glob:app/[[]id]/*", "file:app/[id]/page.tsx", True),
        ("file:app/[id]/page.tsx", "file:app/i/page.tsx", False),
        ("directory:src", "file:src2/a.py", False),
        ("directory:.", "lock:db", False),
        ("lock:db", "lock:db2", False),
        ("lock:db", "port:db", False),
    ],
)
def test_pairs(tmp_path, one, other, overlap):
    one, other = resolve(tmp_path, one), resolve(tmp_path, other)
    assert one.overlaps(other) == other.overlaps(one) == overlap


def test_the_cost_of_a_claim_does_not_grow_with_unrelated_ones(store):
    def steps_for_some_claims():
        steps = []
        store.db.set_progress_handler(lambda: steps.append(1), 10)
        store.take("bob", "src/a.py", *(Resource("glob", each) for each in ("**/*.md", "*.py", "docs/**")))
        store.release_all("bob")
        store.db.set_progress_handler(None, 0)
        return len(steps)

    store.take("ann", *(f"src/{n}.py" for n in range(10)))
    with_few = steps_for_some_claims()
    store.take("ann", *(f"src/{n}.py" for n in range(10, 3000)))
    assert steps_for_some_claims() <= with_few * 1.2


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    (root / "src").mkdir(parents=True)
    (root / "src/é.py").write_text("class A:\n    def f(self): ...\n")
    (root / "alias").symlink_to("src")
    (root / "out").symlink_to(tmp_path)
    (tmp_path / "way-in").symlink_to(root)
    return root


def test_every_spelling_is_one_resource(root):
    decomposed = unicodedata.normalize("NFD", "src/é.py")
    for path in ("./src//é.py", "src/../src/é.py", "alias/é.py", "src\\é.py", decomposed, f"{root}/src/é.py",
                 f"{root.parent}/way-in/src/é.py", "../root/src/é.py"):  # fmt: skip
        assert resolve(root, f"file:{path}").id == resolve(root, f"Directory:{path}").id == "file:src/é.py"
        assert resolve(root, f"symbol:{path}#f").id == "symbol:src/é.py#A.f"
    assert {resolve(root, each).id for each in ("file:src", "dir:alias/", "directory:src/.")} == {
        "directory:src"
    }
    assert {resolve(root, f"glob:{each}/*.py").id for each in ("./src", "alias", root / "src")} == {
        "glob:src/*.py"
    }
    assert resolve(root, resource_id_from(None, None, "src/é.py", "A")).id == "symbol:src/é.py#A"


@pytest.mark.parametrize(
    ("resource_id", "words"),
    [
        ("file:../secret", "outside the root"),
        ("file:/etc/hostname", "outside the root"),
        ("directory:out", "outside the root"),
        ("file:~/notes", "from the root"),
        ("glob:../*", "outside the root"),
        ("glob:/*", "outside the root"),
        ("glob:*/../../*", "outside the root"),
        ("glob:{..,src}/*", "outside the root"),
        ("glob:[z-a]", "backwards"),
        ("glob:" + "{a,b}" * 40, "more than 32"),
        ("file:src/*.py", "write glob:src/*.py"),
        ("file:", "not a resource id"),
        ("file:a\nb", "not a resource id"),
        ("src/é.py", "not a resource id"),
        ("symbol:src/é.py", "symbol:PATH#NAME"),
        ("symbol:src/é.py#A.g", "A.f"),
        ("symbol:new.py#f", "claim file:new.py"),
    ],
)
def test_what_is_no_resource(root, resource_id, words):
    with pytest.raises(RoundtableError, match=re.escape(words)):
        resolve(root, resource_id)
