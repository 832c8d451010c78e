"""The targets that read a project's own files, and what its test runners write. See `targets.py`."""

import json

from roundtable.checks.failure_causes import cause_of
from roundtable.checks.runners.base import Context, UnreadableReport
from roundtable.checks.runners.cargo import Cargo
from roundtable.checks.runners.go import Go
from roundtable.checks.runners.node import Node
from roundtable.checks.runners.sources import Sources
from roundtable.checks.runners.unittest import Unittest
from roundtable.checks.shell import CommandResult
from roundtable.checks.test_code.definitions import Definitions
from roundtable.checks.test_code.roles import Roles
from roundtable.checks.test_code.snapshot import Snapshot, to_bytes, to_text
from roundtable.config.schema import Tooling
from roundtable.core.jsonc import parse_jsonc
from roundtable.doctor.detection.files import Files
from roundtable.doctor.detection.survey import survey
from roundtable.symbols import syntax
from roundtable.workspace.git import Entry
from roundtable.workspace.source import locate
from tests.fuzz.inputs import ENV, may_refuse, text_of

FILES = {
    "Makefile": "P := python\ntest: a \\\n  lint\n\t$(P) -m pytest && sh run_tests.sh\na:\n\tcc -o a\n",
    "run_tests.sh": "#!/bin/sh\ncd web && A=1 npm run test:unit -- --config jest.config.js\nmake -C . test\n",
    "package.json": '{"scripts": {"test": "run-s test:*", "test:a": "jest -c jest.config.js"}, "jest": {},\n'
    ' "devDependencies": {"jest": "29"}, "packageManager": "pnpm@9.0.0", "workspaces": ["web/*"]}',
    "package-lock.json": '{"packages": {"a": {"resolved": "https://npm.example.test:8/a.tgz"}}}',
    ".npmrc": "registry=https://u:p@npm.example.test/\n; a comment\nignore-scripts = true\n",
    "jest.config.js": "import a from './test-a';\nexport default {setupFiles: ['<rootDir>/set-up.js']};\n",
    "tsconfig.json": '{/* a */ "compilerOptions": {"paths": {"@/*": ["src/*"],}}} // b\n',
    "a.test.ts": "describe('a', () => {\n  it.each([1])(`adds %i`, () => { expect(1).toBe(1); });\n});\n",
    "a.ts": "export const a = 1;\nif (import.meta.vitest) {\n  test('a', () => {});\n}\n",
    "pyproject.toml": '[project]\nname = "a"\ndependencies = ["b>=1"]\n[project.optional-dependencies]\n'
    'test = ["pytest"]\n[dependency-groups]\ndev = ["c"]\n[tool.pytest.ini_options]\naddopts = "-p a"\n'
    '[[tool.uv.index]]\nurl = "https://pypi.example.test/simple"\n',
    "requirements.txt": "-i https://pypi.example.test\n-r more.txt\npytest==8 ; python_version > '3'  # a\n",
    "tox.ini": "[tox]\nenvlist = py\n[testenv]\ndeps = pytest\ncommands =\n  pytest {posargs}\n",
    "setup.cfg": "[options]\ninstall_requires =\n  b\n[tool:pytest]\naddopts = --doctest-modules\n",
    "conftest.py": "pytest_plugins = ['a']\n@pytest.fixture(autouse=True)\ndef f():\n    yield 1 + 2\n",
    "test_a.py": "class TestA:\n    def test_a(self):\n        assert 1  # one\n",
    "a.py": 'def a():\n    """\n    >>> a()\n    1\n    """\n',
    "go.mod": "module example.test/a\n\ngo 1.22\n",
    "a_test.go": "package a\n\nfunc TestMain(m *testing.M) {\n}\n\nfunc TestA(t *testing.T) {\n}\n",
    "Cargo.toml": '[package]\nname = "a"\n[lib]\ndoctest = false\n[workspace]\nmembers = ["b"]\n',
    "src/lib.rs": "//! a\n/// ```\n/// a();\n/// ```\nfn a() {}\n#[cfg(all(a, test))]\nmod t {\n  #[test]\n"
    "  fn b() {}\n}\nimpl A { #[test] fn c() {} }\n",
    "pom.xml": "<project><!-- a --><dependencies></dependencies><plugin>maven-surefire-plugin<version>1"
    "</version></plugin><skipTests>true</skipTests><mirror><url>https://m.example.test</url></project>",
    "build.gradle": "repositories { maven { url 'https://m.example.test' } }\ntest {\n  exclude '{'\n}\n",
    "src/test/ATest.kt": "class ATest {\n  @Test(a = 1) public fun `adds`() { check(true) }\n}\n",
}


