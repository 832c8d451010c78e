"""The caches in a sandbox's home folder that are worth keeping from one job to the next."""

from roundtable.sandbox.tool_homes import PNPM_STORE

# Those of tools that fetch and compile as they run the tests.
BUILD_CACHES = (
    ".cache/go-build",
    "go/pkg/mod",
    ".cargo/registry",
    ".cargo/git",
    ".m2/repository",
    ".gradle/caches",
)
# Those of tools that install into the workspace, which only a set-up needs.
INSTALL_CACHES = (
    ".npm/_cacache",
    ".pnpm-store",
    ".cache/pnpm",
    ".cache/yarn",
    ".bun/install/cache",
    ".cache/uv",
    ".cache/pip",
    ".cache/pypoetry/cache",
    ".cache/pypoetry/artifacts",
)
# Under bubblewrap a variable may lead a tool out of the home folder. For each such variable, the caches by
# their paths in the folder that it names.
CACHES_BY_VARIABLE = {
    "GOMODCACHE": {".": "go/pkg/mod"},
    "CARGO_HOME": {"registry": ".cargo/registry", "git": ".cargo/git"},
    "GRADLE_USER_HOME": {"caches": ".gradle/caches"},
    PNPM_STORE: {".": ".pnpm-store"},
}
