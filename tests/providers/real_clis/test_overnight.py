"""A whole night: three vendors' CLIs in containers change a published package, through a crash."""

import contextlib
import shutil
import subprocess
import sys

import pytest

from tests.landing.test_real_releases import unpacked
from tests.providers.real_clis.image import agents_image, contained
from tests.providers.real_clis.programs import call
from tests.support.team import APPROVE, Team, seat_of, task, title_of
from tests.support.waiting import until

pytestmark = [pytest.mark.long, pytest.mark.real_processes]

KEYS, CACHES = "src/cachetools/keys.py", "src/cachetools/__init__.py"
WANTED = """import pathlib

import cachetools.keys


def test_methodkey():
    assert cachetools.keys.methodkey(None, self=1)


def test_typedmethodkey():
    assert cachetools.keys.typedmethodkey(None, self=1)


def test_is_full():
    assert (cachetools.Cache(0).is_full, cachetools.Cache(1).is_full) == (True, False)


def test_changelog():
    assert "is_full" in pathlib.Path("CHANGELOG.rst").read_text()
"""
PLAN = [
    task("methodkey", f"symbol:{KEYS}#methodkey"),
    task("typedmethodkey", f"symbol:{KEYS}#typedmethodkey"),
    task("is_full", f"symbol:{CACHES}#Cache", after=[1, 2]),
    task("changelog", "file:CHANGELOG.rst", after=[3]),
]
IS_FULL = r"    @property\n    def is_full(self):\n        return self.currsize >= self.maxsize\n\n"
EDITS = {
    "methodkey": f"sed -i 's|^def methodkey(self,|& /,|' {KEYS}",
    "typedmethodkey": f"sed -i 's|^def typedmethodkey(self,|& /,|' {KEYS}",
    "is_full": f"sed -i '0,/^    @staticmethod/s//{IS_FULL}&/' {CACHES}",
    "changelog": r"sed -i '1i Unreleased: add is_full.\n' CHANGELOG.rst",
}
SEATS = {
    "chair-1": "gemini",
    "implementer-1": "claude",
    "implementer-2": "codex",
    "reviewer-1": "claude",
    "reviewer-2": "codex",
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Fetched before a test loses its network."""
    return unpacked("cachetools", "5.5.2", tmp_path_factory.mktemp("release"))


@pytest.fixture
def team(tmp_path, model, release):
    with contextlib.closing(Team(tmp_path, model)) as team:
        team.git("rm", "-qr", ".")
        shutil.copytree(release, team.repo, dirs_exist_ok=True)
        team.write({".git/info/exclude": ".roundtable\n"})
        team.commit({"tests/test_wanted.py": WANTED})
        yield team


def test_four_tasks_land_through_a_sigkill_of_the_supervisor(team, model, podman):
    programs = {name: contained(name, team, podman) for name in set(SEATS.values())}
    team.config |= {
        "sandbox": {"image": agents_image(podman)},
        "providers": {name: program.sandboxed_provider() for name, program in programs.items()},
        "agents": {seat: {"provider": name, "retries": 0} for seat, name in SEATS.items()},
        "test_command": "python -m pytest -q",
        "env": {"PYTHONPATH": "src"},
    }
    side_by_side = {title: model.hold(f"Did {title}.") for title in ("methodkey", "typedmethodkey")}
    fatal = model.hold("Too late.")

    def implement(request):
        title, program = title_of(request), programs[SEATS[seat_of(request)]]
        if title == "is_full" and fatal.reached.is_set():
            return "Did is_full."  # so it lands only if the edit from before the crash is kept
        if "edited-42" not in request.prompt:
            return program.shell(f"{EDITS[title]} && echo edited-$((6 * 7))")
        return (side_by_side | {"is_full": fatal}).get(title, f"Did {title}.")

    def review(request):
        ballot = APPROVE | {"test_changes": [], "findings": []}  # Claude Code requires every key
        return call("StructuredOutput", **ballot) if SEATS[seat_of(request)] == "claude" else ballot

    team.plan(*PLAN)
    model.script("implementer", implement)
    model.script("reviewer", review)

    def await_holds(*holds):
        until(lambda: running.poll() is not None or all(each.reached.is_set() for each in holds), timeout=180)
        assert running.poll() is None, running.progress + running.output

    running = team.begin("--run", "night", goal="Make tests/test_wanted.py pass")
    await_holds(*side_by_side.values())
    assert len(podman.containers()) == 2
    for hold in side_by_side.values():
        hold.released.set()
    await_holds(fatal)
    running.kill()
    team.assert_nothing_is_left()
    until(lambda: not podman.run("ps", "--quiet"), "the dead run's container to stop")
    before = len(model.requests)

    result = team.go("--resume")

    assert (result["outcome"], result["branch"]) == ("done", "roundtable/night")
    subjects = team.subjects(result["branch"])
    assert (sorted(subjects[:2]), subjects[2:]) == (list(side_by_side), ["is_full", "changelog"])
    assert team.changed_on(result["branch"]) == ["CHANGELOG.rst", CACHES, KEYS]
    after = [(request.role, title_of(request)) for request in model.requests[before:]]
    assert after == [
        *[("implementer", "is_full"), ("reviewer", "is_full")],
        *[("implementer", "changelog")] * 2,
        ("reviewer", "changelog"),
    ]
    assert model.requests[before].prompt.count("# Your task: is_full") == 2  # in the session that it had
    for title in EDITS:
        [author], [judge] = (
            {seat_of(each) for each in team.asked(role, title)} for role in ("implementer", "reviewer")
        )
        assert SEATS[author] != SEATS[judge]
    assert (podman.containers(), team.git("status", "--porcelain")) == ([], "")

    team.git("switch", "-q", result["branch"])
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=team.repo,
        env=team.env | {"PYTHONPATH": "src"},
        capture_output=True,
        text=True,
    )
    assert tests.returncode == 0, tests.stdout
