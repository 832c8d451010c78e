"""The real test runners of other languages, from scripts/install-toolchains. They need no network."""

import os
import shutil
from pathlib import Path

TOOLCHAINS = (Path(__file__).parents[2] / ".tools/toolchains").resolve()
MAVEN_REPOSITORY = "/usr/share/maven-repo"

_NODE = "node npm npx"
# With what the start-up scripts of Maven and Gradle use.
_JAVA = "java javac echo ls expr tr xargs which readlink"
_SYSTEM_PROGRAMS = {
    "vitest": _NODE,
    "vitest-1": _NODE,
    "jest": _NODE,
    "pnpm": "node",
    "go": "",
    "cargo": "cc ld as",
    "maven": f"mvn {_JAVA}",
    "gradle": _JAVA,
    "make": "make",
}
_OWN_PROGRAMS = {
    "pnpm": ["pnpm/node_modules/.bin/pnpm"],
    "go": ["go/bin/go"],
    "cargo": ["rust/bin/cargo", "rust/bin/rustc", "rust/bin/rustdoc"],
    "gradle": ["gradle/bin/gradle"],
}
_QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
_NPM = {"npm_config_update_notifier": "false", "npm_config_offline": "true"}
_VARIABLES = {
    "vitest": _NPM,
    "vitest-1": _NPM,
    "jest": _NPM,
    "pnpm": _NPM,
    # One build cache for all tests, or each would compile the standard library.
    "go": {"GOCACHE": str(TOOLCHAINS / "go-cache"), "GOPROXY": "off", "GOTOOLCHAIN": "local"},
    "cargo": {"CARGO_NET_OFFLINE": "true"},
    "maven": {"MAVEN_OPTS": _QUICK_JVM},
    "gradle": {"GRADLE_OPTS": _QUICK_JVM},
}
_MAVEN_SETTINGS = (
    f"<settings><offline>true</offline><localRepository>{MAVEN_REPOSITORY}</localRepository></settings>"
)


def use(project, *names):
    """Give a `Project` the programs and variables of some toolchains, which are named in `_SYSTEM_PROGRAMS`.

    vitest and jest come in a node_modules folder above the repository and its workspaces, where Node.js and
    npm find them with no set-up.
    """
    assert (TOOLCHAINS / "installed").exists(), "run scripts/install-toolchains"
    for name in names:
        system = [shutil.which(program) for program in _SYSTEM_PROGRAMS[name].split()]
        assert all(system), f"{name} needs {_SYSTEM_PROGRAMS[name]}"
        for program in (*map(Path, system), *(TOOLCHAINS / own for own in _OWN_PROGRAMS.get(name, ()))):
            _link(project.bin / program.name, program)
        project.env |= _VARIABLES.get(name, {})
        if _SYSTEM_PROGRAMS[name] == _NODE:
            _link(project.root / "node_modules", node_modules(name))
        if name == "maven":
            project.write({".m2/settings.xml": _MAVEN_SETTINGS}, under=project.home)
            project.env["MAVEN_OPTS"] += f" -Duser.home={project.home}"
        if name == "gradle":
            project.env["GRADLE_USER_HOME"] = str(project.home / ".gradle")


def node_modules(name="vitest"):
    """Return the folder that holds vitest 3, jest and jest-junit or, for "vitest-1", vitest 1.6."""
    return TOOLCHAINS / ("vitest-1" if name == "vitest-1" else "node") / "node_modules"


def _link(path, target):
    if not os.path.lexists(path):
        path.symlink_to(target)
