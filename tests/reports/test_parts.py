import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.reports.html import diffs
from roundtable.reports.html.model import Excerpt, Patch
from roundtable.reports.html.redactor import ReportRedactor
from roundtable.reports.html.timeline import Activity, lay_out
from tests.reports.pages import LEAKED_TOKEN

redact = ReportRedactor(
    {Path("/srv/shop"): "<repo>"}, {"HOME": "/home/ann", "DEPLOY_TOKEN": "hunter2hunter2"}
)
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"


def files_of(patch):
    return next(diffs.read([Patch(patch)], redact)).files


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/srv/shop/a.py, file:///home/ann/b", "<repo>/a.py, file://~/b"),
        ("/srv/shopping /home/anna /mnt/srv/shop", "/srv/shopping /home/anna /mnt/srv/shop"),
        ("log in with hunter2hunter2", "log in with [redacted:DEPLOY_TOKEN]"),
        (f"it is {LEAKED_TOKEN}.", "it is [redacted]."),
        ("postgres://shop:x8Kq2mVw7Zp4@db/shop", "postgres://shop:[redacted]@db/shop"),
        (f"-----BEGIN PRIVATE KEY-----\\n{KEY_LINE}", "-----BEGIN PRIVATE KEY-----\\n[redacted]"),
    ],
)
def test_the_redactor(text, shown):
    assert redact(text) == shown
    assert redact(shown) == shown


@pytest.mark.parametrize("sign", "+-")
def test_a_private_key_in_a_diff_is_hidden_and_its_lines_stay(sign):
    key = ["-----BEGIN RSA PRIVATE KEY-----", KEY_LINE, KEY_LINE, "-----END RSA PRIVATE KEY-----"]
    (file,) = files_of("--- k\n+++ k\n@@\n" + "".join(f"{sign}{line}\n" for line in key))
    assert [line.text for line in file.lines[1:]] == [key[0], "[redacted]", "[redacted]", key[3]]


def test_a_private_key_is_hidden_with_no_end_in_sight():
    assert KEY_LINE not in redact(f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n" + "and more " * 5000)


def test_no_cut_leaves_half_a_secret():
    text = f"the token {LEAKED_TOKEN} is live"
    assert not any("ghp_" in redact(Excerpt.of(text).cut(limit).text) for limit in range(len(text)))


def test_gits_own_diff_is_read(project):
    project.commit({"b/old.txt": "same\n" * 9, "gone.txt": "-- a/x\n"})
    project.git("mv", "b/old.txt", "b/new name.txt")
    project.git("rm", "-q", "gone.txt")
    project.commit({"logo.png": b"\0\1", "empty": "", "tab\t.txt": "++ b/x\ndiff --git a/y b/y\nno end"})
    files = files_of(project.git("diff", "-M", "HEAD~"))
    assert [(file.path, file.note, file.added, file.removed) for file in files] == [
        ("b/new name.txt", "renamed from b/old.txt", 0, 0),
        ("empty", "added", 0, 0),
        ("gone.txt", "deleted", 0, 1),
        ("logo.png", "binary", 0, 0),
        ("tab\t.txt", "added", 3, 0),
    ]
    assert [line.new for line in files[-1].lines] == [None, 1, 2, 3, None]


def test_lines_are_numbered_on_both_sides_from_hunk_to_hunk():
    (file,) = files_of("--- a/x\n+++ b/x\n@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n@@ -9,2 +10 @@\n-y\n z\n")
    numbers = [(line.old, line.new) for line in file.lines if line.kind != "hunk"]
    assert numbers == [(1, 1), (2, None), (None, 2), (None, 3), (9, None), (10, 10)]


def test_a_huge_diff_is_cut_and_still_counted():
    files = files_of(("diff --git a/x b/x\n@@ -0,0 +1,3000 @@\n" + "+line\n" * 3000) * 12)
    assert sum(len(file.lines) for file in files) == diffs.MAX_LINES
    assert {(file.added, len(file.lines) + file.left_out) for file in files} == {(3000, 3001)}


@given(st.lists(st.tuples(st.sampled_from(["a", None]), st.floats(0, 1e7), st.floats(-5, 1e4)), min_size=1))
def test_every_activity_is_on_the_timeline(work):
    timeline = lay_out([Activity(seat, "call", at, at + seconds) for seat, at, seconds in work])
    bars = [bar for lane in timeline.lanes.values() for bar in itertools.chain(*lane)]
    assert sum(1 + bar.others for bar in bars) == len(work)
    assert all(-0.01 < bar.x < bar.end < 100.01 for bar in bars)


def test_a_night_between_two_epochs_is_folded():
    timeline = lay_out([Activity("a", "one", 0, 60), Activity("a", "two", 36_060, 36_120)])
    assert [fold.label for fold in timeline.folds] == ["10h00m"]
    assert all(bar.width > 40 for bar in timeline.lanes["a"][0])


def test_calls_in_flight_together_get_rows_and_a_crowd_of_them_shares_bars():
    together = lay_out([Activity("a", "call", at, at + 10) for at in (0, 5, 10)])
    assert [len(row) for row in together.lanes["a"]] == [2, 1]
    crowd = lay_out([Activity("a", "call", at, at + 1) for at in range(10_000)])
    assert sum(map(len, crowd.lanes["a"])) <= 400
