"""A real Ray cluster on this machine, with no route out. Its workers cannot see the coordinator's files."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from roundtable_supervisor.locks import socket_directory
from tests.support.network import no_network
from tests.support.project import TOOLS
from tests.support.waiting import processes_with_home, until

NODES_KEY = "sk-node-fedcba9876543210"
HEAD, CLIENTS = "127.0.0.1:6379", "ray://127.0.0.1:10001"
# The token is this suite's own, for a cluster that nothing else can reach.
RAYS_OWN = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "0123456789abcdef" * 4,
}
# Ray's own patience with a silent node is about half a minute.
PROMPT = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 1000,
    "health_check_failure_threshold": 3,
}
_HIDING = (
    'while [ "$1" != -- ]; do mount -t tmpfs -o mode=700 none "$1" || exit; shift; done; shift; exec "$@"'
)


class Node:
    def __init__(self, cluster, number, flags, env):
        self.address, self.home = f"127.0.0.{number}", cluster.folder / f"node-{number}"
        self.home.mkdir()
        self.env = RAYS_OWN | {"HOME": str(self.home), "PATH": str(cluster.bin), "LANG": "C.UTF-8"} | env
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
        start += [f"--node-ip-address={self.address}", f"--object-store-memory={2**28}", *flags]
        start += [f"--min-worker-port={11000 + 500 * number}", f"--max-worker-port={11499 + 500 * number}"]
        if number > 1:
            # The engine runs outside this namespace, and has to find the sockets that it mounts.
            hidden = cluster.hidden[:1] if "DOCKER_HOST" in env else cluster.hidden
            start = [
                shutil.which("unshare"),
                "--mount",
                "sh",
                "-c",
                _HIDING,
                "sh",
                *hidden,
                "--",
                *start,
            ]
        self._log = self.home / "ray.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                start,
                cwd=self.home,
                env=self.env | {"PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def is_up(self):
        assert self._process.poll() is None, self._log.read_text()
        return "Ray runtime started" in self._log.read_text()

    @property
    def processes(self):
        """The node's processes, found by descent, as Ray's workers overwrite their environments."""
        with contextlib.suppress(psutil.NoSuchProcess):
            own = psutil.Process(self._process.pid)
            return {own, *own.children(recursive=True), *processes_with_home(self.home)}
        return set(processes_with_home(self.home))

    def running(self, words):
        found = []
        for process in self.processes:
            with contextlib.suppress(psutil.Error):
                found += [process] * (words in " ".join(process.cmdline()))
        return found

    def kill(self):
        """Kill all of the node's processes at once, as a power cut would."""
        processes = self.processes
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(process)
        self._process.wait()


class Cluster:
    def __init__(self, hidden):
        self.folder = Path(tempfile.mkdtemp(prefix="rt-ray-", dir="/tmp"))  # a socket's path must be short
        self.hidden, self.bin = [hidden, socket_directory("roundtable", hidden).parent], self.folder / "bin"
        self.bin.mkdir()
        for tool in filter(None, map(shutil.which, [*TOOLS.split(), "bash", "mount", "bwrap"])):
            (self.bin / Path(tool).name).symlink_to(tool)
        (self.bin / "python3").symlink_to(os.path.realpath(sys.executable))
        self._numbers, self.nodes = itertools.count(1), []

    def begin(self):
        """Start the head node, which takes no jobs."""
        flags = ["--head", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={self.folder}/ray"]
        # With gRPC's fork handlers on, the server that Ray Client forks for a driver now and then dies.
        self._start([*flags, f"--system-config={json.dumps(PROMPT)}"], {"GRPC_ENABLE_FORK_SUPPORT": "0"})

    def add(self, resources=None, **env):
        flags = [f"--address={HEAD}", "--num-cpus=1", f"--resources={json.dumps(resources or {})}"]
        own = {"FAKE_KEY": NODES_KEY, "GIT_CONFIG_NOSYSTEM": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        own["RAY_worker_niceness"] = "0"  # at Ray's 15, the tests that run beside these starve them
        return self._start(flags, own | env)

    def _start(self, flags, env):
        self.nodes.append(node := Node(self, next(self._numbers), flags, env))
        until(node.is_up, "a Ray node to start", timeout=120)
        return node

    @property
    def workers(self):
        return self.nodes[1:]

    def running(self, words):
        return [process for node in self.nodes for process in node.running(words)]

    def take(self, project, address=HEAD):
        """Configure a project to send its jobs to this cluster, and take away its own key."""
        project.config["executor"] = {"kind": "ray", "address": address}
        project.env |= RAYS_OWN
        project.env.pop("FAKE_KEY", None)

    def close(self):
        for node in reversed(self.nodes):
            node.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


@contextlib.contextmanager
def a_cluster(hidden):
    """Start a cluster in a new network namespace, which this thread is in until the cluster is closed.

    The nodes cannot see `hidden`, the folder that the coordinator works in.
    """
    with no_network(), contextlib.closing(Cluster(hidden)) as cluster:
        cluster.begin()
        yield cluster
