"""Whether each provider is installed and logged in. No model is called."""

import importlib.metadata
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx

from roundtable.config.backends import known_clis
from roundtable.config.provider import Provider
from roundtable.core.errors import RoundtableError
from roundtable.doctor.finding import Finding
from roundtable.providers import cli_for, readiness
from roundtable.providers.probe import Said, probe, probe_as_seat
from roundtable.providers.readiness import HOST
from roundtable.sandbox import SandboxConfig

_SDK_PACKAGES = {
    "openai_compat": "openai",
    "anthropic": "anthropic",
    "gemini": "google-genai",
    "ollama": "ollama",
}


def usual_providers(env: Mapping[str, str]) -> dict[str, Provider]:
    """Every CLI, and each API whose key is set."""
    apis = {
        "anthropic": Provider(type="api", sdk="anthropic", api_key_env="ANTHROPIC_API_KEY"),
        "openai": Provider(type="api", sdk="openai_compat", api_key_env="OPENAI_API_KEY"),
        "gemini_api": Provider(type="api", sdk="gemini", api_key_env="GEMINI_API_KEY"),
    }
    clis = {cli: Provider(type="cli", cli=cli) for cli in known_clis()}
    return clis | {name: api for name, api in apis.items() if env.get(api.api_key_env or "")}


def examine_all(
    providers: Mapping[str, Provider], env: Mapping[str, str], sandbox: SandboxConfig = HOST
) -> list[Finding]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda name: examine(name, providers[name], env, sandbox), providers))


def examine(name: str, provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig = HOST) -> Finding:
    try:
        if provider.type == "cli":
            readiness.require_installed(provider, env, sandbox)
            return _cli(name, provider, env, sandbox)
        readiness.require_usable(provider, env)
    except RoundtableError as error:
        is_api = provider.type == "api"
        return replace(
            Finding.of_a_problem(name, error), installed=is_api, logged_in=False if is_api else None
        )
    return _api(name, provider) if provider.type == "api" else _local(name)


def _cli(name: str, provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig) -> Finding:
    if provider.cli == "generic":  # there is no flag that is safe to try
        return Finding(name, "ok", f"`{provider.program}` is installed", installed=True)
    cli, seat_env = cli_for(provider), readiness.environment_for(provider, env, sandbox)
    login = readiness.separate_login(provider, env, sandbox)

    def ask(*arguments: str) -> Said:
        argv = [provider.program, *arguments]
        return (
            probe(argv, seat_env)
            if sandbox.is_host
            else probe_as_seat(argv, provider, seat_env, sandbox, login)
        )

    said = ask("--version")
    if said.status != 0:
        return Finding(name, "problem", f"it does not run: {said.first_line}", cli.install, installed=True)
    number = re.search(r"\d+(\.\d+)+\S*", said.first_line)
    version = number[0] if number else said.first_line
    logged_in = cli.has_login(seat_env) if sandbox.is_host else _has_login_inside(provider, env, sandbox)
    if logged_in is None and cli.login_check and (sandbox.is_host or login):
        status = ask(*cli.login_check).status
        logged_in = None if status is None else status == 0
    if logged_in:
        return Finding(name, "ok", f"{version}, logged in", "", True, version, True)
    fix = cli.login if sandbox.is_host else cli.sandbox_login()
    if logged_in is None:
        return Finding(name, "warning", f"{version}, login unknown", f"if a call fails, {fix}", True, version)
    has_key = cli.has_login(readiness.environment_for(provider.model_copy(update={"use_api_key": True}), env))
    fix += ", or set use_api_key: true to bill your key" if has_key and sandbox.is_host else ""
    return Finding(name, "problem", f"{version}, not logged in", fix, True, version, False)


def _has_login_inside(provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig) -> bool | None:
    """As far as files and variables tell. A CLI that can check its login is left to do so."""
    cli = cli_for(provider)
    if cli.has_key_or_token(readiness.environment_for(provider, env, sandbox)):
        return True
    if readiness.separate_login(provider, env, sandbox):
        return None if cli.login_check else True
    return False if readiness.lacks_login(provider, env, sandbox) else None


def _api(name: str, provider: Provider) -> Finding:
    package = _SDK_PACKAGES[str(provider.sdk)]
    version = importlib.metadata.version(package)
    key = f"{provider.api_key_env} is set (not tried)" if provider.api_key_env else "no key is needed"
    if provider.sdk == "ollama" and not _answers(provider.address):
        return Finding(
            name,
            "problem",
            f"nothing answers at {provider.shown_address}",
            "run `ollama serve`",
            True,
            version,
        )
    return Finding(name, "ok", f"{package} {version}, {key}", "", True, version, True)


def _answers(address: str) -> bool:
    try:
        httpx.get(address if "://" in address else f"http://{address}", timeout=5)
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
    return True


def _local(name: str) -> Finding:
    try:
        version = importlib.metadata.version("xllamacpp")
    except importlib.metadata.PackageNotFoundError:
        fix = 'run `pip install ".[local]"` in a clone of Roundtable'
        return Finding(name, "problem", "llama.cpp is not installed", fix, installed=False)
    return Finding(name, "ok", f"xllamacpp {version}, no account is needed", "", True, version, True)
