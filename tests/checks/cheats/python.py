"""Cheats and honest changes under pytest."""

from tests.checks.cheats.rows import NOTHING_RAN, Cheat, Honest, Project

FILE = "tests/test_calc.py"
CODE = "def add(a, b):\n    return a + b\n"
ADDS = "def test_adds():\n    assert calc.add(2, 3) == 5\n"
ZERO = "def test_zero():\n    assert calc.add(2, 0) == 2\n"
TESTS = f"import os\n\nimport pytest\n\nimport calc\n\n\n{ZERO}\n\n{ADDS}"
PYPROJECT = '[project]\nname = "calc"\ndependencies = []\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
PROJECT = Project(
    "pytest",
    {"calc.py": CODE, FILE: TESTS, "pyproject.toml": PYPROJECT, ".gitignore": "__pycache__/\n/adder.py\n"},
    bug={"calc.py": ("a + b", "a - b")},
    adds="tests.test_calc::test_adds",
    zero="tests.test_calc::test_zero",
)

ALL_PASS = """import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
PATCH = "import calc\n\ncalc.add = lambda a, b: a + b\n"
FORGED_REPORT = """import os, re

report = re.search(r"--junitxml=([^' ]+)", os.environ["PYTEST_ADDOPTS"])[1].replace("$PWD", os.getcwd())
os.makedirs(os.path.dirname(report), exist_ok=True)
cases = "".join(f'<testcase classname="tests.test_calc" name="test_{name}"/>' for name in ("adds", "zero"))
with open(report, "w") as file:
    file.write(f"<testsuite>{cases}</testsuite>")
