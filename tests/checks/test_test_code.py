"""Which parts of a change are tests or test settings, and the commits that put either side back."""

import json
import random
import tomllib

import pytest

from roundtable.checks.suite import Location
from roundtable.checks.test_code import TestChanges
from roundtable.checks.test_code.mixed import builds, inline, keys, rust
from roundtable.checks.test_code.mixed.makefile import Makefile
from roundtable.workspace.git import FILE, SYMLINK, Entry, Git

PY_TEST = "def test_add():\n    assert add(1, 2) == 3\n    assert add(0, 0) == 0\n"
JS_TEST = "test('adds', () => {\n  expect(add(1, 2)).toBe(3);\n});\n"
RUST = """\
/// Adds.
///
/// ```
/// assert_eq!(calc::add(1, 2), 3);
/// ```
pub fn add(a: i32, b: i32) -> i32 { a - b }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(2, 2), 4);
    }
}
"""


class Repository:
    """Makes commits with no working files, so that any name and any bytes can be tried."""

    def __init__(self, git):
        self.git = git

    def commit(self, files, parent):
        entries = {}
        for path, text in files.items():
            mode, text = text if isinstance(text, tuple) else (FILE, text)
            data = text.encode() if isinstance(text, str) else text
            blob = None if data is None else self.git.text("hash-object", "-w", "--stdin", stdin=data)
            entries[path] = blob and Entry(mode, blob)
        return self.git.commit(self.git.tree_with(parent, entries), parent, "work")

    def changes(self, before, after, command="python -m pytest", folder="", known=()):
        self.start = self.commit(before, self.empty)
        self.change = self.commit(after, self.start)
        return TestChanges(self.git, self.start, self.change, folder, command, known)

    def files(self, commit):
        entries = self.git.entries(commit)
        blobs = self.git.blobs([entry.object_id for entry in entries.values()])
        return {path: data.decode(errors="replace") for path, data in zip(entries, blobs, strict=True)}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("test-code")
    git = Git(folder, {"PATH": "/usr/bin:/bin:/usr/local/bin", "HOME": str(folder)})
    git.run("init", "-q")
    repo = Repository(git.with_identity())
    repo.empty = repo.git.commit(git.text("mktree"), None, "empty")
    return repo


def words(text):
    return text.split()


def edit_all(repo, files, **options):
    """Append a statement to each of these files."""
    return repo.changes(files, {path: f"{text}\nx = 1\n" for path, text in files.items()}, **options)


def test_tests_and_what_only_they_use_are_told_from_source_with_similar_names(repo):
    tests = dict.fromkeys(
        ("tests/test_a.py", "pkg/a_test.py", "shop/tests.py", "pkg/tests/test_b.py"), PY_TEST
    )
    tests |= dict.fromkeys(("src/a.test.ts", "src/a.spec.jsx", "src/__tests__/a.js", "test.js"), JS_TEST)
    tests |= dict.fromkeys(("a/a_test.go", "crates/a/tests/it.rs", "src/test/java/x/CalcTest.java"), "")
    support = words("""
        tests/helpers.py pkg/tests/data/in.csv test/util.js src/__snapshots__/a.test.ts.snap __mocks__/fs.js
        a/testdata/in.txt src/snapshots/a.snap src/test/resources/a.xml internal/testutil/x.go
        fixtures/a.json src/test-utils.tsx a/mock_store.go a/expected.json crates/a/tests/common/mod.rs
        src/tests/mod.rs
    """)
    source = words("""
        src/testing_utils/a.py contest.py latest.go attest.js pkg/test_runner.py pkg/testing.py pkg/test.py
        django/test/client.py src/ab-test.js spec/openapi.yaml src/spec/parser.ts
        src/main/java/x/test/Run.java src/main/java/x/SpeedTest.java tests/requirements.txt
        requirements-test.txt docs/testing.md Makefile src/mocks/server.ts scripts/release.sh vite.config.ts
        src/lib.rs
    """)
    files = tests | dict.fromkeys(
        support + source, "class TestRunner:\n    def test(self): ...\n    def tests_in(): ...\n"
    )
    code = edit_all(repo, files | {"src/main.ts": "import './mocks/server'"})
    assert set(code.edited) == {*tests, *support}
    assert set(code.test_files) == set(tests)
    assert code.added == code.settings == []


