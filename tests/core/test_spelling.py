import pytest

from roundtable.core.spelling import clashes, fold, ignores_case


def test_a_folder_with_both_spellings_of_a_name_heeds_case(tmp_path):
    for name in ("a", "A"):
        (tmp_path / name).mkdir()
    assert not ignores_case(tmp_path)
    assert not ignores_case(tmp_path / "a")  # which is empty


@pytest.mark.parametrize(("one", "other"), [("Foo", "fOO"), ("É", "e\u0301"), ("ΟΔΟΣ", "οδος"), ("ẞ", "ß")])
def test_spellings_of_one_name_fold_alike(one, other):
    assert fold(one) == fold(other)


def test_a_clash_is_with_a_file_a_folder_or_an_earlier_path():
    paths = ["src/a.py", "src/A.py", "SRC/b.py", "new/c", "New/d", "docs/e", "Docs/f", "other"]
    assert dict(clashes(paths, existing=["src/a.py", "docs/x", "Docs/y"])) == {
        "src/A.py": "src/a.py",
        "SRC/b.py": "src",
        "New/d": "new",
    }
