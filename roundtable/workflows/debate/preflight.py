"""Checking a request for a debate and building its spec, before any model is called."""

import itertools
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace

from roundtable.config.cluster import Needs
from roundtable.config.debate_settings import load_settings
from roundtable.config.load import load_root_config
from roundtable.config.root import OWN_FOLDER, Root
from roundtable.config.root_schema import Member
from roundtable.config.schema import Mode
from roundtable.executors.environment import RunEnvironment
from roundtable.providers.request_factory import RequestFactory, price_warnings, small_model_warnings
from roundtable.providers.turn import McpServer, Turn
from roundtable.store.tokens import new_token
from roundtable.workflows.debate import nesting
from roundtable.workflows.debate.commands import OpenDebate
from roundtable.workflows.debate.lookup import named_debate
from roundtable.workflows.debate.records import DebateParams
from roundtable.workflows.debate.requests import (
    DebateRequest,
    check_agents,
    params_for,
    requested_summary_path,
)
from roundtable.workflows.debate.roster import availability, member_named, roster
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workflows.debate.voting import MIN_ANSWERS
from roundtable.workspace.excludes import is_cache
from roundtable.workspace.source import Source, locate
from roundtable.workspace.workspace import Workspace

# A folder that git does not know is copied whole, and may be a home directory.
MAX_PLAIN_FILES, MAX_PLAIN_BYTES = 5000, 200 * 2**20


