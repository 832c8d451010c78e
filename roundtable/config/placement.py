"""The keys that say where jobs run: `sandbox` and `executor`."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from roundtable.config.sections import (
    Port,
    Resources,
    Section,
    invalid,
)


def _size_in_bytes(text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", text.lower(), re.ASCII)
    size = int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " ")) if found else 0
    if not 16 * 2**20 <= size < 2**60:
        raise invalid("write a size of 16m or more, such as 512m or 2g")
    return size


def _size(value: object) -> str:
    _size_in_bytes(str(value))
    return str(value)


def _off_as_zero(value: object) -> object:
    return 0 if str(value).lower() in ("off", "false") else value


def _cpus(count: float) -> float:
    if count and count < 0.01:
        raise invalid("write a number of 0.01 or more, or `off` for no limit")
    return count


def _host_pattern(text: str) -> str:
    found = re.fullmatch(
        r"(?:(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?", text, re.ASCII
    )
    if not found or not 0 < int(found[1] or 443) < 2**16:
        raise invalid("write a host with no scheme or path, such as pypi.org, *.npmjs.org or localhost:5432")
    try:
        urlsplit(f"//{text}")
    except ValueError:
        raise invalid("write a host's IPv6 address between the brackets, such as [::1]:5432") from None
    return text


class Sandbox(Section):
    """The `sandbox` section: how agents and tests are isolated, and their limits."""

    kind: Literal["container", "bubblewrap", "host"] | None = None
    image: str | None = None
    allow_hosts: list[Annotated[str, AfterValidator(_host_pattern)]] = []
    memory: Annotated[str, BeforeValidator(_size)] = "2g"
    cpus: Annotated[float, BeforeValidator(_off_as_zero), AfterValidator(_cpus)] = 2
    pids: Annotated[int, Field(ge=16, le=2**22)] = 512

    @property
    def memory_bytes(self) -> int:
        return _size_in_bytes(self.memory)


class Executor(Section):
    """The `executor` section: whether jobs run on this machine or on a Ray cluster."""

    kind: Literal["local", "ray"] = "local"
    address: str | None = None
    resources: Resources = {}  # for set-up and tests
    gateway_host: str | None = None
    gateway_ports: tuple[Port, Port] | None = None

    @model_validator(mode="after")
    def _keys_are_consistent(self) -> Self:
        if self.kind == "ray" and not re.fullmatch(r"auto|(ray://)?[^\s/@]+:\d{1,5}", self.address or ""):
            raise invalid(
                "write the head's HOST:6379, or ray://HOST:10001 from outside the cluster", "address"
            )
        if self.gateway_ports and self.gateway_ports[0] > self.gateway_ports[1]:
            raise invalid("write the first port and then the last, such as [7200, 7299]", "gateway_ports")
        return self


class Placement(Section):
    """The two sections that say where jobs run."""

    sandbox: Sandbox = Sandbox()
    executor: Executor = Executor()
