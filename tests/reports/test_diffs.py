"""Reading a diff from git, folding it, and turning its lines into HTML."""

import html
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.reports.html.highlight import Pair, highlighted, side_by_side
from roundtable.views.diffs.lines import Gap, Line, folded
from roundtable.views.diffs.trees import MAX_FILE_BYTES, TreeDiff
from roundtable.workspace.git import Git

NUMBERED = "".join(f"line {number}\n" for number in range(1, 101))
ODD_NAME = os.fsdecode(b'<b>\n"\xff\xe2\x80\xae.txt')


def last_commit(project):
    return TreeDiff(Git(project.repo, project.env), "HEAD~", "HEAD")


def lines_of(project, old, new, name="file.txt"):
    project.commit({name: old})
    project.commit({name: new})
    trees = last_commit(project)
    return trees.read(trees.files[0]).lines


def plain(row):
    return html.unescape(re.sub("<[^>]*>", "", row.html))


def test_every_kind_of_file_is_described(project):
    project.commit({"old.txt": NUMBERED, "run.sh": "true\n", "gone": "x\n", "dos": "a\r\n", "link": "x\n"})
    project.git("mv", "old.txt", "new.txt")
    project.git("rm", "-q", "gone", "link")
    (project.repo / "run.sh").chmod(0o755)
    (project.repo / "link").symlink_to("/etc/hosts")
    project.commit(
        {
            "z/logo.png": b"\0\1",
            "empty": "",
            "dos": "b\r\n",
            "huge": b"x" * (MAX_FILE_BYTES + 1),
            "wide": "é\n".encode("utf-16"),
            ODD_NAME: "odd\n",
            ".gitattributes": "* -diff\n",  # it must hide nothing
        }
    )
    trees = last_commit(project)
    files = [trees.read(trees.file(each.id)) for each in trees.files]
    assert [(it.path, it.note, it.added, it.removed, it.why_no_lines or it.format) for it in files] == [
        ("z/logo.png", "added", 0, 0, "This is a binary file (2 bytes)."),
        (".gitattributes", "added", 1, 0, ""),
        (ODD_NAME, "added", 1, 0, ""),
        ("dos", "", 1, 1, "CRLF line ends"),
        ("empty", "added", 0, 0, "This file is empty."),
        ("gone", "deleted", 0, 1, ""),
        ("huge", "added", 0, 0, "This file is over the limit of 4 MiB (4,194,305 bytes)."),
        ("link", "regular file → symbolic link", 1, 1, ""),
        ("new.txt", "renamed from old.txt", 0, 0, "Its text is unchanged."),
        ("run.sh", "regular file → executable", 0, 0, "Its text is unchanged."),
        ("wide", "added", 1, 0, "UTF-16"),
    ]
    assert trees.counts().keys() == {each.path for each in files}


def test_both_versions_can_be_read_back_from_the_lines(project):
    trees = TreeDiff(Git(project.repo, project.env | {"GIT_DIFF_OPTS": "-u2"}), "", "")
    version = st.lists(st.sampled_from([b"a", b"b\n", b"\n", b"--- c\n", b"@@ -1 +1 @@\n", b"\xff", b"\r"]))

    @settings(max_examples=40, deadline=None, derandomize=True)
    @given(version.map(b"".join), version.map(b"".join))
    def check(old, new):
        old, new = b"top\n" + old, b"top\n" + new  # so that neither has only CRLF
        lines = trees.compare(old, new)
        for side, data in (("old", old), ("new", new)):
            own = [(line.number(side), os.fsencode(line.text)) for line in lines if line.number(side)]
            assert own == list(enumerate(data.removesuffix(b"\n").split(b"\n"), start=1))

    check()


def test_far_lines_are_folded_until_they_are_asked_for(project):
    lines = lines_of(project, NUMBERED, NUMBERED.replace("line 50\n", "fifty\n"))

    def gaps(*also):
        return [each[:3] for each in folded(lines, also) if isinstance(each, Gap)]

    assert gaps() == [(1, 46, "line 46"), (54, 100, "")]
    assert gaps(("new", range(2, 47)), ("old", range(70, 71))) == [(54, 69, "line 69"), (71, 100, "")]


def test_a_change_of_line_ends_can_be_seen(project):
    rows = highlighted("file.txt", lines_of(project, "a\nb", "a\r\nb\n"))
    assert list(map(plain, rows)) == ["a", "b", "No newline at the end of the file", "a\\r", "b"]
    pairs = [[row and plain(row)[:2] for row in pair[:2]] for pair in side_by_side(rows)]
    assert pairs == [["a", "a\\"], ["b", "b"], ["No", None]]


def test_colours_are_right_inside_a_long_string_and_changed_words_are_marked(project):
    text = f'x = """\n{NUMBERED}if a <b> c\n"""\n'
    lines = lines_of(project, text + "return 1 + total\n", text + "return 1 - total\n", "a.py")
    rows = highlighted("a.py", list(folded(lines)), lines)
    assert rows[2].html == '<span class="s">if a &lt;b&gt; c</span>'
    assert rows[-1].html == '<span class="k">return</span> <span class="n">1</span> <mark>-</mark> total'
    assert list(side_by_side(rows))[-1] == Pair(*rows[-2:])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\u202eb\x1b[0m\u200b", "a\\u202eb\\x1b[0m\\u200b"),
        (os.fsdecode(b"caf\xe9"), "caf\\xe9"),
        ("x" * 2500, "x" * 2000 + "… 500 more characters"),
    ],
    ids=["hidden", "latin-1", "long"],
)
def test_what_cannot_be_shown_as_it_is_is_marked(text, shown):
    (row,) = highlighted("a.js", [Line("added", None, 1, text)])
    assert plain(row) == shown
    assert '<span class="escape">' in row.html


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(["a.py", "a.html", "a.md", "a.rs", "Makefile", "a.yaml", "a"]),
    st.lists(
        st.tuples(st.sampled_from(["added", "removed", "same"]), st.text("<>&\"'`/*#\\ \ta1:", max_size=20))
    ),
)
def test_code_stays_text_in_any_language(path, texts):
    lines = [Line(kind, at, at, text) for at, (kind, text) in enumerate(texts)]
    rows = highlighted(path, lines)
    assert list(map(plain, rows)) == [line.text for line in lines]
    assert not any("<" in re.sub(r'</?mark>|<span class="\w">|</span>', "", row.html) for row in rows)