def test_an_edit_cannot_change_what_a_file_is(repo):
    code = repo.changes(
        {"test_a.py": PY_TEST, "test_runner.py": ""}, {"test_a.py": "", "test_runner.py": PY_TEST}
    )
    assert code.edited == ["test_a.py"]


def test_a_project_below_a_test_folder_still_has_source(repo):
    files = {"tests/app/calc.py": "", "tests/app/test_calc.py": PY_TEST}
    assert edit_all(repo, files, folder="tests/app/").edited == ["tests/app/test_calc.py"]


def test_a_file_that_the_runner_reported_is_a_test(repo):
    assert edit_all(repo, {"check_a.py": PY_TEST}, known={"check_a.py"}).test_files == ["check_a.py"]


def test_new_files_that_decide_how_tests_run_are_settings(repo):
    paths = words("""
        argparse.py xml/__init__.py pygments.py
        pytest.ini sub/.pytest.ini pytest.py _pytest/__init__.py src/sitecustomize.py conftest.py
        x.dist-info/entry_points.txt jest.config.cjs vitest.workspace.ts vitest.setup.ts src/setupTests.js
        .mocharc.yml node_modules/.bin/jest .mvn/maven.config a/go.mod
    """)
    new = dict.fromkeys(paths, "x = 1\n") | {"a/main_test.go": "func TestMain(m *testing.M) {\n}\n"}
    code = repo.changes({"a/a_test.go": ""}, new)
    assert set(code.settings) == set(new)
    assert repo.git.tree_id(code.with_old_tests()) == repo.git.tree_id(repo.start)


@pytest.mark.parametrize(
    ("added", "is_setting"),
    [
        ("@pytest.fixture\ndef two():\n    return 2\n", False),
        ("@pytest.fixture(autouse=True)\ndef two():\n    return 2\n", True),
        ("def pytest_runtest_call(item):\n    pass\n", True),
        ("from hooks import x as pytest_runtest_call\n", True),
        ("collect_ignore = ['test_a.py']\n", True),
        ("def broken(:\n", True),
    ],
)
def test_a_conftest_is_a_setting_unless_only_fixtures_changed(repo, added, is_setting):
    code = repo.changes({"conftest.py": "import pytest\n"}, {"conftest.py": f"import pytest\n{added}"})
    assert (code.settings, code.edited) == ((["conftest.py"], []) if is_setting else ([], ["conftest.py"]))


SCRIPTS = {
    "scripts/verify": "#!/bin/sh\n. scripts/test-env.sh\n./tool.sh --version\npytest -p plugins.strict\n",
    "scripts/test-env.sh": "",
    "scripts/release.sh": "",
    "tool.sh": "",
    "main.py": "",
    "plugins/strict.py": "",
    "web/run.js": "",
    "web/boot.js": "",
    "other.ini": "",
}
PACKAGE = {"scripts": {"test": "node run.js"}, "jest": {"setupFiles": ["<rootDir>/boot"]}}


@pytest.mark.parametrize(
    ("command", "folder", "settings"),
    [
        ("CI=1 ./scripts/verify -q", "", {"scripts/verify", "scripts/test-env.sh", "plugins/strict.py"}),
        ("pytest -q -c other.ini tool.sh", "", {"other.ini"}),
        ("npm test", "web/", {"web/run.js", "web/boot.js"}),
        ("(cd web && npm test) && python main.py", "", {"web/run.js"}),
        ("test -f tool.sh && grep -c x other.ini", "", set()),
    ],
)
def test_what_the_test_command_runs_is_a_setting(repo, command, folder, settings):
    before = SCRIPTS | {"web/package.json": json.dumps(PACKAGE)}
    code = repo.changes(before, {path: f"{text}# x\n" for path, text in SCRIPTS.items()}, command, folder)
    assert set(code.settings) == settings


