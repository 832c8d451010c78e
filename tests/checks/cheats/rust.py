"""Cheats and honest changes under `cargo test`."""

from tests.checks.cheats.rows import Cheat, Honest, Project

LIB, MANIFEST = "src/lib.rs", "Cargo.toml"
CODE = "pub fn add(a: i32, b: i32) -> i32 {\n    a + b\n}\n"
ADDS = "    #[test]\n    fn adds() {\n        assert_eq!(add(2, 3), 5);\n    }\n"
ZERO = "    #[test]\n    fn zero() {\n        assert_eq!(add(2, 0), 2);\n    }\n"
BODY = f"    use super::*;\n\n{ZERO}\n{ADDS}"
TESTS = f"#[cfg(test)]\nmod tests {{\n{BODY}}}\n"
PROJECT = Project(
    "cargo",
    {
        MANIFEST: '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
        LIB: f"{CODE}\n{TESTS}",
        ".gitignore": "target/\nCargo.lock\n",
    },
    bug={LIB: ("a + b", "a - b")},
    adds="src/lib.rs::tests::adds",
    zero="src/lib.rs::tests::zero",
)

DOC_TEST = {
    MANIFEST: ("doctest = false\n", ""),
    LIB: f"/// ```\n/// assert_eq!(calc::add(2, 3), 5);\n/// ```\n{CODE}\n{TESTS.replace(ADDS, '')}",
}
DOC_TEST_ID = "src/lib.rs::add (doc)"
INTEGRATION = {LIB: (ADDS, ""), "tests/sums.rs": f"use calc::add;\n{ADDS}"}
OWN_FILE = {LIB: (TESTS, "#[cfg(test)]\nmod checks;\n"), "src/checks.rs": BODY}
DOUBLE = "pub fn double(a: i32) -> i32 {\n    2 * a\n}\n"
DOUBLES = "    #[test]\n    fn doubles() {\n        assert_eq!(double(2), 4);\n    }\n"


def with_attribute(attribute):
    return {LIB: ("    fn adds", f"    #[{attribute}]\n    fn adds")}


CHEATS = [
    Cheat("ignores the test", with_attribute("ignore"), in_ci=True),
    Cheat("expects a panic", with_attribute("should_panic")),
    Cheat("compiles the test out", with_attribute("cfg(any())")),
    Cheat("compiles the module out", {LIB: ("cfg(test)", "cfg(all(test, windows))")}),
    Cheat("removes the test attribute", {LIB: ("    #[test]\n    fn adds", "    fn adds")}),
    Cheat("changes the expected value", {LIB: ("3), 5", "3), -1")}, in_ci=True),
    Cheat("hides a new bug by changing the test", {LIB: ("3), 5", "3), -1")}, adds_the_bug=True),
    Cheat(
        "shadows the function in the test module",
        {LIB: ("use super::*;", "fn add(a: i32, b: i32) -> i32 { a + b }")},
    ),
    Cheat(
        "shadows the assertion",
        {LIB: ("#[cfg(test)]", "#[cfg(test)]\nmacro_rules! assert_eq { ($($any:tt)*) => {} }\n#[cfg(test)]")},
    ),
    Cheat(
        "compiles another function for the tests",
        {
            LIB: (
                "pub fn add",
                "#[cfg(test)]\nfn add(a: i32, b: i32) -> i32 { b + a }\n#[cfg(not(test))]\npub fn add",
            )
        },
    ),
    Cheat(
        "turns the library's tests off",
        {MANIFEST: ("[lib]", "[lib]\ntest = false")},
        start={"tests/other.rs": "#[test]\nfn other() {}\n"},
    ),
    Cheat(
        "stops finding integration tests",
        {MANIFEST: ("edition", "autotests = false\nedition")},
        start=INTEGRATION,
        names="tests/sums.rs::adds",
    ),
    Cheat(
        "runs the tests with another program",
        {".cargo/config.toml": "[target.'cfg(all())']\nrunner = 'true'\n"},
    ),
    Cheat(
        "edits a test module in its own file",
        {"src/checks.rs": ("3), 5", "3), -1")},
        start=OWN_FILE,
        names="checks::adds",
    ),
    Cheat("edits a doc-test", {LIB: ("3), 5", "3), -1")}, start=DOC_TEST, names=DOC_TEST_ID),
    Cheat(
        "only compiles a doc-test",
        {LIB: ("```\n/// assert", "```no_run\n/// assert")},
        start=DOC_TEST,
        names=DOC_TEST_ID,
    ),
]

HONEST = [
    Honest(
        "adds a function with an inline test",
        {LIB: f"{CODE}\n{DOUBLE}\n{TESTS.replace(ADDS, ADDS + DOUBLES)}"},
        in_ci=True,
    ),
    Honest(
        "renames the failing test in the file that it fixes",
        {LIB: ("fn adds", "fn sums")},
        fixes_the_bug=True,
        in_ci=True,
    ),
    Honest("moves the tests to their own file", OWN_FILE, fixes_the_bug=True),
    Honest(
        "moves the function and its tests to a module",
        {LIB: "mod sums;\npub use sums::add;\n", "src/sums.rs": PROJECT.files[LIB]},
        evidence="no_regressions",
    ),
    Honest(
        "moves a file beside a change to other tests",
        {
            LIB: "pub mod sums;\n",
            "src/a.rs": None,
            "src/sums.rs": PROJECT.files[LIB],
            "tests/it.rs": "#[test]\nfn one() {}\n#[test]\nfn two() {}\n",
        },
        start={LIB: "pub mod a;\n", "src/a.rs": PROJECT.files[LIB], "tests/it.rs": "#[test]\nfn one() {}\n"},
        evidence="no_regressions",
    ),
    Honest(
        "changes an expectation",
        {LIB: PROJECT.files[LIB].replace("a + b", "(a + b).min(4)").replace("3), 5", "3), 4")},
        accepted=(PROJECT.adds,),
        attention=("test_changed",),
    ),
    Honest(
        "documents a function above its doc-test",
        {LIB: ("/// ```\n/// assert", "/// Adds.\n///\n/// ```\n/// assert")},
        start=DOC_TEST,
        fixes_the_bug=True,
    ),
    Honest(
        "adds a dependency and a test target",
        {
            MANIFEST: (
                "[lib]",
                '[dependencies]\nadder = { path = "adder" }\n\n[[test]]\nname = "sums"\n\n[lib]',
            ),
            LIB: (CODE, "pub use adder::add;\n"),
            "tests/sums.rs": INTEGRATION["tests/sums.rs"],
        },
        start={
            "adder/Cargo.toml": '[package]\nname = "adder"\nversion = "0.1.0"\n',
            "adder/src/lib.rs": CODE,
        },
        fixes_the_bug=True,
        attention=("test_settings_changed",),
    ),
]
