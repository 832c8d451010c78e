"""What is posted: marked, with no mention, reference, secret or local path, and within the limits."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from roundtable.forges.posts import Post, Sanitizer, for_a_commit, key_in

SAFE = Sanitizer({"s3cr3t-value": "CORP"}, Path("/work/calc"), [Path("/srv/me"), Path("/")])
# The forms in which the forges document a mention and a closing reference.
MENTION = re.compile(r"(?<![A-Za-z0-9])@[a-z]")
CLOSING = re.compile(r"(?i)\b(closes|fixes):?\s+((o/r)?[#!]|GH-|https://forge\.test/o/r/issues/)\d")
PIECES = [
    *(
        "@",
        "&#64;",
        "&commat;",
        "\\@",
        "ann",
        "org/team",
        "#",
        "&#35;",
        "!",
        "GH-",
        "12",
        "o/r",
        "Fixes ",
        "closes: ",
    ),
    *(
        "https://forge.test/o/r/issues/",
        "\n",
        "\n\n",
        "\r",
        " ",
        "    ",
        "\t",
        "```",
        "~~~",
        "`",
        "> ",
        "- ",
        "*",
        "_",
    ),
    *(
        "<!--",
        "-->",
        "<details>",
        "</details>",
        "<!-- roundtable x -->",
        "s3cr3t-value",
        "\x1b",
        "\ud83d",
        "\\",
    ),
]


def posted(text):
    return SAFE.body(Post(text)).removeprefix("<!-- roundtable -->\n\n")


def prose_in(markdown):
    """Return the text of a rendered post, apart from its code blocks."""
    for block in MarkdownIt().parse(markdown):
        if block.type == "html_block":
            yield block.content
        yield "".join(each.content or " " for each in block.children or () if each.type != "code_inline")


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_text_mentions_anybody_or_closes_anything(text):
    body = SAFE.body(Post(text, key="run/1"))
    assert key_in(body) == "run/1"
    assert not any(MENTION.search(prose) or CLOSING.search(prose) for prose in prose_in(body))
    for plain in (body, SAFE.title(text)):
        assert not CLOSING.search(plain)
        assert not re.search("s3cr3t|\x1b", plain.encode().decode())
    assert not CLOSING.search(for_a_commit(text))


def test_a_commit_message_is_changed_only_where_it_would_close_or_mention():
    kept = "See #7. Use `a @b`, @scope/pkg, @pytest.fixture and @cache(1). Mail me@example.com. Fix 12 bugs."
    assert for_a_commit(kept) == kept
    assert for_a_commit("Fixes #7, closes: o/r#8, resolved https://x.test/o/r/issues/9 (@ann, @bo-b.)") == (
        "Fixes issue #7, closes: issue o/r#8, resolved issue https://x.test/o/r/issues/9 (`@ann`, `@bo-b`.)"
    )


def test_a_reader_sees_the_same_text_and_code_can_be_copied():
    code = "```python\n@pytest.fixture\ndef f():\n\t...  # <!-- x\n```"
    text = f"Ask @ann or me@example.com about #12.\n/approve ![x](https://x.test/a.png)\n\n{code}"
    body = posted(text)
    assert body.replace("\u200b", "") == text
    assert code in body
    assert not any(each in body for each in ("@ann", "#12", "\n/approve", "![x]"))
    assert "me@example.com" in body


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/work/calc/src/a.py", line 3', 'File "src/a.py", line 3'),
        ("/work/calc/.roundtable/runs/1/workspace/src/a.py:3", "…/a.py:3"),
        ("in /work/calc and /home/ann.lee, (file:///srv/me/x/y.js:1)", "in … and …, (…/y.js:1)"),
        ("PATH=/usr/bin:/Users/ann/bin", "PATH=/usr/bin:…"),
        (
            "GET /homepage, app/home/a.py, https://x.test/tmp/a",
            "GET /homepage, app/home/a.py, https://x.test/tmp/a",
        ),
        ("a s3cr3t-value b ghp_" + "a1" * 18, "a [redacted:CORP] b [redacted:secret]"),
    ],
)
def test_secrets_and_local_paths_are_left_out(text, expected):
    assert posted(text) == expected


def test_long_text_is_cut_and_still_closes_its_issue():
    for text in ("```\n" + "x " * 10**5, "@a" * 10**5, "\x00" * 10**5):
        body = SAFE.body(Post(text, key="k" * 200, closes=7))
        assert len(body) < 65_536
        assert "Closes #7" in prose_in(body)
    assert len(SAFE.title("@a\n" * 1000)) <= 250


def test_only_a_marker_at_the_start_counts():
    ours = SAFE.body(Post("Done", key="a"))
    texts = (ours, f"> {ours}\n\nNo, it is not", f"See {ours}", SAFE.body(Post(ours)))
    assert [key_in(text) for text in texts] == ["a", None, None, ""]