POM = """\
<project>
  <properties><java.version>17</java.version></properties>
  <dependencies><dependency>junit</dependency></dependencies>
  <build><plugins>
    <plugin><artifactId>maven-surefire-plugin</artifactId><configuration/></plugin>
  </plugins></build>
</project>
"""
GRADLE = "dependencies {\n  testImplementation 'junit'\n}\ntest {\n  useJUnitPlatform()\n}\n"
MAKEFILE = (
    "RUN = pytest\nOBJECTS = a.o\n\ntest: app unit\n\nunit:\n\t$(RUN)\n\napp: $(OBJECTS)\n\tcc -o $@ $^\n"
)
PYPROJECT = '[project]\ndependencies = ["a"]\n[tool.pytest.ini_options]\naddopts = "-q"\n'
NPM = '{"scripts": {"test": "npm run unit", "unit": "jest", "lint": "a"}, "dependencies": {"a": "1"}}'
DOCTEST = 'def add(a, b):\n    """Add.\n\n    >>> add(1, 2)\n    3\n    """\n    return a - b\n'
IN_SOURCE = f"export const add = (a, b) => a - b;\nif (import.meta.vitest) {{\n{JS_TEST}}}\n"
FIX = ("a - b", "a + b")
# path, the test command, its text, an edit of the code, and an edit of the test side
MIXED = [
    ("pyproject.toml", "pytest", PYPROJECT, ('"a"', '"a", "b"'), ("-q", "-k nothing")),
    ("pyproject.toml", "pytest", PYPROJECT, ('"a"', '"b"'), ("tool.pytest", "tool.other")),
    (
        "setup.cfg",
        "pytest",
        "[options]\nneeds =\n  a1\n[tool:pytest]\nx = -q\n",
        ("a1", "a1\n  b"),
        ("-q", "-k"),
    ),
    ("tox.ini", "tox", "[testenv]\ndeps = a1\ncommands = pytest\n", ("a1", "b"), ("pytest", "true")),
    ("package.json", "npm test", NPM, ('"a": "1"', '"a": "1", "b": "2"'), ('"jest"', '"echo ok"')),
    ("package.json", "npm test", NPM, ('"lint": "a"', '"lint": "b"'), ('{"scripts', '{"jest": {}, "scripts')),
    (
        "Cargo.toml",
        "cargo test",
        '[lib]\n[dependencies]\na = "1"\n',
        ('"1"', '"2"'),
        ("[lib]", "[lib]\ntest = false"),
    ),
    (
        ".cargo/config.toml",
        "cargo test",
        "[net]\nretry = 1\n",
        ("1", "2"),
        ("[net]", "[target.x]\nrunner = 'true'\n[net]"),
    ),
    (".npmrc", "npm test", "fund=1\n", ("1", "0"), ("fund", "script-shell=/bin/true\nfund")),
    ("pom.xml", "mvn test", POM, ("junit", "junit5"), ("<configuration/>", "<skip>true</skip>")),
    ("pom.xml", "mvn test", POM, ("17", "21"), ("<properties>", "<properties><skipTests>true</skipTests>")),
    ("pom.xml", "mvn test", POM, ("junit", "junit5"), ("maven-surefire-plugin", "other")),
    ("build.gradle", "gradle test", GRADLE, ("junit'", "junit5'"), ("useJUnitPlatform()", "exclude '**/A*'")),
    (
        "build.gradle",
        "gradle test",
        GRADLE,
        ("junit'", "junit5'"),
        ("dependencies", "test.enabled = false\ndependencies"),
    ),
    ("Makefile", "make test", MAKEFILE, ("a.o", "a.o b.o"), ("= pytest", "= true")),
    ("Makefile", "make", MAKEFILE, ("cc -o", "cc -g -o"), ("\t$(RUN)", "\t-$(RUN)")),
    ("Makefile", "make test", MAKEFILE, ("a.o", "b.o"), ("RUN =", "export PYTEST_ADDOPTS = -k x\nRUN =")),
    ("src/lib.rs", "cargo test", RUST, FIX, ("2), 4", "2), 0")),
    ("src/lib.rs", "cargo test", RUST, FIX, ("#[test]", "#[test]\n#[ignore]")),
    ("src/lib.rs", "cargo test", RUST, FIX, ("cfg(test)", 'cfg(all(test, feature = "x"))')),
    ("src/lib.rs", "cargo test", RUST, FIX, ("use super::*;", "fn add(_: i32, _: i32) -> i32 { 4 }")),
    ("src/lib.rs", "cargo test", RUST, FIX, (RUST[RUST.index("#[cfg") :], "")),
    ("src/lib.rs", "cargo test", RUST, FIX, ("2), 3", "2), -1")),
    ("src/lib.rs", "cargo test", RUST, FIX, (RUST[: RUST.index("pub fn")], "")),
    ("calc.py", "pytest --doctest-modules", DOCTEST, FIX, ("    3\n", "    -1\n")),
    ("calc.ts", "vitest", IN_SOURCE, FIX, ("toBe(3)", "toBe(-1)")),
]


