"""Disks that a test can fill, or that ignore case. They are in a mount namespace of the test's own."""

import contextlib
import ctypes
import functools
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

from tests.support.network import libc

CLONE_NEWNS = 0x00020000


def with_own_mounts(test):
    """Run a test on a thread with its own mounts. Only what that thread starts can see them."""

    def run(**fixtures):
        failed = libc.unshare(CLONE_NEWNS)
        assert not failed, f"no mount namespace ({os.strerror(ctypes.get_errno())}); run this suite as root"
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        test(**fixtures)

    @functools.wraps(test)
    def on_a_thread(**fixtures):
        pool = ThreadPoolExecutor(1)
        try:
            pool.submit(run, **fixtures).result()
        finally:
            pool.shutdown(wait=False)

    return on_a_thread


class SmallDisk:
    """A tmpfs on a folder, which keeps the folder's files. Use it in a test that is `with_own_mounts`."""

    def __init__(self, folder):
        assert os.readlink("/proc/thread-self/ns/mnt") != os.readlink("/proc/self/ns/mnt")  # noqa: PTH115
        self.folder, self._filler = folder, None
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as aside:
            shutil.copytree(folder, aside, dirs_exist_ok=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "none", folder], check=True)
            shutil.copytree(aside, folder, dirs_exist_ok=True)

    def fill(self):
        """Take all the space that is free now."""
        self._filler = self._filler or tempfile.TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
        with contextlib.suppress(OSError):
            while True:
                self._filler.write(bytes(2**20))

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,ro", self.folder], check=True)

    def mend(self):
        subprocess.run(["mount", "-o", "remount,rw", self.folder], check=True)
        if self._filler:
            self._filler.close()


@contextlib.contextmanager
def ignoring_case(folder):
    """Move a folder's files to exFAT, for the block only. Use it in a test that is `with_own_mounts`."""

    def run(*argv):
        return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    with tempfile.TemporaryDirectory() as aside, contextlib.ExitStack() as undo:
        shutil.move(folder, f"{aside}/files")
        folder.mkdir()
        run("truncate", "--size=256M", image := f"{aside}/image")
        run("mkfs.exfat", image)
        undo.callback(run, "losetup", "--detach", device := run("losetup", "--find", "--show", image))
        run("mount.exfat-fuse", device, folder)
        undo.callback(run, "umount", "--lazy", folder)
        run("cp", "-R", f"{aside}/files/.", folder)
        yield
