"""Text that is put into Markdown comes out of a Markdown parser as the same text."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from roundtable.reports import markup

PIECES = [
    *"ab1 `*_[]()<>!&;#|~\\-+=.:\n",
    "```",
    "    ",
    "<img src=x>",
    "<!--",
    "&amp;",
    "[a]: b",
    "1. ",
    "---",
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
parse = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse


def shown(markdown, blocks):
    """Return the text of each paragraph or cell, less backticks. Fail on markup but code and `blocks`."""
    tokens = parse(markdown)
    assert {token.tag for token in tokens if token.type != "inline"} <= set(blocks.split())
    runs = [token.children for token in tokens if token.type == "inline"]
    assert {each.type for run in runs for each in run} <= {"text", "code_inline", "softbreak"}
    return ["".join(each.content for each in run).replace("`", "") for run in runs]


@given(texts.filter(str.strip))
@example("a\\|b")
@example("\\`<img src=x>`")
def test_a_line_is_shown_as_it_is_in_a_list_and_in_a_table(text):
    flat = " ".join(text.split()).replace("`", "")
    assert shown(f"- {markup.line(text)}\n", "ul li p") == [flat]
    assert shown(f"| {markup.cell(text)} | z |\n|-|-|\n", "table thead tr th") == [flat, "z"]


@given(texts)
def test_nothing_escapes_from_a_quotation(text):
    *inside, after = shown(f"{markup.quotation(text)}\n\nafter", "blockquote p ul ol li")
    assert after == "after"
    assert [each for each in "".join(inside) if each.isalpha()] == [each for each in text if each.isalpha()]


@pytest.mark.parametrize(
    "text", ["Fixes #12", "cc @octocat", "closes GH-3", "see https://example.com/a", "$x$"]
)
def test_what_a_forge_would_act_on_is_a_code_span(text):
    assert markup.line(text) == f"`{text}`"


def test_an_ordinary_sentence_is_left_alone():
    text = "test_calc::test_add (in src/a_b.py) passes if `a*b` < c, & it's 2 + 3: done!"
    assert markup.line(text) == text


def test_an_objective_keeps_its_spaces_and_cannot_close_its_block():
    assert markup.whole("Fix it:\n\n- quickly\n") == "Fix it:\n\n- quickly"
    text = "Make this work:\n```\nif a:\n    b()\n```\n<!--"
    assert [(token.type, token.content) for token in parse(markup.whole(text))] == [("fence", f"{text}\n")]
