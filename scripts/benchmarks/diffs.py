"""How soon the web page shows the first file of a diff."""

import contextlib
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks.measuring import Result, Row, Trial, interleaved
from tests.support.chromium import signed_in_page
from tests.support.model import FakeModel
from tests.support.tasks import Tasks
from tests.support.web import Site

# The time from the start of the navigation to the frame after the one that has a file's lines.
_WATCH = """window.shown = new Promise(function watch(resolve) {
  const isThere = document.querySelector(".file .lines")?.checkVisibility();
  requestAnimationFrame(() => (isThere ? resolve(performance.now()) : watch(resolve)));
})"""


def _sources(count: int, word: str) -> dict[str, str]:
    """Return files of 100 lines. Half of each has `word`, so another word makes a diff of 100 lines."""
    text = "".join(f"export function f{at}(a: number) {{\n  return {word}(a, {at}); }}\n" for at in range(50))
    return {f"src/part{at // 25:02}/file{at:03}.ts": f"// {at}\n{text}" for at in range(count)}


def _run_that_changes(tasks: Tasks, count: int) -> str:
    run = tasks.do("--quick")
    tasks.git("switch", "-q", run["branch"])
    tasks.commit(_sources(count, "after"))
    tasks.git("switch", "-q", "main")
    return str(run["run_id"])


def first_file(trial: Trial) -> Iterator[Result]:
    many = 40 if trial.is_quick else 500
    with contextlib.closing(FakeModel()) as model, contextlib.closing(Tasks(trial.scratch, model)) as tasks:
        tasks.commit(_sources(many, "before"))
        runs = {"small": _run_that_changes(tasks, 1), "large": _run_that_changes(tasks, many)}
        with Site(tasks) as site, signed_in_page(site) as page:
            page.add_init_script(_WATCH)

            def sample(run_id: str) -> float:
                page.goto(f"{site.run_path(run_id)}/review")
                page.wait_for_selector("#tree")
                page.wait_for_selector(
                    "#files > .loading", state="detached"
                )  # or it would slow the next sample
                return float(page.evaluate("shown"))

            sides = {name: partial(sample, run_id) for name, run_id in runs.items()}
            taken = interleaved(sides, 1 if trial.is_quick else 15, "ms")
    work = f"The web page shows the first file of a diff of {many} files and {many * 100:,} lines"
    yield Result(work, taken["large"], ("2 files and 102 lines", taken["small"]), at_most=2)


ROWS: dict[str, Row] = {"diff": first_file}
