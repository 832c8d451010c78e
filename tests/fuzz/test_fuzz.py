import pytest

from tests.fuzz.fuzzing import SAMPLE_CASES, WATCHED, _modules, fuzz, sample
from tests.fuzz.targets import TARGETS


def test_every_target_is_guided_by_modules_that_exist():
    assert WATCHED.keys() == TARGETS.keys()
    assert [each for patterns in WATCHED.values() for each in patterns.split() if not _modules(each)] == []


def test_a_sample_of_odd_inputs_finds_no_fault(tmp_path):
    outcome = sample(list(WATCHED), seed=1, folder=tmp_path, kept=tmp_path)
    assert not outcome.faults, "\n".join(outcome.faults)
    assert outcome.cases == [SAMPLE_CASES] * len(WATCHED)


@pytest.mark.slow
def test_every_stage_runs_and_finds_no_fault(tmp_path):
    outcome = fuzz("replies", 1.5, seed=1, kept=tmp_path)
    assert not outcome.faults, "\n".join(outcome.faults)
    assert min(outcome.cases) > 0
