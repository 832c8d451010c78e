TESTS = """import unittest

class Sums(unittest.TestCase):
    def test_add(self):
        for n in (1, 2):
            with self.subTest(n): self.assertEqual(n, 1)
    def test_zero(self): pass
    @unittest.skip("later")
    def test_later(self): pass
    @unittest.expectedFailure
    def test_known_bug(self): assert False

class Unready(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError
    def test_it(self): pass

if __name__ == "__main__":
    unittest.main()
"""


def test_discovery_with_subtests_and_a_module_that_does_not_load(suite):
    files = {"tests/__init__.py": "", "tests/test_a.py": TESTS, "tests/test_b.py": "import nope\n"}
    run = suite("python -m unittest", files)
    assert run.outcomes == {
        "tests.test_a.Sums::test_add": "failed",
        "tests.test_a.Sums::test_zero": "passed",
        "tests.test_a.Sums::test_later": "skipped",
        "tests.test_a.Sums::test_known_bug": "skipped",
        "tests.test_a.Unready": "failed",
        "tests.test_b": "failed",
    }
    assert run.locations["tests.test_a.Sums::test_add"] == ("tests/test_a.py", "test_add")
    assert {run.locations[test].file for test in run.unloaded} == {"tests/test_a.py", "tests/test_b.py"}
    assert run.first_error == "tests.test_a.Sums::test_add: AssertionError: 2 != 1"
    assert not run.stopped_early


def test_a_script_that_stops_at_the_first_failure(suite):
    run = suite("python test_a.py --failfast", {"test_a.py": TESTS})
    assert (run.outcomes, run.stopped_early) == ({"test_a.Sums::test_add": "failed"}, True)
