"""Running an external program so that none of its processes outlives the call. No supervisor is needed."""

import contextlib
import importlib.util
import os
import selectors
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from roundtable_supervisor import system
from roundtable_supervisor.guardian import GRACE_S

CHECK_INTERVAL_S = 0.05
_PACKAGES = (importlib.util.find_spec(name) for name in ("roundtable_supervisor", "psutil"))
_FOLDERS = [str(Path(package.origin).parents[1]) for package in _PACKAGES if package and package.origin]
_GUARDIAN = f"import sys; sys.path += {_FOLDERS!r}; from roundtable_supervisor.guardian import main; main()"


def run_program(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None],
    check: Callable[[], None],
    stdin: bytes | int = b"",
    hold: Sequence[int] = (),
) -> int:
    """Run a program, stream its output to the callbacks, and return its exit status.

    As in a shell, 126 and 127 mean that the program could not start. `check` is called regularly. An
    exception from it, or from an output callback, ends the program's whole process tree. The descriptors in
    `hold` stay open until that tree is gone, so a lock among them stays held even if the caller is killed.

    `stdin` is the whole input, or a descriptor from which the program reads input as it arrives.
    """
    source, whole = (stdin, b"") if isinstance(stdin, int) else (subprocess.PIPE, stdin)
    with started_program(argv, cwd=cwd, env=env, stdin=source, hold=hold) as guardian:
        _pump(guardian, memoryview(whole), on_stdout, on_stderr, check)
    return exit_status(guardian)


@contextlib.contextmanager
def started_program(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: int = subprocess.PIPE,
    hold: Sequence[int] = (),
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program as `run_program` does, for a caller that serves the pipes itself.

    The program's process tree is ended after the block.
    """
    env, mark = system.with_new_mark(env) if system.is_portable() else (env, "")
    far_end, lifeline = os.pipe()
    try:
        guardian = subprocess.Popen(
            [sys.executable, "-IS", "-c", _GUARDIAN, str(far_end), " ".join(map(str, hold)), mark, *argv],
            cwd=cwd,
            env={**env, "PWD": str(cwd)},  # some programs trust an inherited PWD over the real one
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            pass_fds=(far_end, *hold),
            start_new_session=True,
        )
    except BaseException:
        os.close(lifeline)
        raise
    finally:
        os.close(far_end)
    with guardian:
        try:
            yield guardian
        finally:
            os.close(lifeline)
            if mark and (guardian.poll() or 0) < 0:  # it was killed
                from roundtable_supervisor.process_tree import ProcessTree

                ProcessTree(guardian.pid, mark).end(GRACE_S)


def exit_status(process: subprocess.Popen[bytes]) -> int:
    """Wait for a process, and return its exit status as a shell gives it."""
    code = process.wait()
    return code if code >= 0 else 128 - code


def _pump(
    guardian: subprocess.Popen[bytes],
    unsent: memoryview,
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None],
    check: Callable[[], None],
) -> None:
    """Feed stdin and read the output until the guardian exits: it holds the pipes open until then."""
    stdin, stdout, stderr = guardian.stdin, guardian.stdout, guardian.stderr
    assert stdout and stderr  # noqa: PT018
    with selectors.DefaultSelector() as selector:
        if stdin:
            os.set_blocking(stdin.fileno(), False)
            selector.register(stdin, selectors.EVENT_WRITE)
        selector.register(stdout, selectors.EVENT_READ, on_stdout)
        selector.register(stderr, selectors.EVENT_READ, on_stderr)
        while selector.get_map():
            check()
            gone = guardian.poll() is not None
            ready = selector.select(0 if gone else CHECK_INTERVAL_S)
            if gone and not ready:
                return  # a killed guardian's orphans may still hold the pipes
            for key, _ in ready:
                if stdin and key.fileobj is stdin:
                    try:
                        unsent = unsent[os.write(key.fd, unsent[: 2**16]) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                    if not unsent:
                        selector.unregister(stdin)
                        stdin.close()
                elif chunk := os.read(key.fd, 2**16):
                    key.data(chunk)
                else:
                    selector.unregister(key.fileobj)
