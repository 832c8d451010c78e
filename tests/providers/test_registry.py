"""A new backend is one module and one entry in the registry."""

import importlib.util
import sys
import threading

import pytest

from roundtable import providers
from roundtable.config.backends import CLIS, PROVIDER_TYPES, SDKS, Cli, Sdk, Vendor
from roundtable.config.load import load_root_config
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.doctor.providers import examine_all, usual_providers
from roundtable.journal.budget import Allowance
from roundtable.providers.request_factory import RequestFactory
from roundtable.providers.stream import Stream
from roundtable.providers.vendors import vendor_of
from roundtable.workflows.debate.roster import roster

TOY_CLI_MODULE = """
from roundtable.providers.cli.base import AgentCli


class Toy(AgentCli):
    install_hint = "pip install toy"
    login_hint = "run `toy login`"
    settings_pattern = "TOY_HOME"
    keys_pattern = "TOY_API_KEY"
    login_check = ("whoami",)

    def arguments(self):
        return ["ask", *self.option("--model", self.turn.model)]

    def on_event(self, event):
        self.stream.set_text(event["reply"])
        self.finish()


CLI = Toy
"""
TOY_PROGRAM = """#!/bin/sh
case $1 in
  --version) echo "toy 1.2.3" ;;
  ask) read -r prompt; echo "{\\"reply\\": \\"$3 heard: $prompt\\"}" ;;
esac
"""
TOY_SDK_MODULE = """
def answer(turn, folder, stream):
    stream.add_text(f"{turn.model} heard: {turn.text}")
"""


@pytest.fixture
def env(tmp_path):
    """An environment whose PATH holds the toy CLI and nothing else."""
    program = tmp_path / "bin/toy"
    program.parent.mkdir()
    program.write_text(TOY_PROGRAM)
    program.chmod(0o755)
    return {"PATH": str(program.parent), "HOME": str(tmp_path)}


@pytest.fixture
def add_backend(tmp_path, monkeypatch):
    """Adds a backend named `toy` as a contributor would: a module in its type's package, and an entry."""
    modules = []

    def add(provider_type, source, entry):
        package, folder = importlib.import_module(f"roundtable.providers.{provider_type}"), tmp_path / "new"
        folder.mkdir()
        (folder / "toy.py").write_text(source)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
        monkeypatch.setitem(PROVIDER_TYPES[provider_type].backends, "toy", entry)
        modules.append(f"{package.__name__}.toy")

    yield add
    for name in modules:
        sys.modules.pop(name, None)


def configure(folder, env, text):
    (folder / ".roundtable").mkdir(exist_ok=True)
    (folder / ".roundtable/config.yaml").write_text(text)
    return load_root_config(Root.at(folder, env), env)[0]


def template_for(config, agent, folder, env):
    factory = RequestFactory(config.all_providers, {}, env, folder, print)
    return factory.templates(config.agents[agent], lambda _: "answer")[0]


def reply_to(prompt, template, folder):
    turn = template.model_copy(update={"prompt": [prompt]})
    stream = Stream(turn, Allowance(), threading.Event())
    providers.provider_for(turn.provider).answer(turn, folder, stream)
    return stream.text


def finding_for(name, env):
    return next(finding for finding in examine_all(usual_providers(env), env) if finding.name == name)


def test_a_new_cli_is_validated_found_and_called(add_backend, env, tmp_path):
    text = "providers: {mine: {type: cli, cli: toy}}\nagents: {ann: {provider: mine, model: small}}"
    with pytest.raises(ConfigError, match=r"providers\.mine\.cli: unknown value"):
        configure(tmp_path, env, text)

    add_backend("cli", TOY_CLI_MODULE, Cli(vendor=Vendor("toyco", "toy-"), resume_argument="--continue"))

    config = configure(tmp_path, env, text)
    assert finding_for("toy", env).detail == "1.2.3, logged in"
    assert list(roster(config, env, tmp_path)) == ["ann", "toy"]
    assert config.resume_pattern("toy") == "toy --continue {{external_session_id}}"
    template = template_for(config, "ann", tmp_path, env)
    assert vendor_of(template) == "toyco"
    assert reply_to("hello", template, tmp_path) == "small heard: hello"
    with pytest.raises(ConfigError, match="did you mean `toy`"):
        configure(tmp_path, env, "providers: {mine: {type: cli, cli: toyy}}")


def test_a_new_sdk_is_validated_found_and_called(add_backend, env, tmp_path):
    add_backend("api", TOY_SDK_MODULE, Sdk(package="pytest", key_variable="TOY_KEY", default_model="toy-1"))
    env["TOY_KEY"] = "a-dummy-key"

    text = "providers: {mine: {type: api, sdk: toy, api_key_env: TOY_KEY}}\nagents: {ann: {provider: mine}}"
    config = configure(tmp_path, env, text)
    assert finding_for("toy", env).detail == f"pytest {pytest.__version__}, TOY_KEY is set (not tried)"
    assert reply_to("hello", template_for(config, "ann", tmp_path, env), tmp_path) == "toy-1 heard: hello"


@pytest.mark.parametrize("module", [*(f"cli.{name}" for name in CLIS), *(f"api.{name}" for name in SDKS)])
def test_every_entry_has_its_module(module):
    assert importlib.util.find_spec(f"roundtable.providers.{module}")


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("{type: zzz}", "type: unknown value; use one of: cli, acp, api, local"),
        ("{type: cli}", "cli: missing; add one of: claude, codex, gemini, grok, agy, opencode, generic"),
        ("{type: api, sdk: [1]}", "sdk: unknown value; use one of: openai_compat, anthropic, gemini, ollama"),
        ("{type: local, sdk: ollama}", "sdk: this key is for `type: api`; remove it"),
        ("{type: api, sdk: gemini, host: h}", "host: this key is for `sdk: ollama`; use base_url"),
    ],
)
def test_messages_list_the_registered_names_in_order(provider, message, env, tmp_path):
    with pytest.raises(ConfigError) as raised:
        configure(tmp_path, env, f"providers: {{p: {provider}}}")
    assert str(raised.value).endswith(f"providers.p.{message}")
