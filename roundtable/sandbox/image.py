"""The sandbox's image: its Containerfile, the lines that add each toolchain, and building it."""

import contextlib
import io
from collections.abc import Callable, Iterable
from importlib.resources import files

from docker.errors import NotFound

from roundtable.core.errors import RoundtableError
from roundtable.sandbox.config import DEFAULT_IMAGE, SandboxConfig
from roundtable.sandbox.engine import connected

TOOLS_LABEL = "roundtable.tools"

_APT = (
    "RUN apt-get update \\\n"
    "    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends {} \\\n"
    "    && rm -rf /var/lib/apt/lists/*"
).format
_NPM = "RUN npm install --global --no-audit --no-fund --cache /tmp/npm {} && rm -rf /tmp/npm".format
_PIP = (
    "RUN python3 -m venv /opt/{0} && /opt/{0}/bin/pip install --no-cache-dir {0} \\\n"
    "    && ln -s /opt/{0}/bin/{0}* /usr/local/bin/"
).format
_COMPILERS = _APT("build-essential pkg-config python3-dev")  # also for packages with native code
_JDK = _APT("default-jdk-headless")
# Debian's own Go, Rust and Gradle are too old for most projects, so these come from their official images.
_GO = "COPY --from=docker.io/library/golang:1 /usr/local/go /usr/local/go\nENV PATH=/usr/local/go/bin:$PATH"
_RUST = (
    "COPY --from=docker.io/library/rust:1-slim /usr/local/rustup /usr/local/rustup\n"
    "COPY --from=docker.io/library/rust:1-slim /usr/local/cargo/bin /usr/local/bin\n"
    "ENV RUSTUP_HOME=/usr/local/rustup"
)
_GRADLE = (
    "COPY --from=docker.io/library/gradle:8-jdk17 /opt/gradle /opt/gradle\nENV PATH=/opt/gradle/bin:$PATH"
)
_LINES = {  # by the names in `doctor.detection.tools`
    "make": [_COMPILERS],
    "npm": [_COMPILERS],
    "pnpm": [_COMPILERS, _NPM("pnpm@10")],
    "yarn": [_COMPILERS, _NPM("--force corepack")],  # its yarn is the version that a project asks for
    "bun": [_NPM("bun")],
    "pip": [_COMPILERS],
    "uv": [_COMPILERS, _PIP("uv")],
    "poetry": [_COMPILERS, _PIP("poetry")],
    "go": [_COMPILERS, _GO],
    "cargo": [_COMPILERS, _RUST],
    "mvn": [_JDK, _APT("maven")],
    "mvnw": [_JDK, _APT("curl unzip")],
    "gradle": [_JDK, _GRADLE],
    "gradlew": [_JDK],
}


def containerfile(tools: Iterable[str]) -> str:
    """Return the Containerfile with these tools added."""
    wanted = [tool for tool in _LINES if tool in {*tools}]
    lines = [*dict.fromkeys(line for tool in wanted for line in _LINES[tool])]
    base = files(__package__).joinpath("Containerfile").read_text(encoding="utf-8")
    return "\n".join([base, *lines, f'LABEL {TOOLS_LABEL}="{" ".join(wanted)}"\n'])


def build_image(
    sandbox: SandboxConfig, tools: list[str], base: str | None, say: Callable[[str], None]
) -> list[str]:
    """Build the default image at the engine that runs use, and return the tools that were added to it.

    Every project shares the image, so it keeps the tools of its last build.
    """
    with connected(sandbox) as engine, engine.translating_errors():
        with contextlib.suppress(NotFound):
            labels = engine.api.inspect_image(DEFAULT_IMAGE)["Config"].get("Labels") or {}
            tools = [*tools, *labels.get(TOOLS_LABEL, "").split()]
        tools = [tool for tool in _LINES if tool in tools]
        steps = engine.api.build(
            fileobj=io.BytesIO(containerfile(tools).encode()),
            tag=DEFAULT_IMAGE,
            buildargs={"BASE": base} if base else {},
            forcerm=True,
            decode=True,
        )
        for step in steps:
            if problem := step.get("error", "").strip():
                raise RoundtableError(f"the image was not built, and any earlier one is kept: {problem}")
            for line in step.get("stream", "").splitlines():
                say(line)
    return tools
