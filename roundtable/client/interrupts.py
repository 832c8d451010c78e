"""Counting Ctrl-C and similar signals, so that a command can end in an orderly way."""

import contextlib
import signal
from collections.abc import Iterator


class Interrupts:
    """The number of signals that have asked this command to end."""

    count = 0  # on the class, because a signal goes to the whole process

    def listen(self) -> None:
        """Count SIGINT, SIGTERM and SIGHUP from now on, in place of their usual effect."""
        for signum in _signals():
            signal.signal(signum, self._note)

    @contextlib.contextmanager
    def raising(self) -> Iterator[None]:
        """Have those signals raise `KeyboardInterrupt` in the block, so that they can end a prompt."""
        before = {signum: signal.signal(signum, signal.default_int_handler) for signum in _signals()}
        try:
            yield
        finally:
            for signum, handler in before.items():
                signal.signal(signum, handler)

    def _note(self, *_: object) -> None:
        Interrupts.count += 1


def _signals() -> list[signal.Signals]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])]
