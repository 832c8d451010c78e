"""One call to an ACP agent: the handshake, the session, the prompt, and how each can end."""

import asyncio
import contextlib
import importlib.metadata
import logging
from typing import Any, cast

import acp
from acp import schema
from pydantic import ValidationError

from roundtable.core.text import well_formed
from roundtable.providers.acp.agent import AcpAgent
from roundtable.providers.acp.channel import Channel, open_channel
from roundtable.providers.acp.client import SeatClient
from roundtable.providers.acp.errors import cli_error
from roundtable.providers.acp.settings import OpenedSession, configure
from roundtable.providers.acp.table import mcp_servers
from roundtable.providers.cli.errors import CUT_OFF, CliError, refused
from roundtable.providers.failures import InterruptedForMessage, ProviderError
from roundtable.providers.stream import Steering
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.programs import CHECK_INTERVAL_S

PROTOCOL_VERSION = 1
HANDSHAKE_TIMEOUT_S = 60
STEERING_TIMEOUT_S = 10
GRACE_S = 2  # to confirm a cancel, and again to exit
QUIET_S = 0.1
_CHECK_THE_COMMAND = f"Check that its command starts an agent for ACP version {PROTOCOL_VERSION}"
_AFTER_A_REFUSED_TOOL = "That tool is not available in your role. Go on without it, and give your answer."

logging.getLogger("acp").addHandler(logging.NullHandler())  # or an unknown message prints a traceback


def converse(call: AcpAgent, resumed_id: str | None) -> None:
    """Make the call, and raise `ProviderError` unless the agent ends its turn."""

    async def main() -> None:
        async with open_channel(call.run_program) as channel:
            await Conversation(call, channel, resumed_id).run()

    asyncio.run(main())


