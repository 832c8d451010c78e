"""The templates of the Markdown reports."""

from pathlib import Path

from roundtable.core.templates import Templates
from roundtable.reports import markup

REPORTS = Templates(
    Path(__file__).parent,
    code=markup.code,
    line=markup.line,
    cell=markup.cell,
    paragraphs=markup.paragraphs,
    quotation=markup.quotation,
    whole=markup.whole,
)
