"""What a container engine says of itself, and the limits and user that its containers therefore get."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from roundtable.sandbox.config import SandboxConfig

_DOCKER_FLAGS = {"memory": "MemoryLimit", "cpu": "CpuCfsQuota", "pids": "PidsLimit"}  # by cgroup controller


@dataclass(frozen=True)
class EngineInfo:
    """The facts about an engine that decide how its containers are created."""

    version: str  # with the engine's name
    cpus: int
    controllers: frozenset[str]  # the cgroup controllers that it can use
    has_cgroups_v2: bool
    is_rootless: bool
    root_is_the_user: bool  # a file that root writes in a container belongs to the user outside
    is_snap: bool = False

    @classmethod
    def of_docker(cls, info: Mapping[str, Any]) -> Self:
        """Read the reply to `GET /info`."""
        is_rootless = "name=rootless" in (info.get("SecurityOptions") or ())
        # On Linux, Docker Desktop's virtual machine shows the user's files as root's.
        is_desktop = sys.platform == "linux" and "linuxkit" in info.get("KernelVersion", "")
        controllers = (name for name, flag in _DOCKER_FLAGS.items() if info.get(flag))
        return cls(
            version=f"Docker {info['ServerVersion']}",
            cpus=info["NCPU"],
            controllers=frozenset(() if info.get("CgroupDriver") == "none" else controllers),
            has_cgroups_v2=info.get("CgroupVersion") == "2",
            is_rootless=is_rootless,
            root_is_the_user=is_rootless or is_desktop,
            is_snap=info.get("DockerRootDir", "").startswith("/var/snap/"),
        )

    @classmethod
    def of_podman(cls, info: Mapping[str, Any]) -> Self:
        """Read the reply to `GET /libpod/info`. Podman's `/info` claims limits that it cannot set."""
        host = info["host"]
        is_rootless = host["security"]["rootless"]
        has_no_cgroup = is_rootless and host["cgroupManager"] != "systemd"
        return cls(
            version=f"Podman {info['version']['Version']}",
            cpus=host["cpus"],
            controllers=frozenset(() if has_no_cgroup else host.get("cgroupControllers") or ()),
            has_cgroups_v2=host["cgroupVersion"] == "v2",
            is_rootless=is_rootless,
            root_is_the_user=is_rootless,
        )

    def __str__(self) -> str:
        return f"rootless {self.version}" if self.is_rootless else self.version

    def limits(self, sandbox: SandboxConfig) -> dict[str, Any]:
        """Return the limits that the engine can set, and the user with whom a job's files are ours."""
        limits: dict[str, Any] = {
            "user": "0:0" if self.root_is_the_user else f"{os.getuid()}:{os.getgid()}",
            "userns_mode": "host",  # the engine's own default may map that user to another
        }
        if "memory" in self.controllers:
            limits |= {"mem_limit": sandbox.memory_bytes, "memswap_limit": sandbox.memory_bytes}
        if "cpu" in self.controllers and sandbox.cpus:
            limits["nano_cpus"] = int(min(sandbox.cpus, self.cpus) * 1e9)  # Docker refuses more than it has
        if "pids" in self.controllers:
            limits["pids_limit"] = sandbox.pids
        return limits

    def warnings(self, sandbox: SandboxConfig) -> list[str]:
        """Return a warning if the engine cannot set some of the sandbox's limits."""
        wanted = {"memory": "memory", **({"cpu": "cpus"} if sandbox.cpus else {}), "pids": "pids"}
        if not (missing := [name for name in wanted if name not in self.controllers]):
            return []
        if not self.is_rootless:
            fix = f"enable these cgroup controllers in its kernel: {', '.join(missing)}"
        elif self.has_cgroups_v2:
            fix = f"have systemd delegate them to your user (`Delegate={' '.join(wanted)}` in user@.service)"
        else:
            fix = "a rootless engine needs cgroups v2 for limits"
        if missing == ["cpu"]:
            fix += ", or set `sandbox: {cpus: off}`"
        keys = ", ".join(f"sandbox.{wanted[name]}" for name in missing)
        return [f"jobs run without these limits, which {self} cannot set here: {keys}; {fix}"]
