"""`roundtable symbols`"""

import pytest

SOURCE = "class A:\n    def f(self):\n        pass\n"


def test_it_prints_a_line_for_each_symbol_without_init(project):
    project.write({"a.py": SOURCE})
    printed = project.cli("symbols", "--path", "repo/a.py").stdout
    assert printed == "class\tA\trepo/a.py\t1\t3\nmethod\tA.f\trepo/a.py\t2\t3\n"
    assert not list(project.root.rglob(".roundtable"))


def test_json_and_root(project):
    project.write({"a.py": SOURCE})
    records = project.cli("symbols", "--path", "a.py", "--root", "repo", "--json").json
    assert records[1:] == [{"kind": "method", "name": "A.f", "path": "a.py", "start_line": 2, "end_line": 3}]


def test_another_kind_of_file_prints_nothing(project):
    assert project.cli("symbols", "--path", "repo/.git/config").stdout == ""


@pytest.mark.parametrize(
    ("words", "status", "why"),
    [
        ([], 2, "--path"),
        (["--path", "repo/calc.py", "stray"], 2, "stray"),
        (["--path", "absent.py"], 1, "absent.py cannot be read"),
        (["--path", "repo"], 1, "repo is not a regular file"),
    ],
)
def test_bad_input(project, words, status, why):
    assert why in project.cli("symbols", *words, expect=status).stderr
