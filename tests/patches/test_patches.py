"""Reading, applying and merging patches, and telling what they touch."""

import os
import random
import re
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.core.errors import RoundtableError
from roundtable.patches.apply import Edit, File, applied
from roundtable.patches.diffs import MAX_PATCH_BYTES, BadPatch, parse
from roundtable.patches.merge import Conflict, merged
from roundtable.patches.scope import changes_outside
from roundtable.patches.secrets import added_secrets

ENV = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1"}
HEAD = "--- a/f\n+++ b/f\n"
ABC = b"a\nb\nc\n"


def plain(data):
    return None if data is None else File("100644", data)


def after(patch, data):
    patches = parse(patch)
    files = {name: None for each in patches for name in (each.old, each.new) if name} | {"f": plain(data)}
    result = applied(patches, files, lambda _: (), ENV)[patches[0].name].after
    return result and result.data


@pytest.mark.parametrize(
    "patch",
    [
        HEAD + "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n",
        HEAD + "@@ -1,9 +1,7 @@\n a\n-b\n+B\n c\n",
        HEAD + "@@ -1 +1 @@\n a\n-b\n+B\n c",
        HEAD + "@@ -40,3 +40,3 @@\n a\n-b\n+B\n c\n\n\n",
        HEAD + "@@\n-b  \n+B\n",
        "Here it is:\n```diff\n" + HEAD + "@@ ... @@\n a\n-b\n+B\n```\nNotes:\n- done\n",
        (HEAD + "@@ -2 +2 @@\n-b\n+B\n").replace("\n", "\r\n"),
        "--- old/f\t2026-01-01\n+++ new/f\t2026-01-02\n@@ -2 +2 @@\n-b\n+B\n",
        "--- f.orig\n+++ f\n@@ -2 +2 @@\n-b\n+B\n",
        "Subject: x\n---\n f | 2\n\ndiff --git f f\n--- f\n+++ f\n@@ -2 +2 @@\n-b\n+B\n-- \n2.39\n",
        HEAD + "@@ -2,2 +2,2 @@\n-b\n+B\n--- /dev/null\n+++ b/g\n@@ -0,0 +1 @@\n+g\n",
    ],
)
def test_a_diff_whose_meaning_is_plain(patch):
    assert after(patch, ABC) == b"a\nB\nc\n"


