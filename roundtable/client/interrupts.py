"""Counting Ctrl-C and similar signals, so that a command can end in an orderly way."""

import signal


class Interrupts:
    """The number of signals that have asked this command to end."""

    count = 0  # on the class, because a signal goes to the whole process

    def listen(self) -> None:
        """Count SIGINT, SIGTERM and SIGHUP from now on, in place of their usual effect."""
        for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # as under nohup
                signal.signal(signum, self._note)

    def _note(self, *_: object) -> None:
        Interrupts.count += 1
