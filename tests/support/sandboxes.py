"""A Podman service of the tests' own, with small images. `scripts/install-containers` provides the parts.

Import the fixture `podman` into a conftest.py, and give commands `podman.env`, so that no test ever finds
the machine's own engine.
"""

import contextlib
import io
import os
import shutil
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support.waiting import until

DEBIAN_TREE = Path(__file__).parents[2] / ".tools/debian.tar"  # with python3, pytest and git
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
STORAGE = """[storage]
driver = "overlay"
graphroot = "{0}/graph"
runroot = "{0}/run"
"""
# runc and these ulimits also work under cgroups v1, and inside another container.
CONTAINERS = """[containers]
netns = "none"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[network]
network_config_dir = "{0}/net"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "{0}/tmp"
"""


class Podman:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="rt-podman-", dir="/tmp"))  # a socket's path must be short
        self.socket = self.folder / "api.sock"
        self.address = f"unix://{self.socket}"
        self.env = {"DOCKER_HOST": self.address}
        (self.folder / "storage.conf").write_text(STORAGE.format(self.folder))
        (self.folder / "containers.conf").write_text(CONTAINERS.format(self.folder))
        self.own_env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(self.folder),
            "CONTAINERS_CONF": str(self.folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(self.folder / "storage.conf"),
        }
        self._images = set()
        self.start()

    def start(self):
        with (self.folder / "service.log").open("a") as log:
            self._service = subprocess.Popen(
                ["podman", "system", "service", "--time=0", self.address],
                cwd=self.folder,  # it leaves a file there after an out-of-memory kill
                env=self.own_env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(self._answers, "Podman to listen")

    def stop(self):
        self._service.terminate()
        self._service.wait()

    def _answers(self):
        assert self._service.poll() is None, (self.folder / "service.log").read_text()
        with socket.socket(socket.AF_UNIX) as line:
            return line.connect_ex(str(self.socket)) == 0

    def run(self, *args, stdin=b""):
        done = subprocess.run(
            ["podman", *map(str, args)], cwd=self.folder, env=self.own_env, input=stdin, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def containers(self):
        return self.run("ps", "--all", "--format", "{{.Names}}").split()

    def debian(self):
        """Return the name of an image with python3, pytest and git."""
        if not DEBIAN_TREE.exists():
            pytest.skip("run scripts/install-containers")
        return self._imported("localhost/test-debian", DEBIAN_TREE)

    def busybox(self):
        """Return the name of an image with no Python."""
        busybox, archive = shutil.which("busybox", path=SYSTEM_PATH), io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tree:
            tree.add(os.path.realpath(busybox), "bin/busybox")
            for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                tree.addfile(link)
        return self._imported("localhost/test-busybox", "-", archive.getvalue())

    def _imported(self, name, source, stdin=b""):
        if name not in self._images:
            self.run("import", "--change", f"ENV PATH={SYSTEM_PATH}", source, name, stdin=stdin)
            self._images.add(name)
        return name

    def close(self):
        try:
            self.run("rm", "--all", "--force", "--time", "0")
            self.run("rmi", "--all", "--force")
        finally:
            self.stop()
            subprocess.run(["umount", self.folder / "graph/overlay"], env=self.own_env, capture_output=True)
            shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture(scope="session")
def podman():
    if not shutil.which("podman", path=SYSTEM_PATH):
        pytest.skip("run scripts/install-containers")
    with contextlib.closing(Podman()) as service:
        yield service


def offer_bwrap(project):
    """Put bubblewrap on the project's own PATH."""
    bwrap = shutil.which("bwrap")
    assert bwrap, "run scripts/install-containers bubblewrap"
    (project.bin / "bwrap").symlink_to(bwrap)