class DebatePreflight:
    """Checks a debate against a root's configuration, so that mistakes are found before a model is paid."""

    def __init__(self, root: Root, env: Mapping[str, str], say: Callable[[str], None]) -> None:
        self._root, self._env, self._say = root, env, say
        self._config, self._document = load_root_config(root, env)
        overrides = self._config.debate.model_dump(exclude_unset=True)
        self._settings = load_settings(env).model_copy(update=overrides)
        self._environment = RunEnvironment(
            self._config, self._document, env, root.folder, default_sandbox="host"
        )
        self.roster = roster(self._config, env, root.path)

    def plan(self, request: DebateRequest, call_hash: str | None = None) -> tuple[DebateSpec, OpenDebate]:
        """Return the spec of a new debate or an extension, and the command that opens it in the store.

        `call_hash` identifies the tool call that asked for it, so that a retry joins the same debate.
        """
        earlier = named_debate(self._root.folder, request.extend) if request.extend else None
        if earlier:
            earlier.run.require_not_pruned()
        for name in request.agents or ():
            self._member(name)
        if not earlier:
            check_agents(request.agents or [], availability(self.roster))
        path = request.summary_path or requested_summary_path(request.observer_prompt, self._root.path)
        params = params_for(replace(request, summary_path=path), earlier, self._settings)
        spec = self.spec(earlier.id if earlier else f"ses_{secrets.token_hex(6)}", params)
        opening = OpenDebate(
            run_id=spec.run_id, params=params, prompt=request.prompt, budget=spec.budget, request=call_hash
        )
        return spec, opening

    def spec(self, run_id: str, params: DebateParams) -> DebateSpec:
        """Return the spec of a debate whose parameters are known, as at a resume."""
        config = self._config
        members = {name: self._member(name) for name in [*params.agents, params.observer] if name}
        providers = config.providers_of(members.values())
        about_sandbox = self._environment.require_ready(
            Needs(providers=providers, uses_table_tools=bool(self._gateway(params)))
        )
        readers = [name for name, member in members.items() if self._wants_the_repository(member)]
        source, warnings = self._source() if readers else (None, [])
        factory = self._environment.request_factory(self._root.path, self._say)
        seats = {}
        for name, member in members.items():
            with self._document.errors_at("agents", name):
                seats[name] = self._templates(run_id, params, member, factory, can_read=source is not None)
        if config.budget.has_a_cost_cap:
            warnings += price_warnings(seats)
        if params.vote and len(params.agents) < MIN_ANSWERS:
            warnings.append(f"there will be no vote: it needs {MIN_ANSWERS} agents")
        return DebateSpec(
            run_id=run_id,
            folder=self._root.folder,
            params=params,
            settings=self._settings,
            budget=config.budget,
            seats=seats,
            personas={name: member.prompt for name, member in members.items()},
            workspaces=self._workspaces(run_id, readers, source, apart=params.blind) if source else {},
            secrets=self._environment.secrets
            | {t.mcp.token: "seat token" for ts in seats.values() for t in ts if t.mcp},
            warnings=about_sandbox + warnings + small_model_warnings(seats),
            notify=self._environment.notify_setup(self._root.path),
        )

    def _member(self, name: str) -> Member:
        return member_named(name, self.roster, self._config, self._env)

    def _has_tools(self, member: Member, provider: str | None) -> bool:
        is_cli = bool(provider and self._config.all_providers[provider].has_tools)
        return is_cli and member.mode != "answer"

    def _wants_the_repository(self, member: Member) -> bool:
        reads = any(self._has_tools(member, name) for name in (member.provider, member.fallback))
        return reads or bool(member.context_chars)

    def _templates(
        self, run_id: str, params: DebateParams, member: Member, factory: RequestFactory, can_read: bool
    ) -> list[Turn]:
        def mode_on(provider: str) -> Mode:
            factory.require_usable(provider)
            return "read" if can_read and self._has_tools(member, provider) else "answer"

        if "timeout_s" not in member.model_fields_set:
            member = member.model_copy(update={"timeout_s": self._settings.defaultTimeoutMs / 1000})
        turns, gateway = factory.templates(member, mode_on), self._gateway(params)
        for turn in turns:
            turn.preview_chars = self._settings.toolOutputPreviewMax
            if turn.provider.has_tools:
                turn.env[nesting.MARK] = run_id
                turn.mcp = gateway if turn.mode == "read" else None
        if member.agent:
            turns[0].named_agent = factory.named_agent(turns[0], member.agent)
        return turns

    def _gateway(self, params: DebateParams) -> McpServer | None:
        """Return the MCP server that seats may use, with a new token, or None if they get no tools.

        Anonymous speakers get none, since the tools would name them. Nor is a gateway with TLS used, as a CLI
        may not trust its certificate.
        """
        owner = self._root.folder.daemon()
        if not owner or params.anonymous:
            return None
        if self._environment.cluster or not self._environment.sandbox.is_host:
            return McpServer(name="table", socket=self._root.folder.seats_socket, token=new_token())
        if not owner.url or owner.certificate:
            return None
        return McpServer(name="table", url=owner.url, token=new_token())

    def _source(self) -> tuple[Source | None, list[str]]:
        """Return the repository that the seats can read, or None and a warning that says why not."""
        path = self._root.path
        if not shutil.which("git", path=self._env.get("PATH", os.defpath)):
            return None, ["git is not on PATH, so the agents are not shown the repository"]
        source = locate(path, self._env)
        if not source.repository and _is_too_big_to_copy(str(path)):
            return None, [
                f"{path} is large and is not a git repository, so the agents are not shown its files"
            ]
        return source, []

    def _workspaces(self, run_id: str, seats: list[str], source: Source, apart: bool) -> dict[str, Workspace]:
        """Return each seat's workspace. They share one, unless they speak at the same time (`apart`)."""
        root, checkout = self._root, source.checkout
        assert checkout
        first = Workspace(
            run_id=run_id,
            run_folder=root.folder.path / run_id / "snapshot",
            path=root.folder.workspace(run_id, checkout, self._env),
            source=source,
            borrowed=root.own_files(checkout),
            env=self._environment.git_env,
        )
        others = (
            first.model_copy(
                update={
                    "run_folder": first.run_folder.with_name(f"snapshot-{number}"),
                    "path": first.path.with_name(f"{first.path.name}-{number}"),
                    "source": source.model_copy(update={"repository": first.repository}),
                }
            )
            for number in itertools.count(2)
        )
        return dict(
            zip(seats, itertools.chain([first], others if apart else itertools.repeat(first)), strict=False)
        )


def _is_too_big_to_copy(top: str) -> bool:
    files = size = 0
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name != OWN_FOLDER and not is_cache(name)]
        files += len(names) + len(folders)
        size += sum(
            os.lstat(f"{folder}/{name}").st_size for name in names if os.path.lexists(f"{folder}/{name}")
        )
        if files > MAX_PLAIN_FILES or size > MAX_PLAIN_BYTES:
            return True
    return False
