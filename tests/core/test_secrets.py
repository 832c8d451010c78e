"""Finding secrets among variables, and redacting them from text."""

from hypothesis import given
from hypothesis import strategies as st

from roundtable.core.secrets import Redactor, find_secrets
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


@given(st.integers(0, 700))
def test_a_key_is_never_cut_in_two(at):
    key = "sk-0123456789abcdef"
    text = f"{'a ' * at}{key}{' b' * 200}"
    for cut in (one_line(text, 600), keep_end(text, 410)):
        assert not set(Redactor({key: "K"})(cut)) & set("0123456789")
