"""Checking a cluster before a run. The check has its own process, in case Ray hangs or exits."""

import importlib.util
import json
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from roundtable.config.cluster import Cluster, Needs
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import Redactor, basic_environment
from roundtable.core.text import keep_end
from roundtable.doctor.finding import Finding
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.programs import run_program

# A turn mostly waits, and must not reserve the CPUs needed by the tests that it asks for. Its share is above
# zero so that Ray does not place it on a head node that has no CPUs.
TURN_RESOURCES, COMMAND_RESOURCES = {"CPU": 0.01}, {"CPU": 0.5}
TIMEOUT_S = 180  # enough for Ray Client to fail twice, at a minute each


class HealthRequest(BaseModel):
    """What the checking process reads from its stdin: the cluster, and what the run needs from it."""

    model_config = ConfigDict(hide_input_in_errors=True)

    cluster: Cluster
    needs: Needs
    secrets: dict[str, str]
    is_thorough: bool


def require_healthy(cluster: Cluster, needs: Needs, env: Mapping[str, str], redact: Redactor) -> list[str]:
    """Check the cluster. Raise a `ConfigError` for the first problem found, or else return the warnings."""
    findings = check_cluster(cluster, needs, env, redact, is_thorough=False)
    for finding in findings:
        if finding.status == "problem":
            where = "" if finding.name == "cluster" else f"{finding.name}: "
            raise ConfigError(f"{where}{finding.detail}", fix=finding.fix)
    return [f"{finding.name}: {finding.detail}" for finding in findings if finding.status == "warning"]


def check_cluster(
    cluster: Cluster, needs: Needs, env: Mapping[str, str], redact: Redactor, *, is_thorough: bool
) -> list[Finding]:
    """Check that the cluster and its nodes can do the jobs in `needs`, and return the findings."""
    if not importlib.util.find_spec("ray"):
        return [
            Finding("cluster", "problem", "Ray is not installed", "install Roundtable with its extra `ray`")
        ]
    request = HealthRequest(cluster=cluster, needs=needs, secrets=redact.secrets, is_thorough=is_thorough)
    stdout, stderr, give_up_at = bytearray(), bytearray(), awake_time() + TIMEOUT_S

    def check() -> None:
        if awake_time() > give_up_at:
            raise TimeoutError

    try:
        run_program(
            [sys.executable, "-m", __name__],
            cwd=Path("/"),
            env=basic_environment(env, also=r"PYTHON\w+|RAY_\w+"),
            stdin=request.model_dump_json().encode(),
            on_stdout=stdout.extend,
            on_stderr=stderr.extend,
            check=check,
        )
        return [Finding(**finding) for finding in json.loads(stdout)]
    except TimeoutError:
        problem = f"the cluster at {cluster.settings.address} did not answer within {TIMEOUT_S} s"
    except ValueError:
        problem = f"Ray ended without an answer: {keep_end(stderr.decode(errors='replace'), 400)}"
    return [Finding("cluster", "problem", redact(problem), "see what `ray status` says")]


if __name__ == "__main__":
    from roundtable.executors.ray.health_process import findings_for

    with os.fdopen(os.dup(1), "w") as ours:
        os.dup2(2, 1)  # Ray prints too
        json.dump(
            [asdict(each) for each in findings_for(HealthRequest.model_validate_json(sys.stdin.read()))], ours
        )
    os._exit(0)  # skip Ray's slow shutdown
