"""The real CLIs authenticate on the host as the user has set them up to."""

import subprocess
from pathlib import Path

import pytest

from tests.providers.real_clis.programs import install
from tests.providers.real_clis.seat import Seat

pytestmark = pytest.mark.slow

SECRET = "a-dummy-0123456789"


def test_a_gateway_gets_its_own_token_and_not_the_subscriptions(project):
    seat = Seat(install("claude", project), project)
    project.env["ANTHROPIC_AUTH_TOKEN"] = SECRET
    seat.script("Hello.")
    assert seat.ask().text == "Hello."
    assert {request.headers["authorization"] for request in seat.requests} == {f"Bearer {SECRET}"}


def test_gemini_finds_the_key_in_its_own_store(project):
    seat = Seat(install("gemini", project), project)
    del project.env["GEMINI_API_KEY"]
    project.env["GEMINI_FORCE_FILE_STORAGE"] = "true"  # never the machine's keychain
    bundle = Path(__file__).parents[3] / ".tools/clis/node_modules/@google/gemini-cli/bundle"
    save = f"(await import('{min(bundle.glob('core-*.js')).as_uri()}')).saveApiKey('{SECRET}')"
    subprocess.run(["node", "--input-type=module", "-e", f"await {save}"], env=project.env, check=True)
    seat.script("Hello.")
    assert seat.ask().text == "Hello."
    assert {request.headers["x-goog-api-key"] for request in seat.requests} == {SECRET}
