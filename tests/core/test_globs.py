"""One dialect of globs: settings, searches of a folder and claims agree on what a glob matches."""

import random

import pytest
from pydantic import ValidationError

from roundtable.config.policy import Policy
from roundtable.config.schema import Permission, Tooling
from roundtable.core import globs
from roundtable.table.resolve import resolve

# A glob, the files that it matches, and some that it does not.
CASES = [
    ("src/*.py", ["src/a.py", "src/.b.py"], ["src/deep/x.py", "a.py", "lib/src/a.py", "SRC/a.py"]),
    ("src/**/*.py", ["src/a.py", "src/deep/er/x.py"], ["src/a.pyc", "a.py"]),
    ("./src//?.{js,ts}", ["src/a.js", "src/b.ts"], ["src/ab.js", "src/a.py"]),
    ("src/[!a-c].py", ["src/d.py"], ["src/b.py"]),
    ("src\\*.py", ["src/a.py"], ["src/deep/x.py"]),
    ("app/[id]/*.tsx", ["app/[id]/page.tsx", "app/i/page.tsx"], ["app/id/page.tsx"]),
    ("app/\\[id\\]/*", ["app/[id]/page.tsx"], ["app/id/page.tsx"]),
    ("app/[user-id]/[a-c]*", ["app/[user-id]/b.ts"], ["app/[user-id]/d.ts", "app/u/b.ts"]),
    ("**/[[...slug]]/**", ["app/[[...slug]]/a/b"], ["app/slug/a"]),
    ("pages/[id].{js,ts}", ["pages/[id].ts"], ["pages/id.ts"]),
    ("app/(shop)/{{name}}/*", ["app/(shop)/{{name}}/a"], ["app/shop/name/a"]),
    ("caf\u00e9/*", ["cafe\u0301/a"], ["cafe/a"]),
    ("cafe\u0301/*", ["caf\u00e9/a"], ["cafe/a"]),
]


def make(folder, paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()


def found_files(folder, glob):
    places = globs.find(folder, glob)
    files = (each for place in places for each in (place, *place.rglob("*")) if each.is_file())
    return {str(file.relative_to(folder)) for file in files}


@pytest.mark.parametrize(("glob", "matched", "others"), CASES)
def test_settings_searches_and_claims_agree(tmp_path, glob, matched, others):
    paths = matched + others
    make(tmp_path, paths)
    assert globs.matching(paths, [glob]) == matched
    assert found_files(tmp_path, glob) == set(matched)
    claim = resolve(tmp_path, f"glob:{glob}")
    assert [path for path in paths if claim.overlaps(resolve(tmp_path, f"file:{path}"))] == matched


def test_a_search_finds_what_a_setting_covers(tmp_path):
    pick = random.Random(0)
    paths = [f"{a}{b}{c}" for a in ("", "a/", "[a]/") for b in ("", "b/", ".c/") for c in ("x.py", "[y].js")]
    make(tmp_path, paths)
    folders, names = ["a", "[a]", "*", "**", "{a,b}", "[!a]", "?c"], ["*.py", "[y].js", "*", "b", "?.{py,js}"]
    for _ in range(200):
        glob = "/".join([".", *pick.choices(folders, k=pick.randrange(3)), pick.choice(names)])
        if not (tmp_path / glob).exists():
            assert found_files(tmp_path, glob) == set(globs.matching(paths, [glob])), glob


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [("[a-m]*", "[!a-m]*", False), ("[user-id]/*", "*/a", True), ("[[]id]/*", "[id]/*", True)],
)
def test_claims_on_globs_with_brackets(tmp_path, one, other, overlap):
    assert resolve(tmp_path, f"glob:{one}").overlaps(resolve(tmp_path, f"glob:{other}")) == overlap


def test_a_search_skips_git_and_ends_despite_a_loop_of_symlinks(tmp_path):
    make(tmp_path, [".git/a.env", "sub/a.env"])
    (tmp_path / "sub/loop").symlink_to("..")
    assert globs.find(tmp_path, "**/*.env") == [tmp_path / "sub/a.env"]


@pytest.mark.parametrize(
    ("glob", "covered"),
    [
        ("Makefile", ["Makefile", "sub/Makefile"]),
        ("/Makefile", ["Makefile"]),
        ("./Makefile", ["Makefile"]),
        (" sub/ ", ["sub/Makefile", "a/sub/b"]),
        ("{a/sub/,./Makefile}", ["Makefile", "a/sub/b"]),
        ("x/{a,b}", ["x/{a,b}/c"]),
        (".", ["Makefile", "sub/Makefile", "a/sub/b", "x/{a,b}/c"]),
    ],
)
def test_a_folder_covers_its_files_and_a_bare_name_any_depth(glob, covered):
    assert globs.matching(["Makefile", "sub/Makefile", "a/sub/b", "x/{a,b}/c"], [glob]) == covered


@pytest.mark.parametrize(
    ("glob", "path"),
    [(".github/", ".GitHub/x"), ("*.PEM", "a/key.pem"), ("app/[ID]", "App/[id]/a"), ("[é]t/", "E\u0301T/a")],
)
def test_only_high_risk_paths_ignore_case(glob, path):
    assert Policy(high_risk_paths=[glob]).high_risk_among([path, "other"]) == [path]
    assert not globs.matching([path], [glob])


@pytest.mark.parametrize(
    ("section", "key"), [(Policy, "high_risk_paths"), (Permission, "paths"), (Tooling, "copy_files")]
)
@pytest.mark.parametrize(("glob", "why"), [("[z-a]", "backwards"), ("{a,b}" * 6, "32"), ("!a", "exception")])
def test_every_setting_refuses_a_bad_glob(section, key, glob, why):
    with pytest.raises(ValidationError, match=why):
        section(**{key: [glob]})
