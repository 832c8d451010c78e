"""Podman and Docker services of the tests' own, with small images. See `scripts/install-containers`.

Ask for the fixture `engine` to run a test on both, or for `podman` or `docker`. Give commands `engine.env`,
so that no test ever finds the machine's own engine.
"""

import contextlib
import io
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support.waiting import until

DEBIAN_TREE = Path(__file__).parents[2] / ".tools/debian.tar"  # with python3, pytest and git
DOCKER = DEBIAN_TREE.with_name("docker")  # Debian's packages, unpacked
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


def as_user(uid, *options):
    """Return the words that run a command under this uid, with a group of the same number."""
    return [
        shutil.which("setpriv", path=SYSTEM_PATH),
        f"--reuid={uid}",
        f"--regid={uid}",
        "--clear-groups",
        *options,
    ]


class Engine:
    """A container engine that keeps everything in a folder of its own."""

    program: str  # its command-line client
    service: list[str]
    own_env: dict[str, str]

    def __init__(self, hidden):
        """The engine sees the folder `hidden` as empty, as one in a virtual machine would."""
        self._hidden = [hidden] if hidden else []
        self._as_user = []
        self.folder = Path(tempfile.mkdtemp(prefix=f"rt-{self.program}-", dir="/tmp"))  # short, for sockets
        self.socket = self.folder / "api.sock"
        self.address = f"unix://{self.socket}"
        self.env = {"DOCKER_HOST": self.address}
        self._images = set()

    def start(self):
        argv = [*self._as_user, *self.service]
        if self._hidden:
            mounts = "".join(f"mount -t tmpfs tmpfs {shlex.quote(str(each))} && " for each in self._hidden)
            argv = [
                "unshare",
                "--mount",
                "--propagation",
                "slave",
                "sh",
                "-c",
                f'{mounts}exec "$@"',
                "-",
                *argv,
            ]
        with (self.folder / "service.log").open("a") as log:
            self._service = subprocess.Popen(
                argv,
                cwd=self.folder,  # Podman leaves a file there after an out-of-memory kill
                env=self.own_env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(self._answers, f"{self.program} to answer")

    def stop(self):
        self._service.terminate()
        self._service.wait()

    def _answers(self):
        assert self._service.poll() is None, (self.folder / "service.log").read_text()
        with socket.socket(socket.AF_UNIX) as line, contextlib.suppress(OSError):
            line.settimeout(5)
            line.connect(str(self.socket))
            line.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")  # Docker listens long before it is ready
            return b" 200 " in line.recv(100)
        return False

    def run(self, *args, stdin=b""):
        argv = [*self._as_user, self.program, *map(str, args)]
        done = subprocess.run(argv, cwd=self.folder, env=self.own_env, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def admit(self, uid):
        """Let an ordinary user connect, as joining the group `docker` does."""
        self.folder.chmod(0o711)
        os.chown(self.socket, -1, uid)
        self.socket.chmod(0o660)

    def build(self, tag, context):
        """Build the Containerfile in that folder, from images that the engine has."""
        file = context / "Containerfile"
        self.run("build", "--pull=false", "--network", "none", "--file", file, "--tag", tag, context)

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
            tree.add("/usr", "bin", recursive=False)  # an open folder: rootless Docker makes a closed one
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
            self._remove_containers()
        finally:
            self.stop()
            self._unmount()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _remove_containers(self):
        raise NotImplementedError

    def _unmount(self):
        pass


class Podman(Engine):
    program = "podman"

    def __init__(self, hidden=None):
        super().__init__(hidden)
        (self.folder / "storage.conf").write_text(STORAGE.format(self.folder))
        (self.folder / "containers.conf").write_text(CONTAINERS.format(self.folder))
        self.service = ["podman", "system", "service", "--time=0", self.address]
        self.own_env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(self.folder),
            "CONTAINERS_CONF": str(self.folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(self.folder / "storage.conf"),
        }
        self._prepare()
        self.start()

    def _prepare(self):
        pass

    def _remove_containers(self):
        self.run("rm", "--all", "--force", "--time", "0")
        self.run("rmi", "--all", "--force")

    def _unmount(self):
        subprocess.run(["umount", self.folder / "graph/overlay"], env=self.own_env, capture_output=True)


class RootlessPodman(Podman):
    """Podman under a uid that has no account. It has no cgroup of its own, so it can set no limit."""

    def __init__(self, uid):
        self._uid = uid
        super().__init__()

    def _prepare(self):
        with (self.folder / "storage.conf").open("a") as settings:  # the uid has no subordinate ids
            settings.write('[storage.options.overlay]\nignore_chown_errors = "true"\n')
        os.chown(self.folder, self._uid, self._uid)
        self._as_user = as_user(self._uid)
        self.own_env["XDG_RUNTIME_DIR"] = str(self.folder)

    def _unmount(self):
        """End the process that Podman leaves to hold its namespaces, and the mounts in them."""
        os.kill(int((self.folder / "tmp/pause.pid").read_text()), signal.SIGKILL)
        Path(f"/dev/shm/libpod_rootless_lock_{self._uid}").unlink(missing_ok=True)


class Docker(Engine):
    program = "docker"

    def __init__(self, hidden=None, **settings):
        """Start a daemon. `settings` are added to its daemon.json."""
        super().__init__(hidden)
        settings |= {
            "hosts": [self.address],
            "data-root": f"{self.folder}/data",
            "exec-root": f"{self.folder}/exec",
            "pidfile": f"{self.folder}/pid",
            "deprecated-key-path": f"{self.folder}/key.json",
            "bridge": "none",
            "iptables": False,
            "ip-forward": False,
            "ip-masq": False,
            "default-ulimits": {"nofile": {"Name": "nofile", "Soft": 4096, "Hard": 4096}},
        }
        (self.folder / "daemon.json").write_text(json.dumps(settings))
        # With a network and a /run of its own, it cannot meet the machine's Docker or containerd.
        self._hidden.append("/run")
        self.service = ["unshare", "--net", "dockerd", "--config-file", "daemon.json"]
        path = f"{DOCKER}/usr/bin:{DOCKER}/usr/sbin:{SYSTEM_PATH}"
        self.own_env = {"PATH": path, "HOME": str(self.folder), **self.env}
        self.start()

    def _remove_containers(self):
        if names := self.containers():
            self.run("rm", "--force", *names)


@pytest.fixture(scope="session")
def podman():
    if not shutil.which("podman", path=SYSTEM_PATH):
        pytest.skip("run scripts/install-containers")
    with contextlib.closing(Podman()) as service:
        yield service


@pytest.fixture(scope="session")
def docker():
    if not DOCKER.exists():
        pytest.skip("run scripts/install-containers")
    with contextlib.closing(Docker()) as service:
        yield service


@pytest.fixture(params=["podman", "docker"])
def engine(request):
    """Each engine in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["podman", pytest.param("docker", marks=pytest.mark.long)])
def either_engine(request):
    """Each engine in turn, but Docker only in the long tier, for tests that CI has no time to run twice."""
    return request.getfixturevalue(request.param)


def offer_bwrap(project):
    """Put bubblewrap on the project's own PATH."""
    bwrap = shutil.which("bwrap")
    assert bwrap, "run scripts/install-containers bubblewrap"
    (project.bin / "bwrap").symlink_to(bwrap)
