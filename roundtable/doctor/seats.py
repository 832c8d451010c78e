"""Finds the agents that are logged in, and chooses one to write and one of another vendor to check."""

from collections.abc import Mapping
from typing import NamedTuple

from roundtable.config.provider import Provider
from roundtable.config.root_schema import RootConfig
from roundtable.core.errors import ConfigError
from roundtable.doctor.finding import Finding
from roundtable.doctor.providers import examine_all, usual_providers
from roundtable.providers import cli_for, readiness
from roundtable.providers.vendors import vendor_of_provider
from roundtable.sandbox import SandboxConfig

_ANY_SANDBOX = SandboxConfig(kind="bubblewrap")  # every kind of sandbox has the same logins


class Candidate(NamedTuple):
    """An agent that could take a seat."""

    name: str  # of its provider
    provider: Provider
    model: str = ""
    may_fail: bool = False  # `doctor` warns about its login

    @property
    def vendor(self) -> str:
        return vendor_of_provider(self.name, self.provider, self.model or self.provider.model)


class Logins(NamedTuple):
    """The agents that can be used here, best first, and advice for each installed one that cannot."""

    ready: list[Candidate]
    advice: list[str]

    def partner_for(self, seated: Candidate) -> Candidate:
        """Return the best agent of another vendor, or the same agent if there is none."""
        others = (each for each in self.ready if each.vendor != seated.vendor and not each.may_fail)
        return next(others, seated)

    def best(self) -> Candidate:
        """Return the best agent. If there is none, raise `ConfigError` with how to get one."""
        if self.ready:
            return self.ready[0]
        advice = self.advice or [
            "install Claude Code, Codex or Gemini CLI and log in, "
            "or export ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY"
        ]
        lines = "".join(f"\n  {line}" for line in advice)
        raise ConfigError(
            f"no agent is logged in:{lines}\n`roundtable doctor` lists every agent that can be used"
        )


def find_logins(config: RootConfig, env: Mapping[str, str], *, is_sandboxed: bool) -> Logins:
    """Check the configured providers, the known CLIs and the usual API keys. No model is called.

    CLIs come before APIs, and the user's own providers before the usual ones. A CLI whose login cannot be
    checked counts only if nothing else is ready.
    """
    usual = usual_providers(env)
    own = {name: each for name, each in config.all_providers.items() if each != usual.get(name)}
    providers = own | {name: each for name, each in usual.items() if name not in own}
    providers = {name: each for name, each in providers.items() if each.model or not each.server}
    findings = _examine(providers, env, is_sandboxed)
    lacks_login = ("problem", "warning") if is_sandboxed else ("problem",)
    # The key would be billed through its API otherwise, and a CLI can also run the tests.
    with_keys = {
        name: each.model_copy(update={"use_api_key": True})
        for name, each in providers.items()
        if each.has_tools and name not in own and env.get(each.backend.key_variable)
        if findings[name].installed and findings[name].status in lacks_login
    }
    providers, findings = providers | with_keys, findings | _examine(with_keys, env, is_sandboxed)

    ready = [name for name, each in findings.items() if each.status == "ok" or each.logged_in]
    ready = ready or [name for name, each in findings.items() if each.status == "warning"]
    candidates = [Candidate(name, providers[name], may_fail=findings[name].status != "ok") for name in ready]
    candidates.sort(
        key=lambda it: (it.provider.is_embedded, not it.provider.has_tools, it.may_fail, it.name in with_keys)
    )
    failed = (each for each in findings.values() if each.status == "problem" and each.installed)
    return Logins(candidates, [f"{each.name}: {each.detail}; {each.fix}" for each in failed])


def _examine(
    providers: dict[str, Provider], env: Mapping[str, str], is_sandboxed: bool
) -> dict[str, Finding]:
    inside = {name: each for name, each in providers.items() if is_sandboxed and each.has_tools}
    outside = {name: each for name, each in providers.items() if name not in inside}
    findings = {each.name: each for each in examine_all(outside, env)}
    return {name: findings.get(name) or _sandbox_login(name, each, env) for name, each in providers.items()}


def _sandbox_login(name: str, provider: Provider, env: Mapping[str, str]) -> Finding:
    """Check a CLI's login for sandboxes, without starting one: the choice of sandbox depends on the seats."""
    if not (login := readiness.separate_login(provider, env, _ANY_SANDBOX)):
        try:
            readiness.require_installed(provider, env, readiness.HOST)
        except ConfigError as error:
            return Finding.from_error(name, error)
    if readiness.lacks_login(provider, env, _ANY_SANDBOX):
        fix = cli_for(provider).sandbox_login_hint(provider)
        return Finding(name, "problem", "no login for the sandbox, where your own is never used", fix, True)
    has_key = cli_for(provider).has_key_or_token(readiness.environment_for(provider, env, _ANY_SANDBOX))
    is_sure = login or has_key or provider.command or provider.env
    if is_sure:
        return Finding(name, "ok", "logged in")
    return Finding(name, "warning", "login unknown", installed=True)
