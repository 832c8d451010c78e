"""The verdict on a batch, on real commits. The tests of those commits are run in this process."""

import os
import random
from collections import Counter
from functools import cache
from unittest import SkipTest

import pytest

from roundtable.checks.batch_verdict import BatchJudge, Patch, Suspects, first_failing
from roundtable.checks.suite import Location, SuiteRun
from roundtable.checks.verdict import judge_change
from roundtable.config.schema import Tooling
from roundtable.workspace.git import FILE, Entry, Git

TOOLING = Tooling(test_command="pytest", test_gate="no_new_failures")


def a_test(name, condition):
    return f"def test_{name}():\n    assert {condition}\n"


# The code is a set of flags. A source file `flag_x.py` sets the flag x, and the tests ask `has("x")`.
START = {
    "test_old.py": a_test("sound", "not has('bad')") + a_test("pair", "not (has('left') and has('right'))"),
    "test_other.py": a_test("other", "skips('skip_other') and not has('flake')"),
}
RED = {"test_red.py": a_test("red", "has('mend') and not has('spoil')")}


def flag(name):
    return {f"flag_{name}.py": f"NAME = {name!r}\n"}


def feature(name):
    return flag(name) | {f"test_{name}.py": a_test(name, f"skips('skip_{name}') and has('{name}')")}


class Repo:
    def __init__(self, folder):
        self.git = Git(folder, {"PATH": os.environ["PATH"], "HOME": str(folder)})
        self.git.run("init", "-q")
        self.runs = []  # the files that each was limited to
        self.flags_of_run = lambda number, only: ()
        self.has_ids = True
        self._files = cache(self._files)

    def commit(self, parent, files):
        blobs = self.git.write_blobs([(text or "").encode() for text in files.values()])
        entries = {path: files[path] and Entry(FILE, blob) for path, blob in zip(files, blobs, strict=True)}
        return self.git.commit(self.git.tree_with(parent or self.git.text("mktree"), entries), parent, "A")

    def stack(self, start, patches, has_tried_new_tests=False):
        commits = [start]
        for files in patches:
            commits.append(self.commit(commits[-1], files))
        return [Patch(*commits[at : at + 2], has_tried_new_tests) for at in range(len(patches))]

    def judge(self, patches, **keys):
        tooling = TOOLING.model_copy(update=keys)
        return BatchJudge(self.git, patches, tooling=tooling, folder="", run=cache(self.run))

    def alone(self, patch):
        return judge_change(self.git, patch.before, patch.after, tooling=TOOLING, folder="", run=self.run,
                            baseline=self._run(patch.before, (), ()))  # fmt: skip

    def run(self, trial):
        self.runs.append(trial.only)
        return self._run(trial.commit, trial.only, self.flags_of_run(len(self.runs), trial.only))

    def _files(self, commit):
        entries = self.git.entries(commit)
        return dict(zip(entries, self.git.blobs([each.object_id for each in entries.values()]), strict=True))

    def _run(self, commit, only, more_flags):
        files, outcomes, locations = self._files(commit), {}, {}

        def has(name):
            return f"flag_{name}.py" in files or name in more_flags

        def skips(name):
            if has(name):
                raise SkipTest
            return True

        if has("hang"):
            return SuiteRun(exit_status=None, stopped="timed out", output="")
        for path in (path for path in only or files if path.startswith("test_")):
            exec(files[path], names := {"has": has, "skips": skips})
            for name in (name for name in names if name.startswith("test_") and not has(f"drop_{name}")):
                locations[test := f"{path}::{name}"] = Location(path, name)
                try:
                    outcomes[test] = names[name]() or "passed"
                except (AssertionError, SkipTest) as error:
                    outcomes[test] = "skipped" if isinstance(error, SkipTest) else "failed"
        report = {"outcomes": outcomes, "locations": locations} if self.has_ids else {}
        return SuiteRun(exit_status=int("failed" in outcomes.values()), output="", **report)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path)


def judged(repo, *patches, start=START, **options):
    """Return each patch's evidence, or the places of the suspects."""
    judge = repo.judge(repo.stack(repo.commit(None, start), patches, **options))
    assert judge.size() == len(patches)
    outcome = judge.judge(len(patches))
    return list(outcome.places) if isinstance(outcome, Suspects) else [each.evidence for each in outcome]


def test_good_patches_share_one_run(repo):
    assert (
        judged(repo, flag("a"), feature("b"), flag("c"), has_tried_new_tests=True) == ["no_regressions"] * 3
    )
    assert repo.runs == [(), ()]  # the start, and the batch


def test_a_culprit_is_found_by_running_only_the_file_that_failed(repo):
    assert judged(repo, *map(flag, ["a", "left", "b", "c", "d", "right", "e", "f"])) == [5]
    assert repo.runs[2:] == [("test_old.py",)] * 4


def test_with_no_test_ids_the_whole_suite_finds_it(repo):
    repo.has_ids = False
    assert judged(repo, *map(flag, ["a", "b", "bad", "c"])) == [2]
    assert repo.runs == [()] * 4


def test_a_flaky_test_is_reported_and_blames_no_patch(repo):
    repo.flags_of_run = lambda number, only: ["flake"] * (number == 2)
    verdicts = repo.judge(repo.stack(repo.commit(None, START), [flag("a"), flag("b")])).judge(2)
    assert [(each.flaky, each.attention[0].code) for each in verdicts] == [
        (["test_other.py::test_other"], "flaky")
    ] * 2
    assert repo.runs[2:] == [("test_other.py",), ()]


