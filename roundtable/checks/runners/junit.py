"""Reading a JUnit XML report, as pytest, Maven, Gradle, vitest, jest-junit and many others write it."""

import re
import xml.etree.ElementTree as ElementTree
from collections import Counter
from pathlib import Path

from roundtable.checks.runners.base import Context
from roundtable.checks.runners.results import WORST_FIRST, Case, Location, Outcome, worst_of_each
from roundtable.checks.runners.sources import Sources

_JEST_UNLOADED = "Test suite failed to run"
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")


def read_junit(context: Context, report: Path, near: str) -> list[Case] | None:
    """Return a report's tests, or None if the file is XML of another kind. Raise `UnreadableReport`.

    `near` is the folder in which to look first for the tests' files.
    """
    try:
        root = ElementTree.fromstring(context.read(report))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise context.unreadable(report, f"it is not valid XML ({error})") from error
    suites = [element for element in root.iter() if element.find("testcase") is not None]
    if not suites and root.tag not in ("testsuite", "testsuites"):
        return None
    ranked = []
    for suite in suites:
        cases = [_case(element, context.sources, near) for element in suite.iterfind("testcase")]
        seen = Counter[str]()
        # pytest lists a test twice if its teardown fails too.
        for case in worst_of_each(cases) if suite.get("name") == "pytest" else cases:
            seen[case.id] += 1
            ranked.append((seen[case.id], case))
    # Suites may come in any order. Ranking namesakes by outcome keeps the ids of old failures the same.
    ranked.sort(key=lambda each: (each[0], WORST_FIRST.index(each[1].outcome)))
    return [case for _, case in ranked]


def _case(element: ElementTree.Element, sources: Sources, near: str) -> Case:
    group, name = element.get("classname", ""), element.get("name", "")
    failure = next((child for child in element if child.tag in ("failure", "error")), None)
    outcome: Outcome = "passed" if element.find("skipped") is None else "skipped"
    error = trace = ""
    if failure is not None:
        outcome, error, trace = "failed", _error(failure), _trace(failure)
    if group == _JEST_UNLOADED:
        group = name
    file = sources.find((group or name).partition("$")[0], near)
    if _JAVASCRIPT.search(file):
        if name == group:  # the file itself
            return Case(file, outcome, Location(file, ""), error)
        name = name.removeprefix(" > ")  # what our template for jest-junit gives outside a `describe`
        return Case(f"{group}::{name}", outcome, Location(file, name.rpartition(" > ")[2]), error, trace)
    is_module = not group and file.endswith(".py")  # pytest could not import it, or skipped all of it
    in_source = "" if is_module else re.split(r"[\[(]", name)[0] or name
    file = file or sources.find(element.get("file", ""), near)
    return Case("::".join(filter(None, (group, name))), outcome, Location(file, in_source), error, trace)


def _error(failure: ElementTree.Element) -> str:
    message, text = failure.get("message", ""), failure.text or ""
    if message == "collection failure":  # pytest gives the cause only in the traceback
        return "".join(re.findall(r"^E +(.*)", text, re.MULTILINE)[-1:]) or message
    return message or text


def _trace(failure: ElementTree.Element) -> str:
    heading = ": ".join(filter(None, (failure.get("type"), failure.get("message"))))
    return f"{heading}\n\n{failure.text or ''}".strip()
