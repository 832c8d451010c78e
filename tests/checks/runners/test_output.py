"""Output that the installed toolchains do not give on demand, played back by a script in their place."""

import json
import random

import pytest

RUNNING = "     Running unittests src/lib.rs (target/debug/deps/a-0123456789abcdef)\n\nrunning 9 tests\n"


@pytest.fixture
def replay(project, suite):
    def run(command, output, status, files):
        program = project.bin / command.split()[0]
        (project.root / "output").write_bytes(output.encode(errors="surrogateescape"))
        program.write_text(f"#!/bin/sh\ncat {project.root}/output\nexit {status}\n")
        program.chmod(0o755)
        return suite(command, files)

    return run


def go_events(*events):
    keys = ("Action", "Test", "Output")
    return "".join(
        json.dumps({"Package": "m", **dict(zip(keys, each, strict=False))}) + "\n" for each in events
    )


@pytest.mark.parametrize("seed", range(4))
def test_what_rust_tests_print_does_not_change_their_outcomes(replay, seed):
    chance = random.Random(seed)
    noise = ["", "ok\n", "no newline", "\n", "caf\udce9\n", "\x1b[32m", '{"reason": 1}\n', "error: no\n"]
    noise += ["\n     Running `target/debug/a`\n"]  # from a test that starts `cargo run`
    tests = {f"m::t{number}": chance.choice(["ok", "ok", "FAILED"]) for number in range(20)} | {"z": "FAILED"}
    lines = (
        f"{chance.choice(noise)}test {name} ... {chance.choice(noise)}{end}\n" for name, end in tests.items()
    )
    failures = "".join(f"    {name}\n" for name, end in tests.items() if end == "FAILED")
    ending = f"\nfailures:\n\nfailures:\n{failures}\ntest result: FAILED.\n"
    text = '{"reason":"build-finished"}\n' + RUNNING + "".join(lines) + ending
    run = replay("cargo test -- --nocapture", text, 101, {"src/lib.rs": ""})
    expected = {f"src/lib.rs::{name}": "passed" if end == "ok" else "failed" for name, end in tests.items()}
    assert (run.outcomes, run.stopped_early) == (expected, False)


def test_rust_doc_tests_are_numbered_by_their_lines_not_by_when_they_end(replay):
    lines = [
        "src/lib.rs - A<T>::f (line 100) ... FAILED",
        "src/lib.rs - A<T>::f (line 9) - compile fail ... ok",
    ]
    text = "   Doc-tests a\n\nrunning 2 tests\n" + "".join(f"test {line}\n" for line in lines)
    run = replay("cargo test", text + "test result: FAILED.\n", 101, {"src/lib.rs": ""})
    assert run.outcomes == {"src/lib.rs::A<T>::f (doc)": "passed", "src/lib.rs::A<T>::f (doc) #2": "failed"}


def test_before_go_1_24_a_package_that_does_not_build_has_no_event(replay):
    run = replay("go test", "# m\n./a.go:1:1: no\nFAIL\tm [build failed]\n", 1, {"go.mod": "module m\r\n"})
    assert (run.outcomes, run.unloaded) == ({"m": "failed"}, ["m"])


def test_a_go_package_that_fails_after_its_tests_pass_and_an_address_in_a_name(replay):
    events = go_events(
        ("pass", "TestA/0xc000012345"),
        ("pass", "TestA/0xc000054321"),
        ("output", "", "PASS\n"),
        ("output", "", "a goroutine leaked\n"),
        ("fail",),
    )
    run = replay("go test -json", events, 1, {"go.mod": "module m\n"})
    assert run.outcomes == {"m::TestA/0x": "passed", "m::TestA/0x #2": "passed", "m": "failed"}
    assert (run.first_error, run.stopped_early, run.output) == ("m: a goroutine leaked", False, events)


def test_go_with_failfast_has_stopped_early(replay):
    events = go_events(("fail", "TestA"), ("output", "", "FAIL\n"), ("fail",))
    assert replay("go test -failfast", events, 1, {"go.mod": "module m\n"}).stopped_early


@pytest.mark.parametrize(
    ("pom", "status", "outcomes"), [("", 0, {}), ("", 1, None), ("<reportsDirectory>", 0, None)]
)
def test_a_silent_maven_with_no_reports_has_no_tests_unless_they_may_be_elsewhere(
    replay, pom, status, outcomes
):
    assert replay("mvn -q test", "", status, {"pom.xml": pom}).outcomes == outcomes


def test_mavens_exit_status_never_decides_once_it_was_told_to_ignore_failures(replay):
    files = {"pom.xml": "<module>a</module>"}
    assert replay("mvn test", "[ERROR] There are test failures.\n", 0, files).named("failed")
    broken = "mvn test; mkdir -p target/surefire-reports; echo '<' > target/surefire-reports/a.xml"
    assert "is not valid XML" in (run := replay(broken, "", 0, None)).first_error
    assert run.named("failed")


@pytest.mark.parametrize("runner", ["pytest", "unittest", "node", "go", "cargo"])
def test_a_damaged_result_file_is_named(suite, runner):
    run = suite(f"echo '[' > \"$ROUNDTABLE_HOOKS/results/1.{runner}.json\"", {"a": ""})
    assert (run.outcomes, f"1.{runner}.json was not read" in run.first_error) == (None, True)
