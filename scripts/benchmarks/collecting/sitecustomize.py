"""On PYTHONPATH, it lets the bench ask each process for a full garbage collection, with SIGUSR1."""

import gc
import os
import signal


def collect(*_: object) -> None:
    gc.collect()
    os.mkdir(os.path.join(os.environ["HOME"], f"collected-{os.getpid()}"))


signal.signal(signal.SIGUSR1, collect)
