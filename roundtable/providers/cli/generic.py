"""The backend for any program that takes a prompt on stdin and answers on stdout."""

import codecs
import time
from collections.abc import Mapping
from pathlib import Path

from roundtable.config.provider import Provider
from roundtable.providers.cli.base import AgentCli
from roundtable.providers.failures import ProviderError, classify, failure_code, is_a_crash, retry_after


class Generic(AgentCli):
    """One call to the provider's own `command`. It prints plain text, and exits with 0 on success."""

    install_hint = "install it"
    login_hint = "see the program's own manual"
    settings_pattern = ""
    keys_pattern = r"\w+_API_KEY"
    enforces_read_only = False

    @classmethod
    def needs_login(cls, provider: Provider, env: Mapping[str, str]) -> bool:
        return False

    def run(self) -> None:
        turn, stream = self.turn, self.stream
        argv = [turn.provider.program, *turn.provider.command[1:], *turn.provider.extra_args]
        self.env |= {"ROUNDTABLE_MODE": turn.mode, "ROUNDTABLE_MODEL": turn.model}
        if turn.mcp:
            self.env["ROUNDTABLE_MCP_URL"] = turn.mcp.url
        decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        ended = self.run_cli(argv, lambda chunk: stream.add_text(decode(chunk)))
        if ended.status:
            wait_s = retry_after({}, ended.stderr, self.local_zone)
            kind, retry_at = classify(None, ended.stderr, wait_s), wait_s and time.time() + wait_s
            advice = "Try the provider's command by hand" if kind == "transient" else None
            raise ProviderError(
                kind,
                f"{Path(argv[0]).name} ended with {ended}",
                advice=advice,
                retry_at=retry_at,
                code=failure_code(ended.stderr),
                may_be_outage=not is_a_crash(kind, ended.stderr),
            )
        stream.complete = True


CLI = Generic
