"""A bridge's side of its session: a unique name, and the long request that keeps the session alive."""

import asyncio
import contextlib
import os
import re
import secrets
from typing import Any

import httpx

from roundtable.core.errors import RoundtableError
from roundtable.core.text import well_formed
from roundtable.gateway.discovery import GatewayFinder, GatewayUnavailable
from roundtable.gateway.names import SESSION_HEADER, SESSION_PATH


class BridgeSession:
    """Registers a bridge's session with the gateway, and registers it again after each disconnection.

    The session is named after the harness, as given in `client_info`.
    """

    def __init__(self, finder: GatewayFinder, client_info: Any) -> None:
        name = client_info.get("name") if isinstance(client_info, dict) else None
        self._adapter = re.sub(r"[^a-z0-9]+", "-", str(name or "").lower())[:30].strip("-") or "mcp"
        self._finder = finder
        self.headers = {SESSION_HEADER: f"{self._adapter}-{secrets.token_hex(4)}"}
        self._is_registered = asyncio.Event()
        self._keep_alive_task = asyncio.create_task(self._keep_alive())

    async def wait_until_registered(self) -> None:
        """Wait up to ten seconds for registration, so that the first claim belongs to the session.

        If there is no gateway, the call that follows reports that.
        """
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_registered.wait(), 10)

    async def end(self) -> None:
        """End the session, which releases its claims."""
        with contextlib.suppress(GatewayUnavailable, RoundtableError, httpx.TransportError):
            url, client = self._finder.find(or_start=False)
            await client.delete(httpx.URL(url).join(SESSION_PATH), headers=self.headers, timeout=5)
        self._keep_alive_task.cancel()

    async def _keep_alive(self) -> None:
        # A pid means nothing on another machine.
        pid = os.getpid() if self._finder.uses_project_gateway else None
        registration = {"adapter": self._adapter, "cwd": well_formed(os.path.realpath(".")), "pid": pid}
        while True:
            pause_s = 0.25
            try:
                url, client = self._finder.find()
                async with client.stream(
                    "POST", httpx.URL(url).join(SESSION_PATH), json=registration, headers=self.headers
                ) as response:
                    self._is_registered.set()
                    pause_s = pause_s if response.is_success else 10
                    async for _ in response.aiter_raw():
                        pass
            except (GatewayUnavailable, httpx.TransportError):
                pass
            except RoundtableError:  # it could not be started
                pause_s = 10
            await asyncio.sleep(pause_s)
