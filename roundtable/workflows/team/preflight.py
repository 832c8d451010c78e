"""Checking a root's team and building its spec, before any model is called."""

from collections.abc import Callable, Mapping
from functools import partial

from roundtable.config.cluster import Needs
from roundtable.config.kept_gates import KeptGates
from roundtable.config.policy import Policy
from roundtable.config.root import Root
from roundtable.config.root_schema import Member, RootConfig, TableRole
from roundtable.config.schema import NO_TOOLS_FOR_THE_TEST_WRITER, Caps, Mode
from roundtable.config.task_seats import with_team
from roundtable.core.errors import ConfigError
from roundtable.core.text import plural
from roundtable.landing.repository import ProjectContext
from roundtable.providers.request_factory import RequestFactory, price_warnings, small_model_warnings
from roundtable.providers.turn import McpServer, Turn
from roundtable.providers.vendors import vendor_of
from roundtable.store.tokens import new_token
from roundtable.table.claims import DEFAULT_TTL_S, Holder
from roundtable.table.session_commands import Register
from roundtable.workflows.attempts.lineup import Lineup
from roundtable.workflows.base.spec import RunSpec
from roundtable.workflows.table.spec import TableSpec
from roundtable.workflows.team import workspaces
from roundtable.workflows.team.spec import Seat, TeamSpec
from roundtable.workspace.branch import PREFIX

_EXAMPLES = {
    "chair": "chair: {adapter: claude}",
    "implementer": "implementers: {count: 2, adapter: claude}",
    "reviewer": "reviewers: {count: 1, adapter: codex}",
}


def team_needs(config: RootConfig, policy: Policy) -> Needs:
    """Return what a team needs from the machines that do its jobs: providers, commands and tools."""
    providers = config.providers_of(config.agents[key] for _, key in config.seats.values())
    return Needs(providers=providers, runs_commands=policy.tests_required, uses_table_tools=True)


