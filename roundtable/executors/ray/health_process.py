"""The process that `cluster_health` starts. It checks every node that a job could be placed on."""

import contextlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from roundtable.config.cluster import Needs
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.core.text import plural
from roundtable.doctor.finding import Finding
from roundtable.executors.ray import connection, tunnel
from roundtable.executors.ray.cluster_health import COMMAND_RESOURCES, TURN_RESOURCES, HealthRequest
from roundtable.executors.ray.messages import Examine, Job, Payload, release

Node = Mapping[str, Any]


def findings_for(request: HealthRequest) -> list[Finding]:
    """Join the cluster, check that it has the needed resources, and check each node."""
    cluster, needs = request.cluster, request.needs
    try:
        connection.join(cluster)
    except RoundtableError as error:
        return [Finding.from_error("cluster", error)]
    nodes = sorted(connection.nodes(), key=lambda node: node["NodeManagerAddress"])
    cpus = sum(node["Resources"].get("CPU", 0) for node in nodes)
    size = f"{plural(len(nodes), 'node')} with {cpus:g} CPUs at {cluster.settings.address}"
    findings = [Finding("cluster", "ok", size)]
    wanted = {name: TURN_RESOURCES | provider.resources for name, provider in needs.providers.items()}
    for_commands = COMMAND_RESOURCES | cluster.settings.resources
    for name, resources in [*wanted.items(), *[("tests", for_commands)] * needs.runs_commands]:
        if not any(_has(node, resources) for node in nodes):
            fix = "start one with `ray start --resources`, or change `resources`"
            findings.append(Finding(name, "problem", f"no node has the resources {resources}", fix))

    def needs_of(node: Node) -> Needs:
        """Return the part of the run's needs that this node has the resources for."""
        providers = {name: needs.providers[name] for name in wanted if _has(node, wanted[name])}
        runs_commands = needs.runs_commands and _has(node, for_commands)
        return needs.model_copy(update={"providers": providers, "runs_commands": runs_commands})

    with ThreadPoolExecutor(32) as pool:
        for found in pool.map(lambda node: _examine(request, node, needs_of(node)), nodes):
            findings += found
    return findings


def _has(node: Node, resources: Mapping[str, float]) -> bool:
    return all(node["Resources"].get(name, 0) >= amount for name, amount in resources.items())


def _examine(request: HealthRequest, node: Node, needs: Needs) -> list[Finding]:
    if not (needs.providers or needs.runs_commands):
        return []
    cluster, name = request.cluster, f"node {node['NodeManagerAddress']}"
    job = Job(config=cluster.job_config, work=Examine(needs=needs, is_thorough=request.is_thorough))
    try:
        with (
            connection.worker(cluster, {"CPU": 0}, lambda: None, node["NodeID"]) as handle,
            contextlib.ExitStack() as tunnels,
        ):
            address, payload = handle.offer(job, Redactor(request.secrets)).node, Payload()
            if needs.uses_table_tools and any(provider.has_tools for provider in needs.providers.values()):
                payload.tunnel = tunnels.enter_context(
                    tunnel.opened(cluster.settings, address, Path(os.devnull), "")
                )
            found = [Finding(**each) for each in handle.run_to_end(payload).value["findings"]]
    except (RoundtableError, OSError) as error:
        return [Finding.from_error(name, error)]
    named = [replace(finding, name=f"{finding.name} on {name}") for finding in found]
    return [Finding(name, "ok", f"Roundtable {release()}"), *named]
