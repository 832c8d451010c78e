"""This process as a Ray driver. Placing a job, and noticing that its node has died, are Ray's."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from roundtable.config.cluster import Cluster
from roundtable.core.errors import ConfigError, NodeLost, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.core.text import duration, keep_end
from roundtable.executors.ray.messages import CacheState, Job, Payload, Progress, Result, release
from roundtable.executors.ray.worker import Worker

# Ray reads these as it is imported.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}

PLACING_S = 1800  # time enough for an autoscaler, or for a large bundle
SILENCE_S = 120  # of a worker that is stuck on a live node
LAST_WORD_S = 3
# By default a dying worker kills its children, and they are the guardians that would end its job's tree.
_WORKERS_ENVIRONMENT = {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "false"}}
_BUILT_IN = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}

_joining, _joined = threading.Lock(), list[str]()


def join(cluster: Cluster) -> None:
    address = str(cluster.settings.address)
    with _joining:
        if _joined and _joined != [address]:
            raise ConfigError(
                f"this supervisor has joined the cluster at {_joined[0]}; restart it to change that"
            )
        if not _joined:
            os.environ.update(cluster.variables)
            _require_listening(address)
            _init(address)
            _joined.append(address)


def _require_listening(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    try:
        if address != "auto":
            parts = urlsplit(address if "://" in address else f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise ConfigError(
            f"cannot reach a Ray cluster at {address} ({why}); start it, or mend the address"
        ) from None


def _init(address: str, tries: int = 3) -> None:
    import ray

    try:
        with _hushed(), contextlib.chdir("/"):  # Ray puts our folder first on each worker's import path
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:  # it raises half a dozen kinds, and plain `Exception`
        # Ray Client's proxy forks while gRPC's threads are at work, and now and then the child dies of it.
        if tries > 1 and "Initialization failure from server" in str(error):
            ray.shutdown()
            _init(address, tries - 1)
            return
        said = " ".join(keep_end(str(error), 600).split()).replace("; ", ", ")
        fix = "use ray://HOST:10001, or join this machine with `ray start --address=HOST:6379 --num-cpus=0`"
        if "version" in said.lower():
            fix = "install the same Ray and Python here as on the nodes"
        raise ConfigError(f"cannot join the Ray cluster at {address}: {said}; {fix}") from None


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """Until Ray has a log file, its core writes notices to the user's terminal."""
    with open(os.dup(2)) as terminal, open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), 2)


def nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


@contextlib.contextmanager
def worker(
    cluster: Cluster, resources: Mapping[str, float], check: Callable[[], None], node_id: str | None = None
) -> Iterator["WorkerHandle"]:
    """Afterwards it is killed, and its job's processes with it. Raises `NodeLost`."""
    join(cluster)
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    options: dict[str, Any] = {_BUILT_IN[name]: resources[name] for name in resources.keys() & _BUILT_IN}
    options |= {
        "resources": {name: amount for name, amount in resources.items() if name not in _BUILT_IN},
        "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False) if node_id else "SPREAD",
        "runtime_env": _WORKERS_ENVIRONMENT,
    }
    line = WorkerHandle(check, is_placed_by_ray=not node_id)
    try:
        line.actor = ray.remote(Worker).options(**options).remote()
        yield line
    except (RayError, ConnectionError) as error:
        if "ModuleNotFoundError" in str(error):
            missing = keep_end(str(error), 100).rpartition("ModuleNotFoundError: ")[2]
            raise ConfigError(
                f"a node cannot import Roundtable ({missing}); install {release()} there"
            ) from None
        if isinstance(error, ConnectionError):  # Ray Client has given up, and does not try again
            _leave()
        raise NodeLost(f"its worker{line.where} was lost ({type(error).__name__})") from None
    finally:
        with contextlib.suppress(Exception):  # the cluster may have gone
            ray.kill(line.actor)


def _leave() -> None:
    import ray

    with _joining, contextlib.suppress(Exception):
        _joined.clear()
        ray.shutdown()


class WorkerHandle:
    """To one worker."""

    def __init__(self, check: Callable[[], None], is_placed_by_ray: bool) -> None:
        self._check, self._is_placed_by_ray, self.where = check, is_placed_by_ray, ""
        self.actor: Any = None

    def offer(self, job: Job, redact: Redactor) -> CacheState:
        """The one way into a job, so the one place that has to keep keys out of it."""
        try:
            node, its_release = self._await(self.actor.identify.remote(), PLACING_S)
        except NodeLost:
            problem = (
                f"no node took the job within {duration(PLACING_S)}; `ray status` shows what it waits for"
            )
            raise RoundtableError(problem) from None
        self.where = f" on the node {node}"
        if its_release != release():
            problem = f"the node {node} has Roundtable {its_release}, and this machine has {release()}"
            raise ConfigError(f"{problem}; install the same on both")
        answer = self._await(
            self.actor.accept.remote(redact.everywhere(job.model_dump(mode="json"))), PLACING_S
        )
        if isinstance(answer, Result):
            raise self._failure(answer)
        assert isinstance(answer, CacheState)
        return answer

    def see_through(
        self, parcel: Payload, on_progress: Callable[[Progress], None] = lambda _: None
    ) -> Result:
        self._await(self.actor.begin.remote(parcel), PLACING_S)
        while not isinstance(news := self._await(self.actor.poll.remote(False), SILENCE_S), Result):
            on_progress(news)
        if news.problem:
            raise self._failure(news)
        return news

    def stop(self) -> Result | None:
        """Ends the job gently, for its last word."""
        from ray.exceptions import RayError

        self._check, give_up_at = lambda: None, time.monotonic() + LAST_WORD_S
        with contextlib.suppress(RayError, ConnectionError, NodeLost):
            while (left_s := give_up_at - time.monotonic()) > 0:
                if isinstance(news := self._await(self.actor.poll.remote(True), left_s), Result):
                    return None if news.problem else news
        return None

    def _failure(self, result: Result) -> RoundtableError:
        kind = ConfigError if result.is_misconfigured else RoundtableError
        return kind(f"{result.problem}\n({self.where.strip()})" if self._is_placed_by_ray else result.problem)

    def _await(self, future: Any, timeout_s: float) -> Any:
        import ray

        give_up_at = time.monotonic() + timeout_s
        while True:
            self._check()
            if ray.wait([future], timeout=0.1)[0]:
                return ray.get(future)
            if time.monotonic() > give_up_at:
                raise NodeLost(f"its worker{self.where} has not answered for {duration(timeout_s)}")
