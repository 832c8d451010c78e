"""Any program that takes a prompt on stdin and answers on stdout."""

import codecs
from pathlib import Path

from roundtable.providers.failures import ProviderError, classify
from roundtable.providers.process import converse
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    program, *arguments = turn.provider.command
    argv = [turn.provider.binary or program, *arguments, *turn.provider.extra_args]
    env = turn.env | {"ROUNDTABLE_MODE": turn.mode, "ROUNDTABLE_MODEL": turn.model}
    decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
    ended = converse(argv, folder, env, turn.text, stream, lambda chunk: stream.add_text(decode(chunk)))
    if ended.status:
        kind = classify(None, ended.stderr)
        advice = "Try the provider's command by hand" if kind == "transient" else None
        raise ProviderError(kind, f"{Path(argv[0]).name} ended with {ended}", advice=advice)
    stream.complete = True