class Conversation:
    """Talks to a running agent, while it watches the call's limits."""

    def __init__(self, call: AcpAgent, channel: Channel, resumed_id: str | None) -> None:
        self._call, self._stream, self._channel, self._resumed_id = call, call.stream, channel, resumed_id
        self._client = SeatClient(call, self._fail)
        self._agent = acp.connect_to_agent(cast(acp.Client, self._client), channel)
        self._greeting: schema.InitializeResponse | None = None
        self._session_id = ""
        self._failure: ProviderError | None = None
        self._steerings: list[asyncio.Task[None]] = []
        self._began = awake_time()
        channel.on_result = self._on_result

    async def run(self) -> None:
        talk = asyncio.create_task(self._talk())
        try:
            while not talk.done():
                await asyncio.wait([talk], timeout=CHECK_INTERVAL_S)
                if self._failure and not self._stream.complete:
                    raise self._failure
                if not talk.done():
                    self._check()
            error = await self._error_of(talk)
            await asyncio.gather(*self._steerings)
        finally:
            await self._leave(talk)
        if error:
            ended = self._channel.ended
            raise self._call.failure(error, ended.result().stderr if ended.done() else "")

    async def _talk(self) -> CliError | None:
        """Hold the conversation, and return what went wrong, if anything."""
        us = schema.Implementation(name="roundtable", version=importlib.metadata.version("roundtable"))
        self._greeting = greeting = await self._agent.initialize(PROTOCOL_VERSION, client_info=us)
        if greeting.protocol_version != PROTOCOL_VERSION:
            problem = f"it speaks version {greeting.protocol_version} of ACP"
            return CliError(problem, kind="rejected", advice=_CHECK_THE_COMMAND)
        self._client.meter.agent_name = greeting.agent_info.name if greeting.agent_info else ""
        self._stream.awaits_server = True  # some agents retry a server that is down until they are stopped
        session = await self._open_session(greeting.agent_capabilities or schema.AgentCapabilities())
        await configure(self._agent, self._call, self._session_id, session)
        await self._until_quiet()
        match greeting.field_meta:
            case {"steering": {"supported": True}}:
                self._stream.steer = self._begin_steering
        stop_reason = await self._prompt(self._call.prompt)
        # Some agents end their turn when a tool is refused. Each refusal has counted against `max_turns`.
        while (
            self._client.stopped_at_refusal and stop_reason in ("end_turn", "cancelled") and not self._failure
        ):
            stop_reason = await self._prompt(_AFTER_A_REFUSED_TOOL)
        error = self._error_for(stop_reason)
        self._stream.complete = not (error or self._failure)
        return error

    async def _open_session(self, offers: schema.AgentCapabilities) -> OpenedSession:
        """Start a session, or take up the saved one. If that is refused, the call starts again without it."""
        call, agent, session_id = self._call, self._agent, self._resumed_id
        place: dict[str, Any] = {"cwd": str(call.folder), "mcp_servers": mcp_servers(call, offers)}
        can_resume = offers.session_capabilities and offers.session_capabilities.resume
        session: OpenedSession
        if session_id is None:
            session = await agent.new_session(**place)
            session_id = session.session_id
        else:
            try:
                take_up = agent.resume_session if can_resume else agent.load_session
                session = await take_up(session_id=session_id, **place)
            except acp.RequestError as error:
                failure = call.failure(cli_error(error))
                if failure.failure.outage:
                    raise failure from None
                raise ProviderError("rejected", f"its session is lost: {error}") from None
        self._session_id = self._stream.session_id = self._client.session_id = session_id
        if not (can_resume or offers.load_session):
            call.session.keep_nothing()
        call.session.save()
        return session

    async def _until_quiet(self) -> None:
        """Wait for the end of a greeting or of a session's history, which may follow the response."""
        heard = None
        for _ in range(20):
            if heard == (heard := self._channel.messages):
                return
            await asyncio.sleep(QUIET_S)

    async def _prompt(self, text: str) -> str:
        self._client.begin_turn()
        block = schema.TextContentBlock(type="text", text=well_formed(text))
        response = await self._agent.prompt(self._session_id, [block])
        self._client.is_in_turn = False
        return response.stop_reason

    def _on_result(self, result: dict[str, Any]) -> None:
        """Read what agents add to their responses beyond the stable protocol: their usage and their model."""
        match result:
            case {"stopReason": _, "usage": dict(usage)}:
                self._client.meter.on_turn_usage(usage)
            case {"models": {"currentModelId": model}} if not result.get("configOptions"):
                self._stream.model = model

    def _error_for(self, stop_reason: str) -> CliError | None:
        if self._client.error_text:
            return CliError(self._client.error_text)
        if stop_reason == "end_turn" and not self._stream.has_begun:  # how some agents report any failure
            return CliError("it ended its turn with no word from its model, which may be unavailable")
        return {
            "max_tokens": CUT_OFF,
            "max_turn_requests": CliError(
                "it reached its own limit of turns", kind="rejected", code="out_of_turns"
            ),
            "refusal": refused(self._stream.text or "it gave no reason"),
            "cancelled": CliError("it cancelled its own turn"),
        }.get(stop_reason)

    async def _error_of(self, talk: asyncio.Task[CliError | None]) -> CliError | None:
        """Return what went wrong in a conversation that has ended, however it ended."""
        try:
            return talk.result()
        except acp.RequestError as error:
            return cli_error(error)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"its response is not valid ACP ({'.'.join(map(str, first['loc']))}: {first['msg']})"
            return CliError(problem, kind="rejected", advice=_CHECK_THE_COMMAND)
        except ConnectionError:
            channel = self._channel
        if channel.overflow:
            return CliError(channel.overflow, kind="rejected", advice=_CHECK_THE_COMMAND)
        await asyncio.wait([channel.ended], timeout=5 * GRACE_S)
        how = f"it ended with {channel.ended.result()}" if channel.ended.done() else "it broke off"
        if self._greeting:
            return CliError(f"{how}, before the end of its turn")
        was_killed = channel.ended.done() and channel.ended.result().status >= 128
        return CliError(f"{how}{self._printed}", status=None if was_killed else 400)  # most likely a bad flag

    @property
    def _printed(self) -> str:
        text = self._channel.other_output.strip()
        return f", after printing: {text}" if text else ""

    def _fail(self, failure: ProviderError) -> None:
        self._failure = self._failure or failure

    def _check(self) -> None:
        """Raise `ProviderError` if the call must stop."""
        if not self._greeting and awake_time() - self._began > HANDSHAKE_TIMEOUT_S:
            name = self._call.turn.provider.cli_name
            problem = f"{name} did not answer `initialize` within {HANDSHAKE_TIMEOUT_S} s{self._printed}"
            raise ProviderError("timeout", problem, advice=_CHECK_THE_COMMAND, may_be_outage=False)
        self._stream.check()

    def _begin_steering(self, steering: Steering) -> None:
        self._steerings.append(asyncio.create_task(self._steer(steering)))

    async def _steer(self, steering: Steering) -> None:
        """Put the user's messages into the turn. If the agent does not take them, interrupt it instead."""
        request = {
            "sessionId": self._session_id,
            "prompt": [{"type": "text", "text": steering.text}],
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},  # if the turn has ended, start none
        }
        with contextlib.suppress(acp.RequestError, ConnectionError, TimeoutError):
            match await asyncio.wait_for(
                self._agent.ext_method("session/steering", request), STEERING_TIMEOUT_S
            ):
                case {"outcome": "injected"}:
                    steering.mark_read()
                    return
        self._fail(InterruptedForMessage())

    async def _leave(self, talk: asyncio.Task[CliError | None]) -> None:
        """Cancel a turn that is under way, and give an agent whose session is kept the time to save it."""
        if self._client.is_in_turn and not talk.done():
            self._fail(ProviderError("stopped", "the call has ended"))  # so that no other prompt follows
            self._client.is_cancelled = True
            with contextlib.suppress(ConnectionError):
                await self._agent.cancel(self._session_id)
            await asyncio.wait([talk], timeout=GRACE_S)
        await self._channel.close()
        if self._session_id and (self._call.turn.session_file or not self._stream.complete):
            await asyncio.wait([self._channel.ended], timeout=GRACE_S)  # a sandbox adds its notices then
        await self._agent.close()
        talk.cancel()
        await asyncio.gather(talk, *self._steerings, return_exceptions=True)
