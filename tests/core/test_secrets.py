"""Finding secrets among variables, and redacting them from text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.core.secrets import Redactor, command_environment, find_secrets
from roundtable.core.text import keep_end, one_line


def test_secrets_are_found_by_name_or_in_an_address_and_plain_words_are_not():
    variables = {
        "MINE": "plainword",
        "DB_PASSWORD": "postgres",
        "DATABASE_URL": "postgres://me:s3cret-pass@db/app",
        "SLACK_TOKEN": "xoxb-123456",
        "KEY_FILE": "/etc/keys/service1.pem",
        "EDITOR": "emacsclient-29",
    }
    found = find_secrets(variables.items(), key_names={"MINE"})
    assert found == {"plainword": "MINE", "s3cret-pass": "DATABASE_URL", "xoxb-123456": "SLACK_TOKEN"}


@pytest.mark.parametrize(
    "name",
    [
        "PGPASSWORD",
        "MYSQL_PWD",
        "SSHPASS",
        "DB_PASS",
        "REDISCLI_AUTH",
        "npm_config__authToken",
        "GPG_PASSPHRASE",
        *("DBPASS", "DB_PW", "ROOTPW", "DB_PASS_PROD", "DB_PASSWORD2", "NPM_AUTH", "API_KEYS", "BW_SESSION"),
    ],
)
def test_a_password_under_a_tools_own_name_is_withheld_and_redacted(name):
    env = {name: "s3cret-pass"}
    assert command_environment(env, {}, ()) == {}
    assert Redactor(find_secrets(env.items(), ()))("with s3cret-pass") == f"with [redacted:{name}]"


@pytest.mark.parametrize(
    "value", ["jdbc:mysql://db/app?password={}&ssl=1", "Server=db;Pwd={};", "host=db password={}"]
)
def test_a_password_in_a_connection_string_is_found(value):
    assert find_secrets([("DATABASE", value.format("s3cret-pass"))], ()) == {"s3cret-pass": "DATABASE"}


def test_names_that_only_resemble_a_secrets_are_kept():
    names = (
        "PWD",
        "OLDPWD",
        "SSH_AUTH_SOCK",
        "GIT_ASKPASS",
        "PGPASSFILE",
        "SKIP_AUTH",
        "MAX_TOKENS",
        "MONKEY",
        "PROXY_BYPASS",
        "FIRST_PASS_ONLY",
        "GIT_CONFIG_KEY_0",
    )
    env = dict.fromkeys(names, "a-value-0123")
    assert (command_environment(env, {}, ()), find_secrets(env.items(), ())) == (env, {})


@given(st.integers(0, 700))
def test_a_key_is_never_cut_in_two(at):
    key = "sk-0123456789abcdef"
    text = f"{'a ' * at}{key}{' b' * 200}"
    for cut in (one_line(text, 600), keep_end(text, 410)):
        assert not set(Redactor({key: "K"})(cut)) & set("0123456789")
