"""Runs `go test` with -json, records its events, and prints what the user's own arguments would have."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from typing import Any

from recording import new_record, run, show, wanted_files

# Before Go 1.24, a package that did not build has only this line, and no event.
NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[\w+ failed\]")


class Events:
    """Collects the events, without the output of the tests that passed."""

    def __init__(self, as_json: bool, verbose: bool) -> None:
        self.kept: list[dict[str, Any]] = []
        self._as_json, self._verbose = as_json, verbose
        self._output: dict[str, dict[str, list[dict[str, Any]]]] = {}  # of running tests, by package and test

    def add(self, line: str) -> None:
        try:
            event = json.loads(line) if line.startswith("{") else None
        except ValueError:
            event = None
        if self._as_json or event is None:
            show(line)
        elif self._verbose:
            show(event.get("Output", ""))
        if event is not None:
            event.pop("Time", None)
            self._add_event(event)
        elif NOT_BUILT.match(line):
            self.kept.append({"Action": "fail", "Package": line.split()[1]})

    def _add_event(self, event: dict[str, Any]) -> None:
        running, test = self._output.setdefault(event.get("Package", ""), {}), event.get("Test", "")
        action = event.get("Action")
        if action == "output":
            running.setdefault(test, []).append(event)
            return
        ended = []
        if action in ("pass", "skip", "fail") and not test:  # the package's own lines come last
            ended = [each for name in sorted(running, key=bool, reverse=True) for each in running.pop(name)]
        elif action in ("pass", "skip"):
            running.pop(test, None)
        elif action == "fail":
            ended = running.pop(test, [])
        self.kept += [*ended, event]
        if not (self._as_json or self._verbose):
            texts = (each.get("Output", "") for each in (*ended, event))
            show("".join(text for text in texts if not text.startswith(("=== ", "PASS\n"))))


def wanted_packages(go: str) -> list[str]:
    """Return what `./...` can be narrowed to: the folders of the wanted files, if it covers them all."""
    folders = sorted({str(file.parent) for file in wanted_files() if file.suffix == ".go"})
    if not folders:
        return ["./..."]
    listed = subprocess.run([go, "list", "-e", "-f", "{{.Dir}}", "./..."], capture_output=True).stdout
    return folders if {*folders} <= {*os.fsdecode(listed).splitlines()} else ["./..."]


def main(go: str, *arguments: str) -> int:
    words = list(arguments)

    def has(flag: str) -> bool:
        return any(re.fullmatch(rf"--?(test\.)?({flag})(=(?!false).*)?", word) for word in words)

    def after_folder(at: int) -> int:
        """Return the position past `-C folder`, which must be the first flag."""
        word = "".join(words[at : at + 1])
        return at + (2 if word == "-C" else 1 if word.startswith("-C=") else 0)

    verb = after_folder(0)
    if words[verb : verb + 1] != ["test"] or has("c|n|h|help|list"):
        os.execvp(go, [go, *words])
    events, at = Events(has("json"), has("v|bench")), after_folder(verb + 1)
    if words[-1] == "./..." and not has("C|cover.*"):
        words[-1:] = wanted_packages(go)
    record = new_record("go", arguments=[*words, *os.environ.get("GOFLAGS", "").split()])
    status: int = run([go, *words[:at], "-json", "-count=1", *words[at:]], events.add)
    if events.kept or status == 0:
        record(events=events.kept)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
