"""Short ways to hold a debate at a table that is served."""

import itertools

from tests.support.table import AGENTS

_numbers = itertools.count()


def debate(table, prompt="Tabs or spaces?", agents=("ann", "bob"), **arguments):
    """Hold a debate through the tool. It is always a new call, so it cannot join an earlier test's."""
    table.save()
    request_id = f"call-{next(_numbers)}"
    return table.call("roundtable", prompt=prompt, agents=list(agents), request_id=request_id, **arguments)


def debate_of_three(table, **arguments):
    return debate(table, agents=AGENTS, **arguments)


def begin(table, *arguments, **more):
    return debate(table, *arguments, wait=False, **more)["sessionID"]


def outcome(table, session):
    return table.call("roundtable_result", sessionID=session, wait_seconds=110, transcript=True)


def turns_of(result):
    return [(turn["agent"], turn["round"]) for turn in result["turns"]]


def report(table, session):
    return table.cli("report", "--run", session).stdout


def install(table, name, script):
    """Put a shell script on the table's PATH."""
    (table.bin / name).write_text(f"#!/bin/sh\n{script}\n")
    (table.bin / name).chmod(0o755)
    return table.bin / name
