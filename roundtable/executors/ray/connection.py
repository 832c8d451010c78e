"""This process's connection to Ray, as a driver. Ray places each job and notices when its node dies."""

import contextlib
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from roundtable.config.cluster import Cluster
from roundtable.core.errors import ConfigError, NodeLost, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.core.text import duration, keep_end
from roundtable.executors.ray.messages import CacheState, Job, Payload, Progress, Result, release
from roundtable.executors.ray.worker import Worker
from roundtable_supervisor.clock import awake_time

# Ray reads these as it is imported.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}

PLACEMENT_TIMEOUT_S = 1800  # time enough for an autoscaler, or for a large bundle
SILENCE_TIMEOUT_S = 120  # to detect a worker that is stuck on a live node
STOP_TIMEOUT_S = 3
# By default a dying worker kills its children. Those are the guardian processes of `run_program`, which must
# outlive it in order to end the job's process tree.
_WORKER_RUNTIME_ENV = {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "false"}}
_BUILT_IN = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}

_joining, _joined = threading.Lock(), list[str]()


def join(cluster: Cluster) -> None:
    """Connect this process to the cluster, unless it is connected. A process can join only one cluster."""
    address = str(cluster.settings.address)
    with _joining:
        if _joined and _joined != [address]:
            raise ConfigError(
                f"this supervisor has joined the cluster at {_joined[0]}", fix="restart it to change that"
            )
        if not _joined:
            os.environ.update(cluster.variables)
            _require_listening(address)
            _init(address)
            _joined.append(address)


def _require_listening(address: str) -> None:
    """Raise a `ConfigError` at once if nothing listens at the address. Ray would retry for minutes."""
    try:
        if address != "auto":
            parts = urlsplit(address if "://" in address else f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise ConfigError(
            f"cannot reach a Ray cluster at {address} ({why})", fix="start it, or correct the address"
        ) from None


def _init(address: str, tries: int = 3) -> None:
    import ray

    try:
        # Ray puts our working folder first on each worker's import path.
        with _silence_stderr(), contextlib.chdir("/"):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:  # Ray raises many types, including plain `Exception`
        # Ray Client's proxy forks while gRPC's threads are at work, and now and then the child dies of it.
        if tries > 1 and "Initialization failure from server" in str(error):
            ray.shutdown()
            _init(address, tries - 1)
            return
        message = " ".join(keep_end(str(error), 600).split()).replace("; ", ", ")
        fix = "use ray://HOST:10001, or join this machine with `ray start --address=HOST:6379 --num-cpus=0`"
        if "version" in message.lower():
            fix = "install the same Ray and Python here as on the nodes"
        raise ConfigError(f"cannot join the Ray cluster at {address}: {message}", fix=fix) from None


@contextlib.contextmanager
def _silence_stderr() -> Iterator[None]:
    """Discard stderr during the block. Until Ray has a log file, it writes notices to the terminal."""
    with open(os.dup(2)) as terminal, open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), 2)


def nodes() -> list[dict[str, Any]]:
    """Return Ray's description of each live node."""
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


@contextlib.contextmanager
def worker(
    cluster: Cluster, resources: Mapping[str, float], check: Callable[[], None], node_id: str | None = None
) -> Iterator["WorkerHandle"]:
    """Start a worker for one job, on `node_id` or wherever Ray chooses, and yield a handle to it.

    Afterwards the worker is killed, along with its job's processes. Raises `NodeLost` if it dies first.
    """
    join(cluster)
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    options: dict[str, Any] = {_BUILT_IN[name]: resources[name] for name in resources.keys() & _BUILT_IN}
    options |= {
        "resources": {name: amount for name, amount in resources.items() if name not in _BUILT_IN},
        "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False) if node_id else "SPREAD",
        "runtime_env": _WORKER_RUNTIME_ENV,
    }
    handle = WorkerHandle(check, is_placed_by_ray=not node_id)
    try:
        handle.actor = ray.remote(Worker).options(**options).remote()
        yield handle
    except (RayError, ConnectionError) as error:
        if "ModuleNotFoundError" in str(error):
            missing = keep_end(str(error), 100).rpartition("ModuleNotFoundError: ")[2]
            raise ConfigError(
                f"a node cannot import Roundtable ({missing})", fix=f"install {release()} there"
            ) from None
        if isinstance(error, ConnectionError):  # Ray Client has given up, and does not try again
            _leave()
        raise NodeLost(f"its worker{handle.where} was lost ({type(error).__name__})") from None
    finally:
        with contextlib.suppress(Exception):  # the cluster may have gone
            ray.kill(handle.actor)


def _leave() -> None:
    import ray

    with _joining, contextlib.suppress(Exception):
        _joined.clear()
        ray.shutdown()


class WorkerHandle:
    """The coordinator's handle to one `Worker`. Call `offer` and then `run_to_end`."""

    def __init__(self, check: Callable[[], None], is_placed_by_ray: bool) -> None:
        self._check, self._is_placed_by_ray, self.where = check, is_placed_by_ray, ""
        self.actor: Any = None

    def offer(self, job: Job, redact: Redactor) -> CacheState:
        """Wait for the worker to be placed, send it the job, and return what its node has cached.

        Every job is sent through here, so this is where secrets are redacted from it.
        """
        try:
            node, its_release = self._await(self.actor.identify.remote(), PLACEMENT_TIMEOUT_S)
        except NodeLost:
            problem = f"no node took the job within {duration(PLACEMENT_TIMEOUT_S)}"
            raise RoundtableError(problem, fix="`ray status` shows what it waits for") from None
        self.where = f" on the node {node}"
        if its_release != release():
            problem = f"the node {node} has Roundtable {its_release}, and this machine has {release()}"
            raise ConfigError(problem, fix="install the same on both")
        answer = self._await(
            self.actor.accept.remote(redact.everywhere(job.model_dump(mode="json"))), PLACEMENT_TIMEOUT_S
        )
        if isinstance(answer, Result):
            raise self._failure(answer)
        assert isinstance(answer, CacheState)
        return answer

    def run_to_end(
        self, payload: Payload, on_progress: Callable[[Progress], None] = lambda _: None
    ) -> Result:
        """Send the payload, start the job and return its result, reporting progress meanwhile."""
        self._await(self.actor.begin.remote(payload), PLACEMENT_TIMEOUT_S)
        while not isinstance(update := self._await(self.actor.poll.remote(False), SILENCE_TIMEOUT_S), Result):
            on_progress(update)
        if update.problem:
            raise self._failure(update)
        return update

    def stop(self) -> Result | None:
        """Ask the job to stop, and return its result, or None if it fails or takes too long to stop."""
        from ray.exceptions import RayError

        self._check, give_up_at = lambda: None, awake_time() + STOP_TIMEOUT_S
        with contextlib.suppress(RayError, ConnectionError, NodeLost):
            while (left_s := give_up_at - awake_time()) > 0:
                if isinstance(update := self._await(self.actor.poll.remote(True), left_s), Result):
                    return None if update.problem else update
        return None

    def _failure(self, result: Result) -> RoundtableError:
        kind = ConfigError if result.is_misconfigured else RoundtableError
        message = f"{result.problem}\n({self.where.strip()})" if self._is_placed_by_ray else result.problem
        return kind(message, code=result.code)

    def _await(self, future: Any, timeout_s: float) -> Any:
        import ray

        give_up_at = awake_time() + timeout_s
        while True:
            self._check()
            if ray.wait([future], timeout=0.1)[0]:
                return ray.get(future)
            if awake_time() > give_up_at:
                raise NodeLost(f"its worker{self.where} has not answered for {duration(timeout_s)}")
