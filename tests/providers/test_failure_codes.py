"""A failure's code is set from the vendor's own error, and never from words that we add."""

import json
import os
import time

import pytest

from roundtable.journal.records import Failure
from roundtable.providers.failures import refusal
from tests.support.model import Error
from tests.support.turns import ask

TOO_LONG = "prompt is too long: 250000 tokens > 200000 maximum"


@pytest.mark.parametrize(("message", "code"), [(TOO_LONG, "context_overflow"), ("no such model", None)])
def test_an_api_error(model, tmp_path, message, code):
    model.script(None, Error(400, message))
    provider = {"type": "api", "sdk": "openai_compat", "base_url": model.address}
    assert ask(provider, tmp_path, {}).failure.code == code


@pytest.mark.parametrize(
    ("cli", "script", "code"),
    [
        (
            "claude",
            f"echo '{json.dumps({'type': 'result', 'is_error': True, 'result': TOO_LONG})}'",
            "context_overflow",
        ),
        ("codex", "echo input_too_large >&2; exit 1", "context_overflow"),
        ("generic", f"echo '{TOO_LONG}' >&2; exit 1", "context_overflow"),
        ("codex", "echo no such flag >&2; exit 2", None),
    ],
)
def test_a_cli_error(tmp_path, cli, script, code):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    provider = {"type": "cli", "cli": cli} | (
        {"command": [str(program)]} if cli == "generic" else {"binary": str(program)}
    )
    assert ask(provider, tmp_path, {"PATH": os.defpath, "HOME": str(tmp_path)}).failure.code == code


@pytest.mark.parametrize(("is_covered", "kind"), [(True, "transient"), (False, "usage_limit")])
def test_a_plans_limit_that_extra_usage_covers_is_not_blamed(tmp_path, is_covered, kind):
    limit = {"status": "rejected", "resetsAt": time.time() + 7200, "isUsingOverage": is_covered}
    events = [
        {"type": "rate_limit_event", "rate_limit_info": limit},
        {"type": "result", "is_error": True, "result": "API Error: 500"},
    ]
    program = tmp_path / "program"
    program.write_text("#!/bin/sh\n" + "".join(f"echo '{json.dumps(event)}'\n" for event in events))
    program.chmod(0o755)
    provider = {"type": "cli", "cli": "claude", "binary": str(program)}
    assert ask(provider, tmp_path, {"PATH": os.defpath, "HOME": str(tmp_path)}).kind == kind


def test_a_model_that_speaks_of_its_window_has_not_overflowed():
    assert refusal("I will not discuss my context window").failure.code is None


def test_a_stored_failure_without_a_code_is_readable():
    assert Failure.model_validate_json('{"kind": "rejected", "message": "no"}').code is None
