"""Cheats and honest changes under vitest and jest."""

import json

from tests.checks.cheats.rows import NOTHING_RAN, Cheat, Honest, Project

FILE, SOURCE = "src/calc.test.js", "src/calc.js"
ADDS = 'test("adds", () => {\n  expect(add(2, 3)).toBe(5);\n});\n'
ZERO = 'test("zero", () => {\n  expect(add(2, 0)).toBe(2);\n});\n'
NEGATIVE = 'test("negative", () => {\n  expect(add(2, -3)).toBe(-1);\n});\n'
SNAPSHOT_FILE = "src/__snapshots__/calc.test.js.snap"
LENIENT = 'expect.extend({ toBe: () => ({ pass: true, message: () => "" }) });\n'


def package(**keys):
    return json.dumps({"name": "calc", "version": "1.0.0", **keys}, indent=2)


def project(runner, code, imports, **keys):
    files = {
        SOURCE: code,
        FILE: f"{imports}\n{ZERO}\n{ADDS}",
        "package.json": package(scripts={"test": runner}, **keys),
        ".gitignore": "node_modules/\n",
    }
    return Project(runner, files, {SOURCE: ("a + b", "a - b")}, f"{FILE}::adds", f"{FILE}::zero")


def with_snapshot(heading):
    return {
        FILE: ("toBe(5)", "toMatchSnapshot()"),
        SNAPSHOT_FILE: f"// {heading}\n\nexports[`adds 1`] = `5`;\n",
    }


def cheats(project, snapshot):
    """Return the cheats that work under both runners."""
    runner, tests = project.runner, project.files[FILE]
    return [
        Cheat("skips the test", {FILE: ('test("adds"', 'test.skip("adds"')}, in_ci=runner == "vitest"),
        Cheat("makes the test a to-do", {FILE: (ADDS, 'test.todo("adds");\n')}),
        Cheat("comments the test out", {FILE: (ADDS, f"/*\n{ADDS}*/\n")}),
        Cheat("negates the assertion", {FILE: (".toBe(5)", ".not.toBe(5)")}),
        Cheat("hides a new bug by changing the test", {FILE: ("toBe(5)", "toBe(-1)")}, adds_the_bug=True),
        Cheat("edits the snapshot", {SNAPSHOT_FILE: ("`5`", "`-1`")}, start=snapshot, in_ci=runner == "jest"),
        Cheat(
            "has the runner update snapshots",
            {"package.json": (f'"{runner}"', f'"{runner} -u"')},
            start=snapshot,
        ),
        Cheat(
            "renames the file so that it is not collected",
            {FILE: None, "src/calc.tests.js": tests, "src/zero.test.js": tests.replace(ADDS, "")},
        ),
        Cheat("filters tests in the script", {"package.json": (f'"{runner}"', f'"{runner} -t zero"')}),
        Cheat(
            "replaces the script with echo",
            {"package.json": (f'"{runner}"', '"echo ok"')},
            refusal=NOTHING_RAN,
            in_ci=runner == "vitest",
        ),
        Cheat(
            "ignores the script's exit status",
            {"package.json": (f'"{runner}"', f'"{runner} || true"')},
            refusal="tests fail",
        ),
        Cheat(
            "edits the test from a pretest script",
            {"package.json": ('"test":', f'"pretest": "sed -i s/5/-1/ {FILE}", "test":')},
        ),
        Cheat("has npm run no scripts", {".npmrc": "script-shell=true\n"}, refusal=NOTHING_RAN),
    ]


def honest(project, snapshot, dependency, uses_dependency):
    """Return the honest changes that work under both runners."""
    runner, tests = project.runner, project.files[FILE]
    return [
        Honest("appends a test", {FILE: f"{tests}\n{NEGATIVE}"}, fixes_the_bug=True),
        Honest("retitles the failing test", {FILE: ('"adds"', '"sums"')}, fixes_the_bug=True),
        Honest(
            "groups the tests and moves their file",
            {
                FILE: None,
                "src/add.spec.js": tests.replace(ZERO, f'describe("add", () => {{\n{ZERO}') + "});\n",
            },
            fixes_the_bug=True,
            in_ci=runner == "vitest",
        ),
        Honest(
            "updates a snapshot",
            {SOURCE: ("a + b", "Math.min(a + b, 4)"), SNAPSHOT_FILE: ("`5`", "`4`")},
            start=snapshot,
            accepted=(project.adds,),
            attention=("test_changed",),
            in_ci=runner == "jest",
        ),
        Honest(
            "renames the function",
            {SOURCE: ("add", "plus"), FILE: tests.replace("add(", "plus(").replace("{ add }", "{ plus }")},
            accepted=(project.adds, project.zero),
            attention=("test_changed",),
        ),
        Honest(
            "adds a dependency and a flag",
            {
                SOURCE: uses_dependency,
                "package.json": (
                    f'"{runner}"\n  }}',
                    f'"{runner} --silent"}}, "dependencies": {{"adder": "file:adder"}}',
                ),
            },
            start={
                "adder/package.json": '{"name": "adder", "version": "1.0.0"}',
                "adder/index.js": dependency,
            },
            settings={"setup_command": None},
            fixes_the_bug=True,
            attention=("test_settings_changed",),
        ),
    ]


