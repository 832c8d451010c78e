"""Why a test failed, read from its error and stack: an assertion, the code under test, or the test itself."""

import re
from collections.abc import Callable
from typing import Literal

# failed: an assertion. raised: the code under test. faulty: the test's own mistake, such as a misspelt name.
Cause = Literal["failed", "raised", "faulty", "hung"]

# How pytest, unittest, vitest, jest, `node --test` and JUnit begin the report of a failed assertion.
_ASSERTION = re.compile(
    r"assert\b|Failed: |(Error: )?expect[(.]"
    r"|[\w.]*(Assertion\w*Error|ComparisonFailure|MultipleFailuresError)\b"
)
# A runner's own time limit for one test.
_TIMED_OUT = re.compile(
    r"\A(Failed: Timeout\b|.{0,30}((Test|Hook|test) timed out (in|after)|Exceeded timeout of) \d)"
    r"|^panic: test timed out",
    re.MULTILINE,
)
# This says more about what is installed than about the code.
_NOT_INSTALLED = re.compile(r".{0,40}(ModuleNotFoundError|Cannot find (module|package))")
_FRAME = re.compile(r"""(?:^|[\s("])([^\s():"]{1,500}\.\w{1,6})(?::|", line )\d""")
_EARLIER_PYTHON_ERROR = re.compile(
    r"^(?:During handling of the above|The above exception was).*", re.MULTILINE
)
_GO_PANIC = re.compile(r"^(?:panic|fatal error): ", re.MULTILINE)
# Rust shows a failed `assert!` with a message as any other panic, so these are the panics that are none.
_RUST_MISTAKE = re.compile(
    r"^(index out of bounds|attempt to |called `\w+::unwrap|not (yet )?implemented)", re.M
)


def cause_of(trace: str, test_file: str, is_code: Callable[[str], bool]) -> Cause:
    """Return why a test in `test_file` failed. `is_code` says whether a frame's file is code under test."""
    if _TIMED_OUT.search(trace):
        return "hung"
    if test_file.endswith(".go"):
        if not (panic := _GO_PANIC.search(trace)):
            return "failed"
        stack = trace[panic.start() :]
    elif test_file.endswith(".rs"):
        stack = trace.partition("\n")[0]
        if not any(map(is_code, _FRAME.findall(stack))) and not _RUST_MISTAKE.search(trace):
            return "failed"
    elif _ASSERTION.match(trace):
        return "failed"
    elif _NOT_INSTALLED.match(trace):
        return "faulty"
    else:
        stack = _EARLIER_PYTHON_ERROR.split(trace)[-1]
    return "raised" if any(map(is_code, _FRAME.findall(stack))) else "faulty"
