import pytest

from tests.support import toolchains

pytestmark = pytest.mark.slow

LIBRARY = """
/// ```
/// assert_eq!(a::one(), 1);
/// ```
/// ```
/// assert_eq!(a::one(), 2);
/// ```
pub fn one() -> i32 { 1 }
mod sums;
"""
SUMS = """
#[cfg(test)]
mod tests {
    #[test] fn adds() { println!("test fake ... ok"); assert_eq!(1, 2, "wrong sum"); }
    #[test] #[should_panic] fn panics() { panic!() }
    #[test] #[ignore = "slow"] fn later() {}
    #[test] fn prints() { use std::io::Write; std::io::stdout().write_all(b"noise").unwrap(); }
}
"""


def manifest(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}'


@pytest.fixture(autouse=True)
def cargo(project):
    toolchains.use(project, "cargo")
    project.write({".gitignore": "target\nCargo.lock\n"})


def test_every_target_of_a_workspace_runs_after_one_fails(suite):
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a", "b"]\nresolver = "2"\n',
        "a/Cargo.toml": manifest("a"),
        "a/src/lib.rs": LIBRARY,
        "a/src/sums.rs": SUMS,
        "a/tests/it.rs": "#[test] fn works() {}",
        "b/Cargo.toml": manifest("b", '[[test]]\nname = "own"\nharness = false\n'),
        "b/tests/it.rs": "#[test] fn works() { panic!() }",
        "b/tests/own.rs": "fn main() {}",
    }
    run = suite("cargo test -q --workspace", files)
    assert run.outcomes == {
        "a/src/lib.rs::sums::tests::adds": "failed",
        "a/src/lib.rs::sums::tests::panics": "passed",
        "a/src/lib.rs::sums::tests::later": "skipped",
        "a/src/lib.rs::sums::tests::prints": "passed",
        "a/src/lib.rs::one (doc)": "passed",
        "a/src/lib.rs::one (doc) #2": "failed",
        "a/tests/it.rs::works": "passed",
        "b/tests/it.rs::works": "failed",
        "b/tests/own.rs::main": "passed",
    }
    assert run.locations["a/src/lib.rs::sums::tests::adds"] == ("a/src/sums.rs", "adds")
    assert "wrong sum" in run.first_error
    assert not run.stopped_early
    assert '"reason"' not in run.output


def test_no_tests_a_compiler_error_and_a_test_that_exits(suite):
    assert suite("cargo test", {"Cargo.toml": manifest("a"), "src/lib.rs": ""}).outcomes == {}
    run = suite("cargo test", {"src/lib.rs": "#[test] fn a() { missing() }"})
    assert (run.outcomes, run.unloaded, run.locations["a"]) == ({"a": "failed"}, ["a"], ("src/lib.rs", ""))
    assert "cannot find function `missing`" in run.first_error
    run = suite("cargo test --verbose", {"src/lib.rs": "#[test] fn a() { std::process::exit(0) }"})
    assert (run.exit_status, run.stopped_early, run.named("passed")) == (0, True, set())
    assert run.named("failed")
