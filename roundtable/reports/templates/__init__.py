"""The templates of the Markdown reports."""

from pathlib import Path

from roundtable.core.templates import Templates
from roundtable.reports import markup
from roundtable.views.attempts import author_rows, who_wrote

REPORTS = Templates(
    Path(__file__).parent,
    author_rows=author_rows,
    who_wrote=who_wrote,
    code=markup.code,
    line=markup.line,
    cell=markup.cell,
    paragraphs=markup.paragraphs,
    quotation=markup.quotation,
    whole=markup.whole,
)