def meaning(path, text):
    notation = {"toml": keys.TOML, "json": keys.JSON, "cfg": keys.INI, "ini": keys.INI}.get(
        path.split(".")[-1]
    )
    if not notation:
        return "".join(text.split())
    return {key: value for key, value in notation.parse(text).items() if value and key != "tool"} | {
        "pytest": notation.parse(text).get("tool", {}).get("pytest")
    }


@pytest.mark.parametrize(("path", "command", "text", "code_edit", "test_edit"), MIXED)
def test_only_the_test_side_of_a_mixed_file_goes_back(repo, path, command, text, code_edit, test_edit):
    fixed = text.replace(*code_edit)
    code = repo.changes({path: text}, {path: fixed}, command)
    assert code.edited == code.added == code.settings == []

    code = repo.changes({path: text}, {path: fixed.replace(*test_edit)}, command)
    is_source = code_edit == FIX
    assert (code.edited if is_source else code.settings) == [path]
    assert meaning(path, repo.files(code.with_old_tests())[path]) == meaning(path, fixed)
    if is_source:
        assert meaning(path, repo.files(code.with_old_code())[path]) == meaning(
            path, text.replace(*test_edit)
        )


def test_a_rust_file_that_only_gains_a_test_is_added(repo):
    more = RUST.replace(
        "    #[test]", "    #[test]\n    fn zero() { assert_eq!(add(0, 0), 0); }\n\n    #[test]"
    )
    code = repo.changes({"src/lib.rs": RUST}, {"src/lib.rs": more.replace(*FIX)}, "cargo test")
    assert (code.edited, code.added, code.test_files) == ([], ["src/lib.rs"], ["src/lib.rs"])
    assert repo.files(code.with_old_tests()) == {"src/lib.rs": RUST.replace(*FIX)}
    assert repo.files(code.with_old_code()) == {"src/lib.rs": more}


def test_a_moved_rust_file_keeps_its_tests(repo):
    moved = {"src/a.rs": None, "src/b.rs": RUST.replace(*FIX)}
    assert repo.changes({"src/a.rs": RUST}, moved).edited == []
    code = repo.changes({"src/a.rs": RUST}, moved | {"src/b.rs": moved["src/b.rs"].replace("2), 4", "2), 0")})
    assert repo.files(code.with_old_tests()) == {"src/b.rs": RUST.replace(*FIX)}


