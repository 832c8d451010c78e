"""What a vendor's error means, and when its limit resets."""

import json
import os
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.providers.failures import classify, failure_code
from roundtable.providers.reset_times import reset_time
from tests.support.turns import ask

NOW = datetime(2026, 12, 25, 9, 0, tzinfo=UTC).timestamp()  # a Friday
TOO_LONG = ("rejected", "context_overflow")


def codex_fails(folder, message, **env):
    program = folder / "codex"
    (folder / "event").write_text(json.dumps({"type": "turn.failed", "error": {"message": message}}))
    program.write_text(f"#!/bin/sh\ncat {folder}/event; exit 1\n")
    program.chmod(0o755)
    provider = {"type": "cli", "cli": "codex", "binary": str(program)}
    return ask(provider, folder, {"PATH": os.defpath, "HOME": str(folder), **env}).failure


@pytest.mark.parametrize(
    ("message", "meaning"),
    [
        ("Quota exceeded. Check your plan and billing details.", ("usage_limit", None)),
        ("You hit your spend cap set in your workspace.", ("usage_limit", None)),
        ("Your project has exceeded its monthly spending cap.", ("usage_limit", None)),
        ("Your prepayment credits are depleted.", ("usage_limit", None)),
        (
            "Your token could not be refreshed because your refresh token was already used.",
            ("no_login", None),
        ),
        ("Login expired", ("no_login", None)),
        ("OAuth token has expired", ("no_login", None)),
        ("Codex ran out of room in the model's context window.", TOO_LONG),
        ("Input tokens exceed the configured limit of 272000 tokens.", TOO_LONG),
        ("Your input exceeds the context window of this model.", TOO_LONG),
        ("Quota exceeded for generate_content_requests_per_minute_per_project", ("transient", None)),
        ("Too many tokens, please wait before trying again.", ("transient", None)),
        ("Disk quota exceeded", ("transient", None)),
        ("context size: 4096. Connection reset", ("transient", None)),
    ],
)
def test_the_words_of_a_clis_error(tmp_path, message, meaning):
    failure = codex_fails(tmp_path, message)
    assert (failure.kind, failure.code) == meaning


WORDINGS = {
    ("usage_limit", None): """To use Codex with your ChatGPT plan, upgrade to Plus
        Budget has been exceeded! Current cost: 10, Max budget: 10
        Key limit exceeded (total limit)
        This request requires more credits
        Your account is not active, please check your billing details
        Rate limit exceeded: free-models-per-day
        Account balance is too low""",
    ("no_login", None): """Your access token could not be refreshed because you have since logged out
        OAuth session expired and could not be refreshed
        Token has been expired or revoked.
        Invalid bearer token
        Missing environment variable: `OPENAI_API_KEY`.
        Could not load the default credentials
        The SSO session associated with this profile has expired""",
    TOO_LONG: """Your request exceeded model token limit: 262144
        prompt token count of 130000 exceeds the limit of 128000
        Please reduce the length of the messages
        Conversation too long""",
    ("transient", None): """Server is temporarily limiting requests (not your usage limit)
        Token refresh failed: 503
        The session expired on the MCP server""",
}


def test_other_vendors_words_for_the_same_failures():
    for meaning, messages in WORDINGS.items():
        for message in messages.splitlines():
            assert (classify(None, message), failure_code(message)) == meaning, message


@pytest.mark.parametrize("write", [json.dumps, repr])
@pytest.mark.parametrize(
    ("status", "code", "words", "meaning"),
    [
        (200, "context_length_exceeded", "Over the usage limit", TOO_LONG),
        (429, "billing_hard_limit_reached", "Slow down", ("usage_limit", None)),
        (400, "refresh_token_reused", "No", ("no_login", None)),
        (429, "rate_limit_exceeded", "Quota exceeded: too many tokens", ("transient", None)),
        (429, "rate_limit_exceeded", "Request too large for m on tokens per min", TOO_LONG),
        (400, "a_new_code", "Quota exceeded", ("usage_limit", None)),
    ],
)
def test_a_code_decides_before_the_words(write, status, code, words, meaning):
    message = write({"error": {"message": words, "type": "invalid_request_error", "code": code}})
    assert (classify(status, message), failure_code(message)) == meaning


@pytest.mark.parametrize(
    ("message", "in_utc"),
    [
        ("resets Jan 2", "2027-01-02 00:00"),
        ("resets Jan 2, 3pm", "2027-01-02 15:00"),
        ("resets January 2nd at 3:30pm (America/New_York)", "2027-01-02 20:30"),
        ("resets 11am (Europe/Berlin)", "2026-12-25 10:00"),
        ("resets 5pm (Asia/Tokyo)", "2026-12-26 08:00"),
        ("try again at 3:00\u202fAM PST.", "2026-12-25 11:00"),
        ("resets at 15:00 UTC+5:30", "2026-12-25 09:30"),
        ("resets Mon 12:00am", "2026-12-28 00:00"),
        ("You will regain access on 2027-01-01 at 00:00 UTC.", "2027-01-01 00:00"),
        ("Try again later. It resets at 2026-12-26T01:02:03-01:00", "2026-12-26 02:02"),
        ("resets 11am (No/Where)", "2026-12-25 11:00"),
        ("resets Dec 24, 3pm", None),
        ("resets 2 Jan, 7 p.m.", "2027-01-02 19:00"),
        ("resets tomorrow at 10am AEDT", "2026-12-25 23:00"),
        ("try again in 1 week, 2 hours and 5 minutes", "2027-01-01 11:05"),
        ("resets Feb 30", None),
        ("resets monthly", None),
    ],
)
def test_reset_times(message, in_utc):
    moment = reset_time(message, NOW, UTC)
    assert (moment and f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M}") == in_utc


@given(
    st.integers(0, 365 * 24),
    st.integers(1, 40 * 24),
    st.sampled_from(["Asia/Kolkata", "Pacific/Kiritimati", "America/Argentina/Buenos_Aires"]),
)
def test_a_printed_reset_is_read_back_at_any_time_of_year(hours_on, hours_ahead, zone):
    now = NOW + hours_on * 3600
    reset = datetime.fromtimestamp(now + hours_ahead * 3600, ZoneInfo(zone))
    assert reset_time(f"resets {reset:%b %d, %I:%M%p} ({zone})", now) == reset.timestamp() + 59


def test_a_time_without_a_zone_is_in_the_clis_own(tmp_path):
    reset = datetime.now(ZoneInfo("Asia/Tokyo")) + timedelta(hours=2)
    failure = codex_fails(
        tmp_path, f"You hit your usage limit. Try again at {reset:%I:%M %p}.", TZ="Asia/Tokyo"
    )
    assert failure.retry_at == pytest.approx(reset.timestamp(), abs=60)
