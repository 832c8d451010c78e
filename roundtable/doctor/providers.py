"""Checks whether each provider is installed and logged in. No model is called."""

import importlib.metadata
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from roundtable.config.backends import SDKS
from roundtable.config.provider import Provider, built_in_providers
from roundtable.core.errors import RoundtableError
from roundtable.doctor.finding import Finding
from roundtable.providers import cli_for, readiness
from roundtable.providers.probe import ProbeResult, probe, probe_as_seat
from roundtable.providers.proxies import proxy_for
from roundtable.providers.readiness import HOST
from roundtable.sandbox import SandboxConfig


def usual_providers(env: Mapping[str, str]) -> dict[str, Provider]:
    """Return the providers that need no configuration: every known CLI, and each API whose key is set."""
    providers = built_in_providers()
    for name, sdk in sorted(SDKS.items(), key=lambda entry: not entry[1].is_preferred):
        if env.get(sdk.key_variable):
            providers[sdk.provider_name or name] = Provider(
                type="api", sdk=name, api_key_env=sdk.key_variable
            )
    return providers


def examine_all(
    providers: Mapping[str, Provider], env: Mapping[str, str], sandbox: SandboxConfig = HOST
) -> list[Finding]:
    """Check several providers in parallel."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda name: examine(name, providers[name], env, sandbox), providers))


def examine(name: str, provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig = HOST) -> Finding:
    """Check one provider. A CLI is checked from inside `sandbox`."""
    try:
        if provider.has_tools:
            readiness.require_installed(provider, env, sandbox)
            return _examine_cli(name, provider, env, sandbox)
        readiness.require_usable(provider, env)
    except RoundtableError as error:
        is_api = provider.type == "api"
        return replace(Finding.from_error(name, error), installed=is_api, logged_in=False if is_api else None)
    return _examine_api(name, provider) if provider.type == "api" else _examine_local(name)


def _examine_cli(name: str, provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig) -> Finding:
    if provider.command:  # the user's own program has no flag that is known to be safe to try
        return Finding(name, "ok", f"`{provider.program}` is installed", installed=True)
    cli, seat_env = cli_for(provider), readiness.environment_for(provider, env, sandbox)
    login = readiness.separate_login(provider, env, sandbox)

    def ask(*arguments: str) -> ProbeResult:
        argv = [cli.inner_program or provider.program, *arguments]
        return (
            probe(argv, seat_env)
            if sandbox.is_host
            else probe_as_seat(argv, provider, seat_env, sandbox, login)
        )

    result = ask("--version")
    if result.status != 0:
        return Finding(
            name, "problem", f"it does not run: {result.first_line}", cli.install_hint, installed=True
        )
    number = re.search(r"\d+(\.\d+)+\S*", result.first_line)
    version = number[0].rstrip(".") if number else result.first_line
    logged_in = cli.has_login(seat_env) if sandbox.is_host else _has_sandbox_login(provider, env, sandbox)
    if logged_in is None and cli.login_check and (sandbox.is_host or login):
        status = ask(*cli.login_check).status
        logged_in = None if status is None else status == 0
    if logged_in and sandbox.is_host and (warning := cli.login_warning(provider, env)):
        return Finding(name, "warning", f"{version}; {warning[0]}", warning[1], True, version, True)
    if logged_in:
        return Finding(name, "ok", f"{version}, logged in", "", True, version, True)
    fix = cli.login_hint if sandbox.is_host else cli.sandbox_login_hint(provider)
    if logged_in is None:
        return Finding(name, "warning", f"{version}, login unknown", f"if a call fails, {fix}", True, version)
    has_key = cli.has_login(readiness.environment_for(provider.model_copy(update={"use_api_key": True}), env))
    fix += ", or set use_api_key: true to bill your key" if has_key and sandbox.is_host else ""
    return Finding(name, "problem", f"{version}, not logged in", fix, True, version, False)


def _has_sandbox_login(provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig) -> bool | None:
    """Return whether a sandboxed seat is logged in, or None if files and variables do not tell.

    A saved login that the CLI can verify also gives None, so that the caller runs the CLI's `login_check`.
    """
    cli = cli_for(provider)
    if cli.has_key_or_token(readiness.environment_for(provider, env, sandbox)):
        return True
    if readiness.separate_login(provider, env, sandbox):
        return None if cli.login_check else True
    return False if readiness.lacks_login(provider, env, sandbox) else None


def _examine_api(name: str, provider: Provider) -> Finding:
    package = SDKS[provider.backend_name].package
    version = importlib.metadata.version(package)
    key = f"{provider.api_key_env} is set (not tried)" if provider.api_key_env else "no key is needed"
    if provider.server and not _is_reachable(provider.address):
        detail, fix = f"nothing answers at {provider.shown_address}", f"run `{provider.server.start_command}`"
        return Finding(name, "problem", detail, fix, True, version)
    return Finding(name, "ok", f"{package} {version}, {key}", "", True, version, True)


def _is_reachable(address: str) -> bool:
    import httpx  # it takes a tenth of `do`'s imports, and only a user's own server needs it

    url = address if "://" in address else f"http://{address}"
    try:
        with httpx.Client(transport=httpx.HTTPTransport(proxy=proxy_for(url)), timeout=5) as client:
            client.get(url)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError):  # ValueError: a kind of proxy that httpx lacks
        return False
    return True


def _examine_local(name: str) -> Finding:
    try:
        version = importlib.metadata.version("xllamacpp")
    except importlib.metadata.PackageNotFoundError:
        fix = 'in a clone of Roundtable, run `pipx install --force ".[local]"` or `pip install ".[local]"`'
        return Finding(name, "problem", "llama.cpp is not installed", fix, installed=False)
    return Finding(name, "ok", f"xllamacpp {version}, no account is needed", "", True, version, True)