@pytest.mark.parametrize(
    ("data", "hunk", "expected"),
    [
        (b"a\r\nb\r\n", " a\n-b\n+B\n+C\n", b"a\r\nB\r\nC\r\n"),
        (b"a\r\nb", " b\n+c\n", b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "-a\r\n-b\r\n+a\n+b\n", b"a\nb\n"),
        (b"\xef\xbb\xbfa\n", "-a\n+A\n", b"\xef\xbb\xbfA\n"),
        (b"caf\xe9\n\nb\n", "\n-b\n+B\n", b"caf\xe9\n\nB\n"),
        (b"a\n", "-a\n+a\n\\ No newline at end of file\n", b"a"),
        (b"-- x\n\x0c\ry\n", "--- x\n+++ y\n \x0c\ry\n", b"++ y\n\x0c\ry\n"),
    ],
)
def test_what_the_patch_does_not_change_is_kept(data, hunk, expected):
    assert after(f"{HEAD}@@\n{hunk}", data) == expected


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (" \n", "is empty"),
        ("Change b to B.", "not a unified diff"),
        ("x" * (MAX_PATCH_BYTES + 1), "over the limit"),
        ("@@ -1 +1 @@\n-a\n+A\n", "name its file"),
        (HEAD, "f: hunk 1 is missing"),
        (HEAD + "@@\n a\n", "f: hunk 1 changes nothing"),
        (HEAD + "@@\n-a\n+a\n+x\n@@\n-z\n", "f: hunk 2 (@@) does not apply: the file has no line `z`"),
        (HEAD + "@@ -1 +1 @@\n-a\n+A\nb\n-c\n", "f: hunk 1: line 6"),
        (HEAD + "@@\n-c\n+C\n", "f: hunk 1 (@@) fits at lines 3 and 4"),
        (HEAD + "@@\n+x\n", "no lines of context"),
        (HEAD + "@@ -0,0 +1 @@\n+x\n", "it may be the whole file"),
        (HEAD + "@@\n-a\n+A\n@@\n-a\n+B\n", "as an earlier hunk does"),
        ("--- /dev/null\n+++ b/g\n@@ -0,0 +1,3 @@\n+a\nb\nc\n", "g: hunk 1: line 5"),
        ("--- /dev/null\n+++ b/f\n@@\n+a\n", "f exists already"),
        ("--- a/g\n+++ b/g\n@@\n-a\n", "g: hunk 1 does not apply: there is no such file"),
        ("--- a/f\n+++ /dev/null\n@@\n-a\n", "more lines than it shows"),
        ("diff --git a/f b/f\nindex 1..2\nBinary files a/f and b/f differ\n", "git diff --binary"),
        (
            "diff --git a/f b/f\nindex 1..2\nGIT binary patch\nliteral 3\nnonsense\n",
            "f: hunk 1, which is binary",
        ),
        ("diff --git a/g b/g\nnew file mode 160000\n", "submodule"),
        ("diff --git a/g b/g\nnew file mode 120000\n--- /dev/null\n+++ b/g\n@@\n+../x\n\\\n", "symlink"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_not_plain_is_refused(patch, words):
    with pytest.raises(BadPatch, match=re.escape(words)):
        after(patch, ABC + b"c\n")


PIECES = st.lists(
    st.sampled_from([b"a\n", b"b\n", b"a\r\n", b"\n", b"-- a\n", b"++ b\n", b"@@\n", b" \n", b"c"]),
    max_size=14,
)


@settings(max_examples=150)
@given(PIECES, PIECES, st.sampled_from(["-U1", "-U3"]))
def test_gits_own_diff_gives_the_very_bytes(tmp_path_factory, old, new, context):
    folder, old, new = tmp_path_factory.getbasetemp(), b"".join(old), b"".join(new)
    for side, data in (("x", old), ("y", new)):
        (folder / side).mkdir(exist_ok=True)
        (folder / side / "f").write_bytes(data)
    command = ["git", "diff", "--no-index", "--no-prefix", context, "x/f", "y/f"]
    if patch := subprocess.run(command, cwd=folder, env=ENV, capture_output=True).stdout.decode():
        assert after(patch, old) == new


def test_a_mangled_patch_is_applied_or_refused_and_never_a_crash():
    whole = (
        "diff --git a/f b/f\nindex 1..2 100644\n" + HEAD + "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n\\ No newline\n"
    )
    draw, outcomes = random.Random(0), set()
    for _ in range(3000):
        words = re.findall(r"\w+|\W", whole)
        for _ in range(draw.randint(1, 4)):
            words[draw.randrange(len(words))] = draw.choice(
                ["", "\n", '"', "\\", "0", "99", "/", "\r", *words]
            )
        try:
            outcomes.add(type(after("".join(words), ABC)))
        except RoundtableError as error:
            outcomes.add(type(error))
    assert {bytes, BadPatch} <= outcomes


PYTHON = """import os
class A:
    def f(self): return 1
    def g(self):
        x = 2
        y = 3
        z = 4
        return 5
def h(): return 6
"""
GO = "package p\n// F is one.\nfunc F() int { return 1 }\n// G is two.\nfunc G() int { return 2 }\n"


def merge(path, base, ours, theirs):
    edit = Edit(plain(base.encode()), plain(base.replace(*ours).encode()))
    return merged(path, edit, plain(base.replace(*theirs).encode()), ENV).data.decode()


@pytest.mark.parametrize(
    ("path", "base", "ours", "theirs"),
    [
        ("a.py", PYTHON, ("return 1", "return 10"), ("def g(self)", "@cache\n    def g(self, n)")),
        ("a.py", PYTHON, ("return 5\n", "return 5  # why\n        # and more\n"), ("return 6", "return 60")),
        ("a.py", PYTHON, ("import os", "import re"), ("class A:", "class A(B):")),
        ("a.py", PYTHON, ("return 5\n", "return 5\n    def new(self): ...\n"), ("x = 2", "x = 20")),
        ("a.py", PYTHON, ("    def f(self): return 1\n", ""), ("def g(self)", "def g(self, n)")),
        ("a.py", PYTHON.replace("\n", "\r\n"), ("return 1", "return 10"), ("def g(self)", "def g(self, n)")),
        ("a.go", GO, ("return 1", "return 10"), ("G is two", "G is 2")),
        ("a.js", "function f() { return 1 } function g() { return 2 }\n", ("1", "10"), ("2", "20")),
        ("a.txt", "a\nb\nc\n", ("a", "A"), ("c", "C")),
    ],
)
def test_changes_to_different_symbols_merge_however_close(path, base, ours, theirs):
    both = base.replace(*ours).replace(*theirs)
    assert merge(path, base, ours, theirs) == merge(path, base, theirs, ours) == both


@pytest.mark.parametrize(
    ("path", "ours", "theirs", "words"),
    [
        ("a.py", ("x = 2", "x = 20"), ("return 5", "return 50"), "A.g has changed"),
        ("a.py", ("return 1", "return 10"), ("def f(", "def renamed("), "has changed"),
        ("a.py", ("return 1", "return 10"), ("    def f(self): return 1\n", ""), "has changed"),
        ("a.txt", ("x = 2", "x = 20"), ("y = 3", "y = 30"), "has changed"),
    ],
)
def test_changes_to_one_symbol_or_one_place_conflict(path, ours, theirs, words):
    with pytest.raises(Conflict, match=f"{path}: hunk 1 no longer applies: .*{words}"):
        merge(path, PYTHON, ours, theirs)


@pytest.mark.parametrize(
    ("old", "new", "outside"),
    [
        ("x = 2", "x = 20\n        def inner(): ...", None),
        ("    def g(self)", "    @cache\n    def g(self)", None),
        ("return 5\n", "return 5  # why\n\n", None),
        (PYTHON[PYTHON.index("    def g") : PYTHON.index("def h")], "", None),
        ("return 1", "return 10", "A.f"),
        ("import os", "import os, re", "import os, re"),
        ("class A:", "class A(B):", "class A(B):"),
        ("return 5\n", "return 5\n    def new(self): ...\n", "A.new"),
        ("return 5\n", "return 5\nprint()\n", "print()"),
        ("def h()", "        def h()", "h"),
        ("def g(", "def renamed(", "A.renamed"),
    ],
)
def test_the_reach_of_a_symbol_claim(old, new, outside):
    found = changes_outside("a.py", PYTHON.encode(), PYTHON.replace(old, new).encode(), [("A", "g")])
    assert found is None if outside is None else outside in found


@pytest.mark.parametrize(
    ("line", "is_secret"),
    [  # each is put together here, so that no scanner takes this file for a leak
        ("AKIA" + "IOSFODNN7EXAMPLE", True),
        ("-----BEGIN RSA " + "PRIVATE KEY-----", True),
        ("ghp_" + "a1" * 18, True),
        ("sk-" + "ant-api03-" + "x" * 30, True),
        ("postgres://me:" + "h8Kq2LmZx91v@db/x", True),
        ('db_password = "' + 'q7Zr1Lp0Xw9Tb4Ny"', True),
        ("API_TOKEN=" + "9f8e7d6c5b4a39281706f5e4d3c2b1a0", True),
        ('password = os.environ["DATABASE_PASSWORD"]', False),
        ('token = "your-token-goes-here-please"', False),
        ("postgres://user:password@localhost/db", False),
        ("task-management-is-not-a-key-at-all-1", False),
    ],
)
def test_secrets(line, is_secret):
    with_it = plain(f"one\n{line}\n".encode())
    assert [found[:2] for found in added_secrets({"f": Edit(plain(b"one\n"), with_it)})] == [
        ("f", 2)
    ] * is_secret
    assert added_secrets({"old": Edit(with_it, None), "new": Edit(None, with_it)}) == []


def test_many_secrets_in_one_file_hide_no_other():
    many = "".join(f"AKIA{number:016}\n" for number in range(200))
    texts = {"fixture": f"{many[:20]} [redacted:KEY]\n{many}", "code": "AKIA" + "X" * 16}
    found = added_secrets({path: Edit(None, plain(text.encode())) for path, text in texts.items()})
    assert found[0] == ("code", 1, "an AWS access key")
    assert "from the environment" in found[1][2]


def test_a_private_key_that_replaces_another_is_added():
    opening = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n" + "b3Bl" * 17 + "ZW\n"  # as all of a type do
    old, new = (plain(f"{opening}{letter * 70}\n".encode()) for letter in "xy")
    assert added_secrets({"f": Edit(old, new)}) == [("f", 1, "a private key")]


@pytest.mark.parametrize("start", ["password := ", "password: str = ", "TOKEN: &str = ", "'secret' => "])
def test_a_password_is_found_however_it_is_assigned(start):
    assert added_secrets({"f": Edit(None, plain(f'{start}"q7Zr1Lp0Xw9Tb4Ny"'.encode()))})


@pytest.mark.parametrize(
    "header",
    [
        "diff --git a/g b/g\nnew file mode 100644\n--- /dev/null\n+++ b/g\n",
        "diff --git a/g b/g\nnew file mode 100644\n\n",
        "diff --git a/f b/g\nrename from f\nrename to g\n a\n-b\n",
    ],
)
def test_lines_with_no_hunk_are_not_dropped(header):
    with pytest.raises(BadPatch, match="g: hunk 1 is missing"):
        after(f"{header}+B\n", ABC)


@pytest.mark.parametrize("line", ["diff = 1", "```", "```sh"])
def test_context_that_lost_its_space_does_not_end_the_hunk(line):
    with pytest.raises(BadPatch, match="f: hunk 1: line 7"):
        after(f"```diff\n{HEAD}@@\n-a\n+A\n{line}\n-b\n+B\n```\n", f"a\n{line}\nb\n".encode())


@pytest.mark.parametrize(
    ("data", "rest"), [(b"", "e69de29..0000000\n"), (b"\0", "f76dd238..0000\nGIT binary patch\nliteral 0\n")]
)
def test_a_deletion_that_shows_no_lines_is_only_of_the_content_that_it_names(data, rest):
    patch = f"diff --git a/f b/f\ndeleted file mode 100644\nindex {rest}"
    assert after(patch, data) is None
    with pytest.raises(BadPatch, match="f: hunk 1 deletes the file, which has changed"):
        after(patch, b"the user's work\n")


@pytest.mark.parametrize("names", [("f", "f.new"), ("a/f", "b/f.new"), ("a/f.orig", "b/f")])
def test_a_diff_against_a_copy_beside_the_file_renames_nothing(names):
    (patch,) = parse("--- {}\n+++ {}\n@@ -2 +2 @@\n-b\n+B\n".format(*names))
    assert (patch.old, patch.new) == ("f", "f")


def test_an_empty_new_file_as_a_model_writes_it():
    empty = "--- /dev/null\n+++ b/g\n@@ -0,0 +0,0 @@\n"
    assert after(empty, ABC) == after(f"{empty}{HEAD}@@\n-b\n", ABC) == b""


def test_a_patch_near_the_limit_takes_no_quadratic_time():
    started, count = time.process_time(), 30_000
    hunks = "".join(f"@@ -{number},0 +{2 * number} @@\n+y\n" for number in range(1, count + 1))
    assert after(HEAD + hunks, b"x\n" * count) == b"x\ny\n" * count
    functions = "".join(f"def f{number}(): 1\n" for number in range(count // 2)).encode()
    assert changes_outside("a.py", b"", functions, [("g",)])
    with pytest.raises(BadPatch, match="symlink"):
        after(f"diff --git a/g b/g\nnew file mode 120000\n@@\n+{'a/' * 200_000}a\n\\\n", ABC)
    assert time.process_time() - started < 10


def test_a_half_typed_function_loses_no_lines_in_a_merge():
    base = "def f():\n    try:\n        g()\n    except E:\n        return 1\n    return 0\n"
    base += "\n\ndef h():\n    return 6\n"
    users, agents = ("    try:\n", ""), ("return 6", "return 60")
    both = base.replace(*users).replace(*agents)
    assert merge("a.py", base, agents, users) == merge("a.py", base, users, agents) == both


@pytest.mark.parametrize("line_end", ["\r", "\u2028"])
@pytest.mark.parametrize("shape", ["{comment}\n{symbol}\n", "{symbol} {comment}\n"])
def test_code_after_an_odd_line_end_is_no_part_of_a_comment(line_end, shape):
    symbol = "function f() { return 1 }"
    changed = shape.format(symbol=symbol, comment=f"//{line_end}run()")
    assert "run()" in changes_outside("a.js", f"{symbol}\n".encode(), changed.encode(), [("f",)])


def test_many_hunks_with_no_line_numbers_are_found_quickly():
    started, lines = time.process_time(), [f"line {number}\n" for number in range(30_000)]
    patch = HEAD + "".join(f"@@\n-{line}" for line in lines[::10])
    assert after(patch, "".join(lines).encode()).count(b"\n") == 27_000
    assert time.process_time() - started < 5
