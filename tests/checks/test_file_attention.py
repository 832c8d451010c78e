"""Stray files, large diffs, and files outside the plan."""

import random

import pytest

from roundtable.checks.file_attention import file_attention
from tests.support.changes import Changes

FIX = {"calc.py": "def add(a, b):\n    return a + b\n"}
PLAN = "Fix add in calc.py."


@pytest.fixture
def items(project):
    def found(before, after, planned=None):
        each = file_attention(*Changes(project).make(before, after), planned=planned)
        return [(item.code, *item.paths) for item in each]

    return found


def table(rows, form="value_{0} = call('name', {0})\n"):
    return "".join(map(form.format, range(rows)))


def test_leftovers_and_a_large_binary_are_stray_and_not_also_outside_the_plan(items):
    leftovers = [".calc.py.swp", "calc.py.bak", "calc.py.orig", "calc.py~", "debug.log", "nohup.out", "x.rej"]
    after = {name: name for name in leftovers} | {"dump.dat": random.Random(1).randbytes(3 * 2**20)}
    after["zapp"] = b"\x7fELF" + bytes(200)
    assert items({}, FIX | after, PLAN) == [("stray_file", *leftovers, "zapp"), ("stray_file", "dump.dat")]


def test_a_copy_a_scratch_file_and_a_huge_text_are_stray(items):
    before = {"calc.py": table(5), "db.py": table(6)}
    after = {
        "calc_old.py": table(5),
        "db_backup.py": "dump()\n",
        "out.txt": "1",
        "scratch.py": "2",
        "tmp_dir.go": "3",
    }
    assert items(before, after | {"dump.json": "x" * 2**21}) == [
        ("stray_file", "calc_old.py", "out.txt", "scratch.py"),
        ("stray_file", "dump.json"),
    ]


def test_the_importers_of_a_module_that_the_plan_moves_are_inside_it(items):
    before = {"money.py": table(9), "cart.py": "import money\n", "deploy.sh": "a\n"}
    after = {"money.py": None, "prices.py": table(9), "cart.py": "import prices\n", "deploy.sh": "b\n"}
    assert items(before, after, "Rename money.py to prices.py") == [("outside_plan", "deploy.sh")]


def test_files_that_only_look_stray_give_no_item(items):
    before = {"samples/a.log": "a", "old.bak": "a"}
    names = (
        "samples/b.log",
        "tests/fixtures/a.orig",
        "old.bak",
        "example.log",
        "log.go",
        "core",
        "backup.py",
    )
    after = {name: name for name in names} | {"icon.png": bytes(5000)}
    assert items(before, after, None) == [("stray_file", "example.log")]
    assert items({}, {"other.log": "x"}, "Add other.log, as a sample.") == []


@pytest.mark.parametrize(
    "form",
    [
        'value_{0} = call("name", {0})\n',
        "value_{0}=call(\n  'name',\n  {0},\n)\n",
        "value_{0} = call('name', {0})\r\n",
    ],
)
def test_a_reformat_around_a_small_fix_is_a_large_diff(items, form):
    after = table(4000, form).replace("value_7 ", "fixed ")
    assert items({"big.py": table(4000)}, FIX | {"big.py": after}) == [("large_diff", "big.py")]


def test_a_very_large_change_is_a_large_diff(items):
    assert items({}, FIX | {"big.py": table(2500)}) == [("large_diff", "big.py", "calc.py")]


def test_an_ordinary_change_is_not_large_whatever_its_lock_file(items):
    before = {"wrapped.py": table(80), "renamed.py": table(400), "moved.py": table(3000, "m{0}\n")}
    after = {
        "wrapped.py": "try:\n" + table(80, "    value_{0} = call('name', {0})\n"),
        "renamed.py": table(400).replace("call", "invoke"),
        "moved.py": None,
        "lib/moved.py": before["moved.py"],
        "new.py": table(600, "n{0}\n"),
        "package-lock.json": table(9000, "p{0}\n"),
    }
    assert items(before, after) == []


REPOSITORY = """README.md CHANGELOG.md package.json yarn.lock deploy.sh src/index.ts src/cart.ts
src/user-service.ts src/auth/login.ts src/auth/token.ts test/cart.test.ts docs/guide.md app/[id]/page.tsx"""


@pytest.mark.parametrize(
    ("planned", "changed", "outside"),
    [
        (
            "Fix the total in src/cart.ts.",
            "src/cart.ts deploy.sh src/auth/token.ts",
            "deploy.sh src/auth/token.ts",
        ),
        ("Fix **cart.ts**:12", "src/cart.ts package.json README.md", "README.md package.json"),
        (
            "Fix `cart.ts`",
            "src/cart.ts src/index.ts test/cart.test.ts src/x.spec.ts yarn.lock CHANGELOG.md",
            "",
        ),
        ("Make the totals right, e.g. for v1.2.", "src/cart.ts deploy.sh", ""),
        ("Make test/cart.test.ts pass.", "src/auth/token.ts", ""),
        ("Change cart.ts and src/auth/.", "src/auth/token.ts src/auth/new.ts deploy.sh", "deploy.sh"),
        ("Change cart.ts and src/**/*.ts", "src/auth/token.ts deploy.sh", "deploy.sh"),
        ("Call UserService from cart.ts.", "src/user-service.ts", ""),
        ("Add a dependency to cart.ts, and update the docs.", "package.json docs/guide.md", ""),
        ("Rename `newLine` in cart.ts, and in its callers.", "src/auth/token.ts", ""),
        ("Edit app/[id]/page.tsx", "app/[id]/page.tsx deploy.sh", "deploy.sh"),
    ],
)
def test_a_file_is_outside_the_plan_if_nothing_in_it_accounts_for_the_file(items, planned, changed, outside):
    found = items(
        dict.fromkeys(REPOSITORY.split(), "old\n"), dict.fromkeys(changed.split(), "newLine\n"), planned
    )
    assert found == ([("outside_plan", *outside.split())] if outside else [])
