"""Runs `cargo test` so that it names every test and runs every target, and records its output."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from recording import new_record, run, show

COLOUR = re.compile(r"\x1b(\[[0-9;]*[A-Za-z]|\(B)")
OPTIONS_WITH_A_VALUE = ("--color", "--config", "-C", "-Z")
# Each of these hides or alters the lines that name the targets and the tests.
QUIET = {"-q", "--quiet", "--format=terse"}
VERBOSE = {"-v", "-vv", "--verbose"}


class Output:
    """Collects the lines for people, and each target's root file from Cargo's messages in JSON."""

    def __init__(self, shows_json: bool, is_quiet: bool) -> None:
        self.lines: list[str] = []
        self.roots: dict[str, str] = {}
        self._shows_json, self._is_quiet = shows_json, is_quiet
        self._is_building = True

    def add(self, line: str) -> None:
        is_message = self._is_building and line.startswith('{"reason":')
        if is_message:
            self._add_message(line)
        else:
            self.lines.append(COLOUR.sub("", line))
        is_progress = line.startswith("   Compiling ") or line.endswith(" ... ok\n")
        if self._shows_json if is_message else not (self._is_quiet and is_progress):
            show(line)

    def _add_message(self, line: str) -> None:
        message = json.loads(line)
        self._is_building = message["reason"] != "build-finished"
        if message["reason"] != "compiler-artifact":
            return
        target = message["target"]
        if message["executable"]:
            self.roots[Path(message["executable"]).name] = target["src_path"]
        if target.get("doctest") and "path+file:" in message["package_id"]:
            self.roots[target["name"].replace("-", "_")] = target["src_path"]


def main(cargo: str, *arguments: str) -> int:
    words = [word for word in arguments if word not in QUIET | VERBOSE]
    verbs = (
        at
        for at, word in enumerate(words)
        if not word.startswith(("-", "+")) and not (at and words[at - 1] in OPTIONS_WITH_A_VALUE)
    )
    verb = next(verbs, 0)
    if words[verb] not in ("test", "t") or {"--no-run", "--list", "--help", "-h"} & {*words}:
        os.execvp(cargo, [cargo, *arguments])
    has_format = any(word.startswith("--message-format") for word in words)
    ours = [] if has_format else ["--message-format=json-render-diagnostics"]
    ours += [] if "--no-fail-fast" in words else ["--no-fail-fast"]
    os.environ.update(CARGO_TERM_QUIET="false", CARGO_TERM_VERBOSE="false")
    output, record = (
        Output(has_format, bool(QUIET & {*arguments})),
        new_record("cargo", folder=str(Path.cwd())),
    )
    status: int = run([cargo, *words[: verb + 1], *ours, *words[verb + 1 :]], output.add, subprocess.STDOUT)
    record(output="".join(output.lines), status=status, roots=output.roots)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