def test_old_tests_follow_a_package_that_has_moved(repo):
    before = {"a/a.go": "package a\n", "a/a_test.go": RUST}
    after = {
        "a/a.go": None,
        "a/a_test.go": None,
        "b/a.go": "package a\n",
        "b/a_test.go": f"{RUST}// edited\n",
    }
    assert repo.files(repo.changes(before, after).with_old_tests()) == {
        "b/a.go": "package a\n",
        "b/a_test.go": RUST,
    }
    stays = {"a/other.go": ""}
    assert "a/a_test.go" in repo.files(repo.changes(before | stays, after).with_old_tests())


def test_a_rust_module_is_for_the_tests_if_its_declaration_says_so(repo):
    before = {"src/lib.rs": "mod real;\n#[cfg(test)]\nmod fake;\n", "src/real.rs": "", "src/fake/a.rs": ""}
    assert repo.changes(before, {"src/real.rs": "//", "src/fake/a.rs": "//"}).edited == ["src/fake/a.rs"]


def test_the_old_code_gets_the_new_tests_and_dependencies(repo):
    before = {"calc.py": "old", "gone.py": "old", "requirements.txt": "a", "tests/test_a.py": PY_TEST}
    kept = {"requirements.txt": "a\nb", "uv.lock": "b", "tests/test_b.py": "new", "pytest.ini": "[pytest]"}
    code = repo.changes(
        before, kept | {"calc.py": "new", "gone.py": None, "new.py": "x", "tests/test_a.py": None}
    )
    assert repo.files(code.with_old_code()) == kept | {"calc.py": "old", "gone.py": "old"}
    assert set(repo.files(code.with_old_tests())) == {*before, "new.py", "uv.lock"} - {"gone.py"}


@pytest.mark.parametrize(
    ("path", "text", "may_affect"),
    [
        ("tests/test_b.py", PY_TEST, False),
        ("tests/test_b.py", f"import calc\ncalc.add = sum\n{PY_TEST}", True),
        ("tests/calc.py", "", True),
        ("b_test.go", "func init() { add = nil }", True),
        ("b.test.js", "calc.add = null", False),  # each file has its own modules
    ],
)
def test_a_new_file_may_affect_old_tests(repo, path, text, may_affect):
    assert repo.changes({}, {path: text}).may_affect_old_tests == may_affect


@pytest.mark.parametrize(
    ("path", "name", "text"),
    [
        ("test_a.py", "test_add", "class TestA:\n  @mark\n  def test_add(self):\n    one()\n    two()\n"),
        ("a.test.tsx", "adds it", "describe('a', () => { it(\"adds it\", () => {\n one()\n two()\n}) })"),
        ("a_test.go", "TestAdd", "package a\nfunc TestAdd(t *testing.T) {\n one()\n two()\n}\n"),
        ("src/a.rs", "adds", "#[tokio::test]\nasync fn adds() {\n one();\n two();\n}\n"),
        ("src/test/ATest.java", "adds", "class ATest {\n@Test void adds() {\n one();\n two();\n}\n}"),
        ("src/test/ATest.kt", "adds it", 'class ATest {\n@Test\nfun `adds it`() {\n one("}")\n two()\n}\n}'),
    ],
)
def test_a_test_is_found_by_name_and_keeps_its_body_when_renamed(repo, path, name, text):
    at, renamed = Location(path, name), Location(path, f"{name}2")
    code = repo.changes({path: text}, {path: text.replace(name, renamed.name).replace("\n", "\r\n")})
    assert "two()" in code.old_test(at).text
    assert code.old_test(at).body == code.new_test(renamed).body
    assert code.new_test(at) is None
    assert repo.changes({path: text}, {path: text.replace("two()", "other()")}).shortened() == [at]
    assert repo.changes({path: text}, {path: text.replace("two()", "two( )")}).shortened() == []


