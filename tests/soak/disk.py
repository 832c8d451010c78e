"""A disk for the soak's repository and store, which can be filled without filling a real one."""

import contextlib
import ctypes
import errno
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

CLONE_NEWNS = 0x20000
SIZE = "2g"  # a limit; only what is used takes memory


class Disk:
    """A tmpfs in a mount namespace of this process's own. Make it before any thread or service starts."""

    def __init__(self):
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS):
            why = os.strerror(ctypes.get_errno())
            raise SystemExit(f"The soak needs a mount namespace ({why}); run it as root")
        _mount("--make-rprivate", "/")

    @contextlib.contextmanager
    def holding(self, folder):
        """Move a folder's contents to the disk for the block. They are copied back afterwards."""
        self._folder = folder
        with _kept(folder):
            _mount("-t", "tmpfs", "-o", f"size={SIZE}", "none", folder)
        try:
            yield
        finally:
            with _kept(folder):
                subprocess.run(["umount", "--lazy", folder], check=True)

    @contextlib.contextmanager
    def full(self):
        """Leave no free space during the block. Yield a function that takes any space that has come free."""
        _mount("-o", f"remount,size={shutil.disk_usage(self._folder).used + 2**24}", self._folder)
        try:
            with tempfile.TemporaryFile(dir=self._folder, buffering=0) as filler:
                yield lambda: _fill(filler)
        finally:
            _mount("-o", f"remount,size={SIZE}", self._folder)


def _fill(file):
    try:
        while True:
            file.write(bytes(2**16))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


def _mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


@contextlib.contextmanager
def _kept(folder):
    """Keep what a folder shows across a mount or an unmount."""
    with tempfile.TemporaryDirectory() as aside:
        subprocess.run(["cp", "-a", f"{folder}/.", aside], check=True)
        yield
        for hidden in Path(folder).iterdir():
            shutil.rmtree(hidden) if hidden.is_dir() else hidden.unlink()
        subprocess.run(["cp", "-a", f"{aside}/.", folder], check=True)
