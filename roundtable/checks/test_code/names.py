"""What the conventions of each language say about a path."""

import re

from roundtable.workspace.lock_files import MANIFESTS_BY_LOCK_FILE

_JS = r"[cm]?[jt]sx?"


def _file_name(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|/)(?:{'|'.join(patterns)})\Z")


# Files that a runner collects.
TEST_FILE = _file_name(
    r"test_[^/]*\.py|[^/]*_tests?\.py|tests\.py",
    rf"[^/]*[._-]test\.{_JS}|[^/]*\.(spec|e2e-spec|test-d)\.{_JS}|test\.{_JS}",
    rf"__tests__/(.*/)?[^/]*\.{_JS}",
    r"[^/]*_test\.go",
    r"tests/[^/]*\.rs|tests/[^/]*/main\.rs",
    r"src/(test|\w+Test)/(.*/)?(Test[^/]*|[^/]*(Tests?|TestCase|IT|Spec))\.(java|kt|groovy|scala)",
    r"[^/]*_(spec|test)\.(rb|exs|sh)|test_[^/]*\.sh|[^/]*\.bats",
)
# Files that only tests use, wherever they are.
SUPPORT_FILE = _file_name(
    r"(__tests__|__mocks__|__snapshots__|__fixtures__|testdata|src/(test|\w+Test|testFixtures))/.*",
    r"[^/]*\.(snap|ambr|golden)",
    r"tests\.rs|[^/]*_tests\.rs",
)
# Folders that belong to the tests if they are at the top of the project, or have a test in them.
TEST_FOLDER = re.compile(r"(?i)((unit|integration|functional|e2e)[_-]?)?tests?")
# Folders that belong to the tests only if they have a test in them.
POSSIBLE_TEST_FOLDER = re.compile(r"specs?|testing|e2e|test_?suite|t")

SETTINGS_FILE = _file_name(
    r"conftest\.py|\.?pytest\.(ini|toml)|\.coveragerc|(site|user)customize(\.py|/.*)",
    rf"(jest|vitest)[.-]([^/]*\.)?(config|setup|workspace|projects)(\.[^/]*)?\.({_JS}|json)",
    rf"(setup-?[tT]ests?|tests?[.-]?[sS]etup)\.{_JS}|\.mocharc[^/]*",
    r"\.config/nextest\.toml|\.cargo/config(\.toml)?",
    r"\.mvn/(maven|jvm)\.config|junit-platform\.properties",
)
DEPENDENCY_FILE = _file_name(
    *map(re.escape, MANIFESTS_BY_LOCK_FILE),
    r"(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*|[^/]*requirements\.txt|Pipfile",
    r"go\.mod|libs\.versions\.toml",
    r"pyproject\.toml|setup\.(cfg|py)|package\.json|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?",
)