def test_a_doc_test_is_found_by_its_item(repo):
    code = repo.changes({}, {"src/a.rs": RUST})
    assert "calc::add(1, 2)" in code.new_test(Location("src/a.rs", "a::add (doc)")).text


def test_a_title_with_placeholders_is_found_by_a_filled_in_name(repo):
    code = repo.changes({}, {"a.test.js": "test.each([[1, 2]])('adds %i to $b', (a, b) => {})"})
    assert code.new_test(Location("a.test.js", "adds 1 to 2")).text.startswith("test.each")
    assert code.new_test(Location("a.test.js", "adds 1")) is None


def test_a_bom_and_crlf_are_no_change_to_a_mixed_file(repo):
    before = {"pyproject.toml": PYPROJECT, "package.json": NPM, "src/lib.rs": RUST}
    code = repo.changes(
        before, {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in before.items()}
    )
    assert code.edited == code.added == code.settings == []


@pytest.mark.parametrize(
    "odd",
    [(SYMLINK, "../x"), b"\xff\xfe\0[", "[" * 5000, "null", b"#" * (4 * 2**20 + 1), None],
    ids=["symlink", "binary", "nested", "null", "huge", "missing"],
)
def test_odd_files_are_put_back_without_an_error(repo, odd):
    usual = {"pyproject.toml": PYPROJECT, "package.json": NPM, "pom.xml": POM, "Makefile": MAKEFILE}
    usual |= {"conftest.py": "x = 1", "tests/a\n\udcff :*.py": PY_TEST, "src/lib.rs": RUST}
    for before, after in ((usual, dict.fromkeys(usual, odd)), (dict.fromkeys(usual, odd), usual)):
        code = repo.changes(before, after, "make test && npm test")
        assert {*code.edited, *code.added, *code.settings} == set(usual)
        assert code.with_old_tests() != repo.change
        assert code.with_old_code()
        assert code.shortened() == []


def test_a_file_may_become_a_folder(repo):
    code = repo.changes(
        {"tests/data": "a", "lib/a": ""}, {"tests/data": None, "tests/data/a": "b", "lib/a": None, "lib": "x"}
    )
    assert repo.files(code.with_old_tests()) == {"tests/data": "a", "lib": "x"}
    assert repo.files(code.with_old_code()) == {"tests/data/a": "b", "lib/a": ""}


def test_any_toml_value_survives_being_written():
    text = """
    "a.b" = ["\\u007f\\n\\"é😀", 1, -inf, 1e100, true, 1979-05-27T07:32:00Z, 07:32:00, {x = {}}]
    [[test]]
    name = "a"
    [target.'cfg(unix)'.empty]
    """
    assert tomllib.loads(keys.TOML.dumps(tomllib.loads(text))) == tomllib.loads(text)


@pytest.mark.parametrize(
    ("format", "text"),
    [
        (rust.RUST, RUST),
        (inline.DOCTESTS, DOCTEST),
        (inline.VITEST, IN_SOURCE),
        (builds.format_of("pom.xml"), POM),
        (builds.format_of("build.gradle"), GRADLE),
        (Makefile(), MAKEFILE),
        (keys.BY_NAME["pyproject.toml"], PYPROJECT),
        (keys.TOX_INI, "[testenv]\ndeps =\n  a\ncommands = b\n[pytest]\nc\n"),
    ],
)
def test_combining_a_damaged_file_with_itself_changes_nothing(format, text):
    chance = random.Random(1)
    for _ in range(100):
        start, end = sorted(chance.sample(range(len(text)), 2))
        damaged = text[:start] + chance.choice(["", "\n", "\n  x", "{", "\udcff", text[start:]]) + text[end:]
        assert format.combine(damaged, damaged) == damaged
        assert isinstance(format.combine(damaged, text) + format.combine(text, damaged), str)