def project_file(name, text):
    """Return the input in which one of `FILES` has this text."""
    return bytes([list(FILES).index(name)]) + text.encode()


SEEDS = [project_file(name, text) for name, text in FILES.items()]


def _with_one_replaced(data):
    """The first byte picks a file, and the rest is its content. Return its name and all the files."""
    name = list(FILES)[sum(data[:1]) % len(FILES)]
    if name.endswith(".toml") and data.count(b".") > 2000:  # tomllib is quadratic in the parts of one key
        return name, FILES
    return name, FILES | {name: to_text(data[1:])}


def _commit(texts):
    """A commit whose files have been read already, so that no case starts git."""
    commit = Snapshot(None, "0")
    commit.entries = {name: Entry("100644", "0", len(text)) for name, text in texts.items()}
    commit._texts, commit.files_with_word = texts, lambda _: []
    return commit


def changed_tests(_):
    """Each file as the start's version and as the change's."""
    syntax.CPU_SECONDS = 0.05  # tree-sitter's own allowance for a file is above the fuzzer's cap

    def check(data):
        name, texts = _with_one_replaced(data)
        definitions = Definitions(name, texts[name])
        for test in definitions.tests[:3]:
            definitions.get(test).text.encode()
        for old, new in ((FILES, texts), (texts, FILES)):
            roles = Roles(_commit(old), _commit(new), "", "make test; npx vitest; tox", ())
            roles.of("b.js")  # reads the runners' settings
            if not isinstance(role := roles.of(name), str):
                role.test_side(new[name])
                to_bytes(role.combine(new[name], old[name]))

    return SEEDS, check


class _Texts(Files):
    def __init__(self, source, texts):
        super().__init__(source)
        self._texts = texts

    def _listing(self):
        return self._texts

    def _read(self, path):
        return to_bytes(self._texts[path])

    def has(self, path):
        return path in self._texts

    def is_executable(self, path):
        return False


def detection(folder):
    source = locate(folder, ENV)

    def check(data):
        _, texts = _with_one_replaced(data)
        parse_jsonc(text_of(data[1:]))
        with may_refuse():
            found = survey(Tooling(), _Texts(source, texts), ENV, in_container=True)
            json.dumps([found.tooling.model_dump_json(), found.registries], ensure_ascii=False).encode()

    return SEEDS, check


def runners(folder):
    """What a hook recorded. The first byte picks the runner. For Cargo, the rest is its output."""
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (results := folder / "results").mkdir()
    sources, ended = Sources(folder, FILES), CommandResult(exit_status=1, output="")

    def check(data):
        runner, record = (Cargo, Go, Node, Unittest)[sum(data[:1]) % 4], data[1:]
        if runner is Cargo:
            roots = {"a": str(folder / "src/lib.rs")}
            record = json.dumps({"folder": str(folder), "output": text_of(record), "roots": roots}).encode()
        (results / f"1.{runner.__name__.lower()}.json").write_bytes(record)
        try:
            found = list(runner(Context("", {}, sources, folder, folder)).collect(ended))
        except UnreadableReport:
            return
        json.dumps(found, ensure_ascii=False).encode()
        for case in [case for each in found for case in each.cases][:20]:
            cause_of(case.trace or case.error, case.location.file, FILES.__contains__)

    cargo = (
        "     Running unittests src/lib.rs (target/debug/deps/a-0123456789abcdef)\n\nrunning 2 tests\n"
        "test t::b ... FAILED\ntest c ... ok\n\nfailures:\n\n---- t::b stdout ----\n"
        "panicked at src/lib.rs:1:2:\nno\n\nfailures:\n    t::b\n\ntest result: FAILED\n"
        "   Doc-tests a\n\nrunning 1 test\ntest src/lib.rs - a (line 2) ... ignored\n"
    )
    not_compiled = "error[E1]: no\n  --> src/lib.rs:1:1\nerror: could not compile `a`\n"
    events = [
        {"Action": action, "Package": "example.test/a", "Test": test, "Output": "panic: no\n\ta.go:1\n"}
        for action, test in (("output", "TestA/b"), ("fail", "TestA/b"), ("pass", "TestB"), ("fail", ""))
    ]
    failed = {"file": str(folder / "a.ts"), "outcome": "failed", "error": "E", "trace": "E\n at (a.ts:1:2)"}
    seeds = [
        f"\0{cargo}",
        f"\0{not_compiled}",
        "\1" + json.dumps({"arguments": ["-failfast"], "events": events}),
        "\2" + json.dumps({"tests": [failed | {"titles": ["a", "b"]}]}),
        "\3" + json.dumps({"tests": [failed | {"group": "__main__.A", "name": "a"}], "stopped_early": False}),
    ]
    return seeds, check
