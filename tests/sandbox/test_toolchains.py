"""Bubblewrap shows the toolchains that are installed outside /usr, read-only and without their logins."""

import shutil
import subprocess

import pytest

from tests.support import toolchains
from tests.support.sample_projects import javascript_with_pnpm
from tests.support.sandboxes import offer_bwrap

# For each toolchain: its folder on PATH, its program, the files that it needs, and those that hold logins.
INSTALLED = [
    (
        "sdk/go/bin",
        "go",
        "sdk/go/src/runtime/a sdk/go/pkg/tool/a go/pkg/mod/a.org/a",
        ".config/go/env .netrc",
    ),
    (".cargo/bin", "cargo", ".rustup/toolchains/a/a .cargo/registry/cache/a", ".cargo/credentials.toml"),
    ("jdk/bin", "java", "jdk/lib/modules jdk/conf/a", ".m2/settings.xml"),
    ("maven/bin", "mvn", "maven/bin/m2.conf maven/boot/a", "maven/conf/settings.xml"),
    ("g/bin", "gradle", "g/lib/gradle-1.jar .gradle/wrapper/dists/a/b/c/a", ".gradle/gradle.properties"),
    (".nvm/v/bin", "node", ".nvm/v/include/node/a .nvm/v/lib/node_modules/a", ".nvm/v/etc/npmrc .npmrc"),
    (".local/share/pnpm", "pnpm", ".local/share/pnpm/.tools/a .local/share/pnpm/store/v10/files/a", ""),
    (
        ".pyenv/shims",
        "python",
        ".pyenv/libexec/pyenv-exec .pyenv/versions/3/lib/a",
        ".pyenv/versions/3/pip.conf",
    ),
    (".local/bin", "uv", ".local/share/uv/python/cpython-3/a", ".local/share/uv/credentials/a"),
]


@pytest.fixture
def confined(project):
    offer_bwrap(project)
    project.config["sandbox"] = {"kind": "bubblewrap"}
    return project


def test_agents_and_tests_see_each_toolchain_and_none_of_its_logins(confined):
    home = confined.home
    needed, logins = (" ".join(each[at] for each in INSTALLED).split() for at in (2, 3))
    confined.write({name: f"{name}\n" for name in needed + logins}, under=home)
    for folder, program, *_ in INSTALLED:
        confined.write({f"{folder}/{program}": f"#!/bin/sh\necho {program}\n"}, under=home)
        (home / folder / program).chmod(0o755)
        confined.env["PATH"] += f":{home / folder}"
    programs, files = [each[1] for each in INSTALLED], " ".join(needed + logins)
    look = f"cd {home}; for f in {files}; do echo changed >> $f; grep -v changed $f; done 2>/dev/null"
    confined.write({"pnpm-lock.yaml": ""})
    confined.commit({"look.sh": "\n".join([*programs, look, 'echo "$RUSTUP_HOME"'])})
    confined.set(test_command='[ "$(sh look.sh)" = "$(cat seen.txt)" ]')
    confined.seat_script("engineer", "sh look.sh > seen.txt; echo Done.")

    seen = confined.git("show", f"{confined.run()['branch']}:seen.txt")

    assert seen.split() == [*programs, *needed, str(home / ".rustup")]
    assert all((home / name).read_text() == f"{name}\n" for name in needed + logins)


GO = {
    "go.mod": "module calc\n\ngo 1.21\n",
    "calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n",
    "calc_test.go": 'package calc\n\nimport "testing"\n\n'
    "func TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fail()\n\t}\n}\n",
}
RUST = {
    ".gitignore": "target\nCargo.lock\n",
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n[lib]\npath = "calc.rs"\ndoctest = false\n',
    "calc.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
    "tests/add.rs": "#[test]\nfn adds() { assert_eq!(calc::add(2, 3), 5); }\n",
}


def fix_and_test(project, files, source, command):
    project.git("rm", "-q", "calc.py", "test_calc.py")
    project.commit(files)
    project.set(test_command=None)
    project.seat_script("engineer", f"sed -i 's/a - b/a + b/' {source} && {command} >&2 && echo Done.")
    assert "1 passed" in project.run().report


@pytest.mark.slow
def test_rustups_cargo_works(confined):
    toolchains.use(confined, "cargo")
    (programs := confined.home / ".cargo/bin").mkdir(parents=True)
    shutil.copy(shutil.which("rustup"), programs)
    for name in ("cargo", "rustc", "rustdoc"):
        (programs / name).symlink_to("rustup")
    confined.env["PATH"] = f"{programs}:{confined.env['PATH']}"
    confined.write(
        {".rustup/settings.toml": 'version = "12"\ndefault_toolchain = "own"\n'}, under=confined.home
    )
    (confined.home / ".rustup/toolchains").mkdir()
    (confined.home / ".rustup/toolchains/own").symlink_to(toolchains.TOOLCHAINS / "rust")
    fix_and_test(confined, RUST, "calc.rs", "cargo test")


@pytest.mark.long
@pytest.mark.parametrize("user_has_a_store", [False, True])
def test_pnpm_installs_a_local_package_and_the_agent_has_the_same_store(confined, user_has_a_store):
    fix = javascript_with_pnpm(confined)
    if user_has_a_store:
        subprocess.run([confined.bin / "pnpm", "install"], cwd=confined.repo, env=confined.env, check=True)
        confined.commit({})
    same_store = 'grep -q "$(pnpm store path)" node_modules/.modules.yaml'
    confined.seat_script("engineer", f"{same_store} && {fix} && echo Done.")
    assert "2 passed" in confined.run().report


@pytest.mark.long  # each job compiles the standard library
def test_go_works(confined):
    toolchains.use(confined, "go")
    fix_and_test(confined, GO, "calc.go", "go test ./...")


@pytest.mark.long
def test_gradle_and_maven_start(confined):
    toolchains.use(confined, "gradle", "maven")
    versions = "gradle --version >&2 && mvn --version >&2"
    confined.set(test_command=f"{versions} && grep -q 'a + b' calc.py")
    confined.seat_script("engineer", f"{versions} && sed -i 's/a - b/a + b/' calc.py && echo Done.")
    assert confined.changed_on(confined.run()["branch"]) == ["calc.py"]