class TeamPreflight:
    """Checks the team in a root's configuration, so that mistakes are found before a model is paid."""

    def __init__(
        self,
        root: Root,
        env: Mapping[str, str],
        say: Callable[[str], None],
        gates: KeptGates | None,
        *,
        fetch_models: bool = True,
    ) -> None:
        self._root, self._say, self._fetch_models = root, say, fetch_models
        self._project = ProjectContext(root, env, gates)
        self._config, self._document = self._project.config, self._project.document
        self._task = gates.task if gates else None
        if self._task:
            reviewers = max(self._project.policy.approvals_required, 1)
            self._config = with_team(self._config, self._task, reviewers=reviewers)

    def branch_for(self, run_id: str, auto: bool, is_new: bool) -> str | None:
        """Return the branch for a run that has had no team yet, or None if it lands in the checkout."""
        project = self._project
        if (self._config.land or ("branch" if auto else "checkout")) == "checkout":
            return None
        branch = project.branch_named(run_id)
        for taken in (PREFIX, branch) if is_new else (PREFIX,):
            if project.workspace.checkout.commit_id(f"refs/heads/{taken}"):
                raise ConfigError(f"git cannot make {branch} while a branch is named `{taken}`; rename that")
        return branch

    def spec(self, table: TableSpec, goal: str, auto: bool, branch: str | None) -> TeamSpec:
        """Return the spec of a team at this table run. Raises `ConfigError` with the key that is wrong."""
        config, environment = self._config, self._project.environment
        self._require_roles(auto)
        if auto:
            self._require_a_cap()
        warnings = environment.require_ready(team_needs(config, self._project.policy))
        factory = environment.request_factory(self._root.path, self._say, fetch_models=self._fetch_models)
        seats = {}
        for seat_id, (role, key) in config.seats.items():
            with self._document.errors_at("agents", key):
                seats[seat_id] = self._seat(table.run_id, seat_id, role, config.agents[key], factory)
        templates = {seat.id: seat.templates + seat.lineup.turns for seat in seats.values()}
        tokens = {each.mcp.token: "seat token" for turns in templates.values() for each in turns if each.mcp}
        return TeamSpec(
            **table.model_dump(exclude=set(RunSpec.model_fields)),
            run_id=table.run_id,
            folder=table.folder,
            budget=config.budget,
            secrets=environment.secrets | tokens,
            notify=environment.notify_setup(self._root.path),
            warnings=warnings
            + small_model_warnings(templates)
            + (price_warnings(templates) if config.budget.has_a_cost_cap else []),
            root=self._root,
            goal=goal,
            auto=auto,
            branch=branch,
            seats=seats,
            workspace=workspaces.for_run(self._project, table.run_id),
            test_setup=environment.test_setup,
            context_files=self._task.context_files if self._task else [],
            confirm_plan=auto and config.confirm_plan,
            start_commit=self._task.start_commit if self._task else None,
            include_uncommitted=bool(self._task and self._task.include_uncommitted),
        )

    def _require_roles(self, auto: bool) -> None:
        """Refuse a team that lacks a role, or has too few voters for the policy."""
        roles, needed = (
            [role for role, _ in self._config.seats.values()],
            self._project.policy.approvals_required,
        )
        wanted = {"chair": auto, "implementer": True, "reviewer": needed > 0}
        if lacking := [role for role, is_wanted in wanted.items() if is_wanted and role not in roles]:
            lines = "".join(f"\n  {_EXAMPLES[role]}" for role in lacking)
            problem = f"the team has no {' and no '.join(lacking)}. Add, under `agents`:{lines}"
            raise ConfigError(self._document.message_at(("agents",), problem))
        if (voters := roles.count("reviewer") + roles.count("tester")) < needed:
            problem = f"policy.yaml asks for {plural(needed, 'approval')}, and only {voters} can vote"
            raise ConfigError(self._document.message_at(("agents",), f"{problem}; seat more reviewers"))

    def _require_a_cap(self) -> None:
        """Refuse an unattended run that could spend without limit."""

        def is_capped(caps: Caps | None) -> bool:
            return bool(caps) and any(getattr(caps, key) is not None for key in Caps.model_fields)

        budget = self._config.budget
        providers = team_needs(self._config, self._project.policy).providers
        has_own_caps = all(is_capped(budget.per_provider.get(name)) for name in providers)
        if not (is_capped(budget) or budget.max_seconds is not None or has_own_caps):
            problem = (
                "--auto needs at least one cap: max_calls, max_tokens, max_cost_usd or max_seconds. "
                "For example, `budget: {max_calls: 100, max_cost_usd: 20}`"
            )
            raise ConfigError(self._document.message_at(("budget",), problem))

    def _seat(
        self, run_id: str, seat_id: str, role: TableRole, member: Member, factory: RequestFactory
    ) -> Seat:
        workspace = workspaces.for_seat(self._project, run_id, seat_id)
        tools = McpServer(name="table", socket=self._root.folder.seats_socket, token=new_token())

        def templates(agent: Member) -> list[Turn]:
            turns = factory.templates(agent, partial(self._mode, role, agent, factory))
            if "on_usage_limit" not in agent.model_fields_set or agent.on_usage_limit == "fallback":
                turns[-1].agent = turns[-1].agent.model_copy(update={"on_usage_limit": "wait"})
            for turn in (each for each in turns if each.provider.has_tools):
                turn.mcp = None if turn.mode == "answer" else tools
                turn.home = workspace.path.with_name(f"{seat_id}.home")
            if agent.agent and agent.provider == member.provider:  # it is one CLI's own
                turns[0].named_agent = factory.named_agent(turns[0], agent.agent)
            return turns

        turns = templates(member)
        provider = turns[0].provider
        adapter = provider.cli or provider.agent or provider.type
        is_on_the_host = self._project.environment.sandbox.is_host and not self._project.environment.cluster
        session = Register(
            id=str(Holder.seat(run_id, seat_id).session_id),
            agent_id=seat_id,
            run_id=run_id,
            adapter=adapter,
            provider=member.provider,
            model=turns[0].model or None,
            cwd=str(workspace.folder),
            resume_pattern=self._config.resume_pattern(adapter) if is_on_the_host else None,
            stale_after_s=DEFAULT_TTL_S,
        )
        return Seat(
            id=seat_id,
            role=role,
            persona=member.prompt,
            vendor=vendor_of(turns[0]),
            templates=turns,
            lineup=Lineup.of(member, templates),
            workspace=workspace,
            session=session,
        )

    def _mode(self, role: TableRole, member: Member, factory: RequestFactory, provider_name: str) -> Mode:
        provider = self._config.all_providers[provider_name]
        factory.require_usable(provider_name)
        if member.mode == ("read" if role == "implementer" else "agent"):
            raise ConfigError("`mode: agent` is for implementers alone, and `read` for every other seat")
        if role == "test_writer" and member.mode == "read":
            raise ConfigError(NO_TOOLS_FOR_THE_TEST_WRITER)
        if not provider.has_tools or member.mode == "answer" or role == "test_writer":
            return "answer"
        return "agent" if role == "implementer" else "read"
