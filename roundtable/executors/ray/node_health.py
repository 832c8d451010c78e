"""The checks that run on a node, to see whether it can do the jobs that may be placed on it."""

import shutil
from collections.abc import Callable

from roundtable.config.cluster import JobConfig
from roundtable.core.errors import RoundtableError
from roundtable.doctor.finding import Finding
from roundtable.executors.ray import tunnel
from roundtable.executors.ray.machine import Machine
from roundtable.executors.ray.messages import Examine, Tunnel
from roundtable.providers import readiness
from roundtable.sandbox import check_sandbox


def examine(work: Examine, machine: Machine, job_config: JobConfig, table: Tunnel | None) -> list[Finding]:
    """Check git, the sandbox, secrets, the tunnel and providers, as needed, and return the findings."""
    needs, findings = work.needs, list[Finding]()

    def passes(name: str, check: Callable[[], object]) -> bool:
        try:
            check()
        except RoundtableError as error:
            findings.append(Finding.from_error(name, error))
            return False
        return True

    def check_isolation() -> None:
        findings.extend(Finding("sandbox", "warning", each) for each in check_sandbox(machine.sandbox))

    def check_provider(name: str) -> None:
        provider = machine.provider(needs.providers[name])
        readiness.require_usable(provider, machine.env, machine.sandbox)
        if work.is_thorough:
            from roundtable.doctor import providers

            findings.append(providers.examine(name, provider, machine.env, machine.sandbox))

    if needs.uses_sandbox:
        if not shutil.which("git", path=machine.env.get("PATH")):
            findings.append(Finding("git", "problem", "not installed", "install git"))
        if not passes("sandbox", check_isolation):
            return findings
    if needs.runs_commands:
        passes("tests", lambda: machine.filled([job_config.tooling.env, job_config.tooling.setup_command]))
    if table:
        passes("gateway", lambda: tunnel.require_reachable(table))
    for name in needs.providers:
        passes(name, lambda: check_provider(name))  # noqa: B023
    return findings
