"""What the conventions of each language say about a path."""

import re
import sys

from roundtable.workspace.lock_files import MANIFESTS_BY_LOCK_FILE

JS = r"[cm]?[jt]sx?"


def _ending(*patterns: str) -> re.Pattern[str]:
    """Compile a pattern for the last whole names of a path."""
    return re.compile(rf"(?:^|/)(?:{'|'.join(patterns)})\Z", re.DOTALL)


SOURCE_FILE = _ending(rf"[^/]*\.(py|{JS}|vue|svelte|go|rs|java|kt|scala|groovy|rb|php|[ch](pp)?|cs|swift)")

# Files that a runner collects.
TEST_FILE = _ending(
    rf"[^/]*\.(test|spec|e2e-spec|test-d)\.{JS}|__tests__/.*\.{JS}",
    r"[^/]*_test\.go",
    r"(?<!src/)tests/([^/]*|[^/]*/main)\.rs",
    r"src/(test|\w+Test)/(.*/)?(Test[^/]*|[^/]*(Tests?|TestCase|IT|Spec))\.(java|kt|groovy|scala)",
    r"[^/]*_(spec|test)\.(rb|exs|sh)|test_[^/]*\.sh|[^/]*\.bats",
)
# Ordinary source has such names too, like `test_runner.py` or `ab-test.js`.
POSSIBLE_TEST_FILE = _ending(
    r"test[^/]*\.py|[^/]*_tests?\.py",
    rf"([^/]*[_-])?(tests?|spec)\.{JS}|test[_-][^/]*\.{JS}",
)
# Files that only tests use, wherever they are.
SUPPORT_FILE = _ending(
    r"(__(tests|mocks|(\w+_)?snapshots|fixtures)__|testdata|src/(test|\w+Test|testFixtures))/.*",
    r"[^/]*\.(snap|ambr|golden)",
    r"src/(.*/)?tests/.*\.rs",
)
# A file or folder with such a name belongs to the tests, unless other code uses it.
POSSIBLE_SUPPORT = re.compile(
    r"(?i)(?:^|/)(?:"
    r"(?P<folder>fixtures?|mocks?|snapshots?|goldens?|test[_-]?(data|files|cases|resources))/"
    r"|(?P<helper>_?test[_.-]?(utils?|helpers?|support|lib|fixtures?))[/.]"
    r"|(?P<mock>mock_\w+|\w+_mock)\.(go|py)\Z"
    r"|(?P<data>[^/]*(expected|golden|fixture|snapshot)[^/]*)\.(json|ya?ml|txt|csv|xml|html|out)\Z)"
)
# Folders that belong to the tests if they are at the top of the project, or have a test in them.
TEST_FOLDER = re.compile(r"(?i)((unit|integration|functional|e2e)[_-]?)?tests?")
# Folders that belong to the tests if they are at the top of the project, and have a test in them.
POSSIBLE_TEST_FOLDER = re.compile(r"specs?|testing|e2e|test_?suite")

RUNNER_CONFIG = _ending(
    rf"(jest|vitest)[.-]([^/]*\.)?(config|setup|preset|workspace|projects)(\.[^/]*)?\.({JS}|json)",
    r"\.mocharc[^/]*",
)
SETTINGS_FILE = _ending(
    RUNNER_CONFIG.pattern.removeprefix("(?:^|/)"),
    r"conftest\.py|\.?pytest\.(ini|toml)|\.coveragerc",
    r"[^/]*\.(dist|egg)-info/entry_points\.txt",
    rf"(setup[_-]?([tT]ests?|[jJ]est|[vV]itest)|tests?[._-]?[sS]etup)\.{JS}",
    r"node_modules/(\.bin|@?(jest|vitest|mocha|expect)[^/]*)/.*",
    r"\.config/nextest\.toml",
    r"\.mvn/(maven|jvm)\.config|junit-platform\.properties",
)
PYTEST_CONFIGS = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
VITE_CONFIG = _ending(rf"vite\.config\.{JS}")
BABEL_CONFIG = _ending(r"babel\.config\.\w+|\.babelrc(\.\w+)?")
START_UP_MODULE = re.compile(r"([^/]*/)?(site|user)customize(\.pyc?|/.*)")
# `python -m pytest` looks in the current folder first, so a module there replaces one that pytest imports.
_PYTEST_IMPORTS = "_?pytest|py|pluggy|iniconfig|packaging|pygments|exceptiongroup|tomli|xdist|coverage"
_NOT_IMPORTED = "fractions graphlib http mailbox profile queue resource sched secrets statistics test trace"
_STANDARD_IMPORTS = sorted(sys.stdlib_module_names.difference(_NOT_IMPORTED.split()))
RUNNER_MODULE = re.compile(
    rf"(?P<module>(src/)?({_PYTEST_IMPORTS})|{'|'.join(_STANDARD_IMPORTS)})"
    r"(\.pyc?|/__(init|main)__\.pyc?)"
)

REQUIREMENTS_FILE = _ending(r"[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*\.(txt|in)")
DEPENDENCY_FILE = _ending(
    *map(re.escape, MANIFESTS_BY_LOCK_FILE),
    REQUIREMENTS_FILE.pattern.removeprefix("(?:^|/)"),
    r"pyproject\.toml|setup\.(cfg|py)|tox\.ini|Pipfile|package\.json|Cargo\.toml|go\.mod|vendor/.*",
    r"pom\.xml|build\.gradle(\.kts)?|libs\.versions\.toml",
)
