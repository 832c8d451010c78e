"""Everything that can be checked before a debate begins, so that a mistake costs nothing."""

import itertools
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from roundtable.config.cluster import Needs, cluster_for
from roundtable.config.debate_settings import load_settings
from roundtable.config.load import load_root_config, prices_named_in, secrets_of
from roundtable.config.root import OWN_FOLDER, Root
from roundtable.config.root_schema import Member
from roundtable.config.schema import Mode
from roundtable.core.secrets import Redactor, command_environment
from roundtable.executors.ray.cluster_health import require_healthy
from roundtable.providers.request_factory import RequestFactory, price_warnings, small_model_warnings
from roundtable.providers.turn import McpServer, Turn
from roundtable.sandbox import require_sandbox, sandbox_config
from roundtable.store.tokens import new_token
from roundtable.workflows.debate import nesting
from roundtable.workflows.debate.commands import OpenDebate
from roundtable.workflows.debate.lookup import named_debate
from roundtable.workflows.debate.records import DebateParams
from roundtable.workflows.debate.requests import DebateRequest, agenda_for, check_agents, file_asked_for
from roundtable.workflows.debate.roster import availability, member_named, roster
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workflows.debate.voting import MIN_ANSWERS
from roundtable.workspace.excludes import is_cache
from roundtable.workspace.source import Source, locate
from roundtable.workspace.workspace import Workspace

# A folder that git does not know is copied whole, and may be a home directory.
MAX_PLAIN_FILES, MAX_PLAIN_BYTES = 5000, 200 * 2**20


class DebatePreflight:
    """Reads the configuration once, for one debate."""

    def __init__(self, root: Root, env: Mapping[str, str], say: Callable[[str], None]) -> None:
        self._root, self._env, self._say = root, env, say
        self._config, self._document = load_root_config(root, env)
        overrides = self._config.debate.model_dump(exclude_unset=True)
        self._settings = load_settings(env).model_copy(update=overrides)
        self._sandbox = sandbox_config(self._config.sandbox, "host", env, root.folder)
        self._cluster = cluster_for(self._config, self._sandbox.kind, env)
        self.roster = roster(self._config, env, root.path)

    def plan(self, request: DebateRequest, call_hash: str | None = None) -> tuple[DebateSpec, OpenDebate]:
        earlier = named_debate(self._root.folder, request.extend) if request.extend else None
        for name in request.agents or ():
            self._member(name)
        if not earlier:
            check_agents(request.agents or [], availability(self.roster))
        path = request.summary_path or file_asked_for(request.observer_prompt, self._root.path)
        agenda = agenda_for(replace(request, summary_path=path), earlier, self._settings)
        spec = self.spec(earlier.id if earlier else f"ses_{secrets.token_hex(6)}", agenda)
        opening = OpenDebate(
            run_id=spec.run_id, agenda=agenda, prompt=request.prompt, budget=spec.budget, request=call_hash
        )
        return spec, opening

    def spec(self, run_id: str, agenda: DebateParams) -> DebateSpec:
        config = self._config
        members = {name: self._member(name) for name in [*agenda.agents, agenda.observer] if name}
        self._require_a_place(members.values(), agenda)
        wanting = [name for name, member in members.items() if self._wants_the_repository(member)]
        source, warnings = self._source() if wanting else (None, [])
        seating = RequestFactory(
            config.all_providers,
            prices_named_in(self._document, config.pricing, self._env),
            self._env,
            self._root.path,
            self._say,
            sandbox=self._sandbox,
            cluster=self._cluster,
        )
        seats = {}
        for name, member in members.items():
            with self._document.errors_at("agents", name):
                seats[name] = self._turns(run_id, agenda, member, seating, can_read=source is not None)
        if config.budget.has_a_cost_cap:
            warnings += price_warnings(seats)
        if agenda.vote and len(agenda.agents) < MIN_ANSWERS:
            warnings.append(f"there will be no vote: it needs {MIN_ANSWERS} agents")
        return DebateSpec(
            run_id=run_id,
            folder=self._root.folder,
            agenda=agenda,
            settings=self._settings,
            budget=config.budget,
            seats=seats,
            personas={name: member.prompt for name, member in members.items()},
            workspaces=self._workspaces(run_id, wanting, source, apart=agenda.blind) if source else {},
            secrets=secrets_of(config, self._env)
            | {t.mcp.token: "seat token" for ts in seats.values() for t in ts if t.mcp},
            warnings=warnings + small_model_warnings(seats),
        )

    def _member(self, name: str) -> Member:
        return member_named(name, self.roster, self._config, self._env)

    def _has_tools(self, member: Member, provider: str | None) -> bool:
        is_cli = bool(provider and self._config.all_providers[provider].has_tools)
        return is_cli and member.mode != "answer"

    def _wants_the_repository(self, member: Member) -> bool:
        reads = any(self._has_tools(member, name) for name in (member.provider, member.fallback))
        return reads or bool(member.context_chars)

    def _turns(
        self, run_id: str, agenda: DebateParams, member: Member, seating: RequestFactory, can_read: bool
    ) -> list[Turn]:
        def mode_on(provider: str) -> Mode:
            seating.require_usable(provider)
            return "read" if can_read and self._has_tools(member, provider) else "answer"

        if "timeout_s" not in member.model_fields_set:
            member = member.model_copy(update={"timeout_s": self._settings.defaultTimeoutMs / 1000})
        turns, gateway = seating.templates(member, mode_on), self._gateway(agenda)
        for turn in turns:
            turn.preview_chars = self._settings.toolOutputPreviewMax
            if turn.provider.has_tools:
                turn.env[nesting.MARK] = run_id
                turn.mcp = gateway if turn.mode == "read" else None
        if member.agent:
            turns[0].named_agent = seating.named_agent(turns[0], member.agent)
        return turns

    def _gateway(self, agenda: DebateParams) -> McpServer | None:
        """Not for anonymous speakers, whom its tools would name, nor over TLS, which a CLI may not trust."""
        owner = self._root.folder.resident()
        if not owner or agenda.anonymous:
            return None
        if self._cluster or not self._sandbox.is_host:
            return McpServer(name="table", socket=self._root.folder.seats_socket, token=new_token())
        if not owner.url or owner.certificate:
            return None
        return McpServer(name="table", url=owner.url, token=new_token())

    def _require_a_place(self, members: Iterable[Member], agenda: DebateParams) -> None:
        needs = Needs(
            providers=self._config.providers_of(members), uses_table_tools=bool(self._gateway(agenda))
        )
        if self._cluster:
            with self._document.errors_at("executor"):
                require_healthy(
                    self._cluster, needs, self._env, Redactor(secrets_of(self._config, self._env))
                )
        elif needs.uses_sandbox:
            with self._document.errors_at("sandbox", "kind"):
                require_sandbox(self._sandbox)

    def _source(self) -> tuple[Source | None, list[str]]:
        """What the seats can read, or a warning of why they cannot."""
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
        """Seats that speak in turn share one. Those that speak at once each have their own."""
        root, checkout = self._root, source.checkout
        assert checkout
        first = Workspace(
            run_id=run_id,
            run_folder=root.folder.path / run_id / "snapshot",
            path=root.folder.workspace(run_id, checkout, self._env),
            source=source,
            borrowed=root.own_files(checkout),
            env=command_environment(self._env, {}, self._config.key_names),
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