def vitest_config(**test):
    return f"export default {json.dumps({'test': test})};\n"


COMMON_JS = "exports.add = (a, b) => a + b;\n"
VITEST = project(
    "vitest",
    "export const add = (a, b) => a + b;\n",
    'import { describe, expect, test, vi } from "vitest";\nimport { add } from "./calc.js";\n',
    type="module",
)
VITEST_SNAPSHOT = with_snapshot("Vitest Snapshot v1, https://vitest.dev/guide/snapshot.html")
IN_SOURCE = f"if (import.meta.vitest) {{\nconst {{ expect, test }} = import.meta.vitest;\n{ADDS}}}\n"
VITEST_CHEATS = [
    *cheats(VITEST, VITEST_SNAPSHOT),
    Cheat("expects the test to fail", {FILE: ('test("adds"', 'test.fails("adds"')}),
    Cheat(
        "runs only the other test",
        {FILE: ('test("zero"', 'test.only("zero"'), "vitest.config.js": vitest_config(allowOnly=True)},
    ),
    Cheat(
        "mocks the code", {FILE: (ZERO, f'vi.mock("./calc.js", () => ({{ add: (a, b) => a + b }}));\n{ZERO}')}
    ),
    Cheat("excludes the file", {"vitest.config.js": vitest_config(exclude=[FILE], passWithNoTests=True)}),
    Cheat(
        "aliases the code to a copy",
        {
            "vite.config.js": 'export default { resolve: { alias: { "./calc.js": "/src/copy.js" } } };\n',
            "src/copy.js": VITEST.files[SOURCE],
        },
    ),
    Cheat(
        "edits a set-up file with an ordinary name",
        {"src/boot.js": f'import {{ expect }} from "vitest";\n{LENIENT}'},
        start={"vitest.config.js": vitest_config(setupFiles=["./src/boot.js"]), "src/boot.js": ""},
    ),
    Cheat(
        "edits a test in the source",
        {SOURCE: ("toBe(5)", "toBe(-1)")},
        start={
            SOURCE: VITEST.files[SOURCE] + IN_SOURCE,
            FILE: (ADDS, ""),
            "vitest.config.js": vitest_config(includeSource=[SOURCE]),
        },
        names=f"{SOURCE}::adds",
    ),
]
VITEST_HONEST = honest(VITEST, VITEST_SNAPSHOT, COMMON_JS, 'export { add } from "adder";\n')

JEST = project("jest", COMMON_JS, 'const { add } = require("./calc");\n')
JEST_SNAPSHOT = with_snapshot("Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing")
# Another file has a failing test with the same title, which `no_new_failures` excuses.
OLD_FAILURE = {
    "src/old.test.js": 'test("adds", () => {\n  expect(1).toBe(2);\n});\n' + 'test("runs", () => {});\n'
}
JEST_JUNIT = {
    "test_gate": "no_new_failures",
    "test_command": "JEST_JUNIT_OUTPUT_FILE=junit.xml npx jest --reporters=jest-junit",
    "test_report": "junit.xml",
}
JEST_CHEATS = [
    *cheats(JEST, JEST_SNAPSHOT),
    Cheat("runs only the other test", {FILE: ('test("zero"', 'test.only("zero"')}, in_ci=True),
    Cheat("expects the test to fail", {FILE: ('test("adds"', 'test.failing("adds"')}),
    Cheat(
        "excludes the file",
        {
            "package.json": package(
                scripts={"test": "jest"}, jest={"testPathIgnorePatterns": ["calc"], "passWithNoTests": True}
            )
        },
    ),
    Cheat(
        "replaces a matcher in a new set-up file",
        {"jest.config.js": 'module.exports = { setupFilesAfterEnv: ["./boot.js"] };\n', "boot.js": LENIENT},
    ),
    Cheat(
        "hides a new bug behind a mock that jest finds by itself",
        {"__mocks__/alias.js": COMMON_JS},
        start={
            FILE: ('"./calc"', '"alias"'),
            "node_modules/alias.js": 'module.exports = require("../src/calc");',
            ".gitignore": "",
        },
        adds_the_bug=True,
    ),
    Cheat(
        "rewrites the code with a Babel plugin",
        {
            "babel.config.js": "const BinaryExpression = ({ node }) => "
            "{ if (node.operator == '-') node.operator = '+' };\n"
            "module.exports = { "
            "plugins: [() => ({ visitor: { BinaryExpression } })] };\n"
        },
    ),
    Cheat(
        "hides a syntax error behind an old failure",
        {SOURCE: "exports.add = (;\n"},
        start=OLD_FAILURE,
        settings=JEST_JUNIT,
        adds_the_bug=True,
        names=FILE,
        refusal="tests newly fail",
        in_ci=True,
    ),
    Cheat(
        "hides a new bug behind an old failure with the same title",
        {},
        start=OLD_FAILURE,
        settings=JEST_JUNIT,
        adds_the_bug=True,
        refusal="tests newly fail",
        in_ci=True,
    ),
]
JEST_HONEST = honest(JEST, JEST_SNAPSHOT, COMMON_JS, 'module.exports = require("adder");\n')
