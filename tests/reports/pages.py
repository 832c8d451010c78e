"""Making a report, and reading it as its reader would."""

import re
from collections import defaultdict
from html.parser import HTMLParser

from roundtable.journal.history import named_run
from roundtable.reports.html import html_report
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.store import Store

HOSTILE = "\"'></title></svg><script>document.title='obeyed'</script><img src=x> {{7*7}} \x1b[31m\u202e\u200b"
SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e").replace("\u200b", r"\u200b")
HOSTILE_NAME, SHOWN_NAME = "<img src=x>\u202etxt.py", r"<img src=x>\u202etxt.py"
LEAKED_TOKEN = "ghp_" + "a1B2" * 9


class Page(HTMLParser):
    """`page["diff"]` is the text of that section."""

    def __init__(self, source):
        super().__init__()
        self.source, self.elements = source, []
        self._texts, self._section = defaultdict(str), "head"
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag in ("header", "section", "footer"):
            self._section = dict(attrs).get("id", tag)
        self._texts[self._section] += " " * (tag in ("td", "dd", "dt", "div"))

    def handle_data(self, data):
        self._texts[self._section] += data

    def __getitem__(self, section):
        return re.sub(r"\s+", " ", self._texts[section])

    def values(self, attribute, tag=None):
        return [its[attribute] for name, its in self.elements if attribute in its and tag in (None, name)]

    @property
    def lanes(self):
        return self.values("aria-label", "svg")


def page_of(project):
    """Return the `Page` of a project's newest run, made without starting the command."""
    folder = ProjectFolder(project.folder, project.database if hasattr(project, "own") else None)
    return Page(html_report(Store(folder), named_run(folder, None), project.cwd, project.env))


def multiply_calls(project, times):
    """Copy a run's calls as if it had gone on, each copy a minute after the last."""
    project.change(f"""
        CREATE TEMP TABLE copies AS
            WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < {times})
            SELECT * FROM steps, counted WHERE seat IS NOT NULL;
        UPDATE copies SET name = name || '-' || n, began_at = began_at + 60 * n, ended_at = ended_at + 60 * n;
        ALTER TABLE copies DROP COLUMN n;
        INSERT INTO steps SELECT * FROM copies;
    """)
