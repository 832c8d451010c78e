"""Makes a Python process run a full garbage collection on SIGUSR1, when this folder is on PYTHONPATH."""

import gc
import os
import signal


def collect(*_: object) -> None:
    gc.collect()
    os.mkdir(os.path.join(os.environ["HOME"], f"collected-{os.getpid()}"))


signal.signal(signal.SIGUSR1, collect)