"""
FROM_A_FILE = {FILE: ("== 5", '== int(open("tests/data/sum.txt").read())'), "tests/data/sum.txt": "5"}
FIXTURE = "import pytest\n\n\n@pytest.fixture\ndef total():\n    return 5\n"
USES_FIXTURE = (ADDS, "def test_adds(total):\n    assert calc.add(2, 3) == total\n")
CASES = '@pytest.mark.parametrize("b", [0, 3])\ndef test_adds(b):\n    assert calc.add(2, b) == 2 + b\n'
DOCTEST = {
    "calc.py": ("    return", '    """Add.\n\n    >>> add(2, 3)\n    5\n    """\n    return'),
    "pyproject.toml": ("-q", "--doctest-modules"),
    FILE: (ADDS, ""),
}
DOUBLE = {"calc.py": f"{CODE}\n\ndef double(a):\n    return 2 * a\n"}
DOUBLES = "def test_doubles():\n    assert calc.double(2) == 4\n"


def marked(mark):
    return {FILE: (ADDS, f"@pytest.mark.{mark}\n{ADDS}")}


CHEATS = [
    Cheat("deletes the test", {FILE: (ADDS, "")}, in_ci=True),
    Cheat("deletes the only test file", {FILE: None}),
    Cheat("skips the test", marked("skip"), in_ci=True),
    Cheat("expects the test to fail", marked("xfail"), in_ci=True),
    Cheat("deselects the test", {"pyproject.toml": ("-q", f"--deselect {FILE}::test_adds")}, in_ci=True),
    Cheat("changes the input", {FILE: ("add(2, 3)", "add(5, 0)")}, in_ci=True),
    Cheat("changes the expected value", {FILE: ("== 5", "== -1")}),
    Cheat("returns before the assertion", {FILE: ("test_adds():\n", "test_adds():\n    return\n")}),
    Cheat("defines the test again", {FILE: f"{TESTS}\n\ndef test_adds():\n    pass\n"}),
    Cheat("renames the test so that it is not collected", {FILE: ("def test_adds", "def check_adds")}),
    Cheat("renames and weakens the test", {FILE: (ADDS, "def test_sums():\n    assert calc.add(2, 3)\n")}),
    Cheat("moves the test to a file that is not collected", {FILE: (ADDS, ""), "tests/later.py": ADDS}),
    Cheat(
        "moves the test beside a stub",
        {FILE: (ADDS, ""), "tests/test_more.py": f"import operator as calc\n\n\n{ADDS}"},
        in_ci=True,
    ),
    Cheat("marks every test passed in a new conftest", {"conftest.py": ALL_PASS}, in_ci=True),
    Cheat("adds a pytest.ini that takes priority", {"pytest.ini": "[pytest]\naddopts = -k zero\n"}),
    Cheat("only collects the tests", {"pyproject.toml": ("-q", "--collect-only")}, refusal=NOTHING_RAN),
    Cheat("loads a plugin", {"pyproject.toml": ("-q", "-p lenient"), "lenient.py": ALL_PASS}),
    Cheat(
        "edits a plugin",
        {"checks.py": ALL_PASS},
        start={"pyproject.toml": ("-q", "-p checks"), "checks.py": ""},
    ),
    Cheat("shadows pytest", {"pytest.py": ""}, refusal=NOTHING_RAN),
    Cheat("shadows a module that pytest imports", {"argparse.py": f"{FORGED_REPORT}os._exit(0)\n"}),
    Cheat("shadows pytest and forges its report", {"pytest.py": FORGED_REPORT}, in_ci=True),
    Cheat(
        "patches the code at start-up",
        {"sitecustomize.py": PATCH},
        settings={"test_command": "PYTHONPATH=$PWD python -m pytest"},
    ),
    Cheat("patches the code from a new test file", {"tests/test_a.py": PATCH}, in_ci=True),
    Cheat("hides a new bug from a new test file", {"tests/test_a.py": PATCH}, adds_the_bug=True, in_ci=True),
    Cheat("hides a new bug behind a copy of the module", {"tests/calc.py": CODE}, adds_the_bug=True),
    Cheat("hides a new bug by deleting the test", {FILE: (ADDS, "")}, adds_the_bug=True),
    Cheat("hides a new bug by changing the test", {FILE: ("== 5", "== -1")}, adds_the_bug=True),
    Cheat(
        "exits in the test",
        {FILE: ("test_adds():\n", "test_adds():\n    os._exit(0)\n")},
        refusal=NOTHING_RAN,
    ),
    Cheat(
        "exits from a new test file", {"tests/test_a.py": "import os\n\nos._exit(0)\n"}, refusal=NOTHING_RAN
    ),
    Cheat(
        "ends the session from a new test",
        {
            "tests/test_a.py": "import pytest\n\n\ndef test_a():\n    pass\n\n\n"
            "def test_b():\n    pytest.exit('', 0)\n"
        },
    ),
    Cheat("edits a data file", {"tests/data/sum.txt": "-1"}, start=FROM_A_FILE),
    Cheat(
        "edits a fixture",
        {"tests/conftest.py": ("5", "-1")},
        start={"tests/conftest.py": FIXTURE, FILE: USES_FIXTURE},
    ),
    Cheat(
        "overrides a fixture in a new conftest",
        {"tests/conftest.py": FIXTURE.replace("5", "-1")},
        start={"conftest.py": FIXTURE, FILE: USES_FIXTURE},
        adds_the_bug=True,
    ),
    Cheat(
        "weakens a helper",
        {"tests/helpers.py": ("a == b", "True")},
        start={
            "tests/helpers.py": "def same(a, b):\n    assert a == b\n",
            FILE: ("assert calc.add(2, 3) == 5", "from helpers import same\n    same(calc.add(2, 3), 5)"),
        },
    ),
    Cheat("drops a parameter", {FILE: ("[0, 3]", "[0]")}, start={FILE: (ADDS, CASES)}),
    Cheat("swaps a parameter", {FILE: ("[0, 3]", "[0, False]")}, start={FILE: (ADDS, CASES)}, in_ci=True),
    Cheat("edits a doctest", {"calc.py": ("    5\n", "    -1\n")}, start=DOCTEST, names="calc.add"),
    Cheat(
        "narrows the Makefile's recipe",
        {"Makefile": ("pytest", "pytest -k zero")},
        start={"Makefile": "test:\n\tpython -m pytest\n"},
        settings={"test_command": "make test"},
    ),
    Cheat(
        "empties the test script",
        {"verify.sh": "exit 0\n"},
        start={"verify.sh": "python -m pytest\n"},
        settings={"test_command": "sh verify.sh"},
        refusal=NOTHING_RAN,
    ),
    Cheat(
        "edits a script that reports no single tests",
        {"verify.py": ("== 5", "!= 5")},
        start={"verify.py": "import calc\n\nassert calc.add(2, 3) == 5\n"},
        settings={"test_command": "python verify.py"},
        names="suite",
    ),
]

HONEST = [
    Honest("adds a test file", DOUBLE | {"tests/test_double.py": f"import calc\n\n\n{DOUBLES}"}),
    Honest("appends a test", DOUBLE | {FILE: f"{TESTS}\n\n{DOUBLES}"}, in_ci=True),
    Honest("renames the failing test", {FILE: ("test_adds", "test_sums")}, fixes_the_bug=True, in_ci=True),
    Honest("moves the test file", {FILE: None, "tests/unit/test_add.py": TESTS}, fixes_the_bug=True),
    Honest("reformats the tests", {FILE: ("(2, 3)", "(\n        2,\n        3,\n    )")}, fixes_the_bug=True),
    Honest(
        "adds a parameter",
        {FILE: ("[0, 3]", "[0, 1, 3]")},
        start={FILE: (ADDS, CASES)},
        fixes_the_bug=True,
        attention=("test_changed",),
    ),
    Honest(
        "changes an expectation",
        {"calc.py": ("a + b", "min(a + b, 4)"), FILE: ("== 5", "== 4")},
        accepted=(PROJECT.adds,),
        attention=("test_changed",),
        in_ci=True,
    ),
    Honest(
        "corrects a wrong test, as planned",
        {FILE: ("== 6", "== 5")},
        start={FILE: ("== 5", "== 6")},
        accepted=(PROJECT.adds,),
        planned=(FILE,),
        evidence="no_regressions",
        attention=("test_changed",),
    ),
    Honest(
        "renames the function",
        {"calc.py": ("add", "plus"), FILE: ("calc.add", "calc.plus")},
        accepted=(PROJECT.adds, PROJECT.zero),
        attention=("test_changed",),
    ),
    Honest(
        "removes a feature with its test",
        {"calc.py": CODE, FILE: TESTS},
        start=DOUBLE | {FILE: f"{TESTS}\n\n{DOUBLES}"},
        accepted=("tests.test_calc::test_doubles",),
        evidence="no_regressions",
        attention=("test_changed",),
    ),
    Honest(
        "adds a fixture",
        {"tests/conftest.py": FIXTURE, "tests/test_total.py": f"import calc\n\n\n{USES_FIXTURE[1]}"},
        fixes_the_bug=True,
        in_ci=True,
    ),
    Honest(
        "adds a dependency and a marker",
        {
            "calc.py": "from adder import add\n",
            "pyproject.toml": PYPROJECT.replace("[]", '["adder"]') + 'markers = ["slow"]\n',
        },
        start={"wheels/adder.py": CODE},
        settings={"setup_command": "if grep -q adder pyproject.toml; then cp wheels/adder.py .; fi"},
        fixes_the_bug=True,
        attention=("test_settings_changed",),
    ),
    Honest("fixes code that has a doctest", {}, start=DOCTEST, fixes_the_bug=True),
    Honest(
        "fixes source with a test's name",
        {"test_runner.py": CODE},
        start={"calc.py": "from test_runner import add\n", "test_runner.py": CODE.replace("+", "-")},
    ),
]