def test_with_no_test_ids_a_batch_has_its_retries_before_it_is_bisected(repo):
    repo.has_ids, repo.flags_of_run = False, lambda number, only: ["flake"] * (number == 2)
    patches = repo.stack(repo.commit(None, START), [*map(flag, "abc")])
    assert [each.flaky for each in repo.judge(patches, test_retries=1).judge(3)] == [["the test command"]] * 3
    assert len(repo.runs) == 3


def test_a_test_that_fails_only_in_the_whole_suite_is_not_taken_for_flaky(repo):
    repo.flags_of_run = lambda number, only: [] if only else ["whole"]
    start = START | {"test_late.py": a_test("late", "not (has('whole') and has('leak'))")}
    assert judged(repo, flag("a"), flag("leak"), flag("b"), start=start) == [1]


def test_a_timeout_is_not_bisected(repo):
    assert judged(repo, flag("a"), flag("hang"), flag("b")) == [0, 1, 2]
    assert len(repo.runs) == 2


def test_evidence_goes_only_to_the_patch_that_earns_it(repo):
    idle = flag("c") | {"test_c.py": a_test("c", "has('a')")}  # it shows a neighbour's code, not its own
    assert judged(repo, feature("a"), flag("b"), idle, flag("mend"), flag("d"), start=START | RED) == [
        "fail_to_pass",
        "no_regressions",
        "no_regressions",
        "fail_to_pass",
        "no_regressions",
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (flag("a"), flag("skip_other")),
        (flag("a"), flag("drop_test_other")),
        (feature("a"), flag("skip_a")),
        (feature("a"), flag("drop_test_a")),
        (flag("mend"), flag("spoil")),
    ],
    ids=["skips", "removes", "skips a neighbour's", "removes a neighbour's", "undoes a neighbour's fix"],
)
def test_no_patch_hides_behind_the_batch(repo, first, second):
    assert judged(repo, first, second, flag("z"), start=START | RED, has_tried_new_tests=True) == [1]


def test_no_patch_skips_a_test_that_its_neighbour_has_turned_on(repo):
    off, on = ({"test_a.py": a_test("a", f"skips('{name}')")} for name in ("always", "skip_a"))
    start = START | flag("always") | off
    assert judged(repo, on, flag("skip_a"), start=start, has_tried_new_tests=True) == [1]


def test_where_every_test_must_pass_a_neighbours_fix_excuses_no_patch(repo):
    patches = repo.stack(repo.commit(None, START | RED), [flag("a"), flag("mend")])
    assert (repo.judge(patches).size(), repo.judge(patches, test_gate="pass").size()) == (2, 1)


def test_a_later_patchs_rewritten_test_does_not_excuse_an_earlier_one(repo):
    rewrite = {"test_old.py": START["test_old.py"].replace("not has('bad')", "True")}
    assert judged(repo, flag("a"), flag("bad"), rewrite, has_tried_new_tests=True) == [1]


@pytest.mark.parametrize(
    ("patches", "size"),
    [
        ([flag("a"), flag("b"), {"pytest.ini": "[pytest]\n"}, flag("c")], 2),
        ([{"conftest.py": "x = 1\n"}, flag("a")], 1),
        ([flag("a"), {"test_other.py": None}], 1),
        ([feature("a"), flag("b"), {"test_a.py": a_test("a", "True")}], 2),
        ([feature("a"), {"test_b.py": "import os\nos.sep = 1\n" + a_test("b", "True")}], 1),
        ([flag("a"), {"test_b.py": "import os\nos.sep = 1\n" + a_test("b", "True")}, feature("c")], 3),
    ],
)
def test_a_batch_ends_before_a_patch_that_could_bend_the_others_tests(repo, patches, size):
    assert repo.judge(repo.stack(repo.commit(None, START), patches)).size() == size


def test_the_bisection_finds_a_patch_that_fails_on_a_passing_prefix():
    chance = random.Random(0)
    for _ in range(2000):
        size = chance.randint(1, 40)
        fails = [False, *(chance.random() < 0.4 for _ in range(size - 1)), True]  # in no order
        asked = Counter()
        place = first_failing(size, lambda count: asked.update([count]) or fails[count])  # noqa: B023
        assert (fails[place], fails[place + 1]) == (False, True)
        assert asked.total() == len(asked) <= (size - 1).bit_length()


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.long) for n in range(4, 60))]
)
def test_batches_land_what_a_queue_of_single_patches_would(repo, seed):
    chance = random.Random(seed)
    repo.has_ids = seed % 4 != 3
    harmful = ["bad", "left", "right", "skip_other", "drop_test_other", "skip_f0", "mend", "spoil"]
    patches = [*map(flag, [*"abc", *chance.sample(harmful, 4)]), feature("f0"), feature("f1")]
    chance.shuffle(patches)
    start = repo.commit(None, START | RED if repo.has_ids and seed % 2 else START)

    def run_queue(max_batch):
        """Return each patch's evidence, or None if it goes back."""
        tip, results, suspects = start, [], set()
        while (front := len(results)) < len(patches):
            end = min(front + max_batch, *(at for at in suspects if at >= front), len(patches))
            stack = repo.stack(tip, patches[front : max(end, front + 1)])
            if len(stack) > 1 and (size := (judge := repo.judge(stack)).size()) > 1:
                if isinstance(verdicts := judge.judge(size), Suspects):
                    suspects |= {front + place for place in verdicts.places}
                    continue
            else:
                verdicts = [repo.alone(stack[0])]
            lands = verdicts[0].passed and not verdicts[0].changed
            tip = stack[len(verdicts) - 1].after if lands else tip
            results += [each.evidence if lands else None for each in verdicts]
        return results

    assert run_queue(chance.randint(2, 8)) == run_queue(1)
