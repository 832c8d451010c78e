"""Finds the tests of Go, Rust, Maven, Gradle and make. These tools fetch dependencies by themselves.

A project at the top counts even with no tests, because its test command also compiles it.
"""

import posixpath
import re
from collections.abc import Iterator

from roundtable.doctor.detection.files import Files, outermost
from roundtable.doctor.detection.suite import Command, Suite


def go_suites(files: Files) -> Iterator[Suite]:
    """Yield a suite for each Go module, because `./...` stops at the edge of a module."""
    modules = files.projects(r"go\.mod")
    if workspace := re.sub(r"//.*", "", files.text("go.work")):  # Go refuses a module that it does not list
        used = {posixpath.normpath(word) for word in re.findall(r'[^\s"()]+', workspace)}
        modules = [module for module in modules if posixpath.normpath(module) in used]
    elif any(files.has(f"{above}go.mod") for above in files.upwards("")[1:]) and files.matching(r".*\.go"):
        modules = list(dict.fromkeys(["", *modules]))
    for module in modules:
        inner = tuple(other for other in modules if other != module and other.startswith(module))
        wanted = r"[^/]*_test\.go" if module else r"[^/]*\.go"
        if modules == [""] or any(not path.startswith(inner) for path in files.matching(wanted, module)):
            yield Suite(Command(module, "go test ./..."))


def cargo_suites(files: Files) -> Iterator[Suite]:
    """Yield a suite for each Cargo workspace, and each package outside one."""
    for folder in outermost(files.projects(r"Cargo\.toml")):
        if not folder or files.any_contains(files.matching(r"[^/]*\.rs", folder), r"#\[(\w+::)?test\b"):
            is_workspace = "workspace" in files.manifest(f"{folder}Cargo.toml")
            yield Suite(Command(folder, "cargo test --workspace" if is_workspace else "cargo test"))


def java_suites(files: Files) -> Iterator[Suite]:
    """Yield a suite for each Gradle or Maven build, run by its wrapper if it has one."""
    gradle = files.projects(r"gradlew|(build|settings)\.gradle(\.kts)?")
    for folder in outermost(list(dict.fromkeys(gradle + files.projects(r"pom\.xml")))):
        if folder and not files.matching(r"src/(test|\w+Test)/.*", folder):
            continue
        if files.has(f"{folder}pom.xml") and not files.has(f"{folder}gradlew"):
            yield Suite(Command(folder, f"{_wrapper(files, folder, 'mvnw') or 'mvn'} -q test"))
        else:
            yield Suite(Command(folder, f"{_wrapper(files, folder, 'gradlew') or 'gradle'} test"))


def make_folders(files: Files) -> list[str]:
    """Return the outermost folders whose makefile has a `test` target."""
    names, target = ("GNUmakefile", "makefile", "Makefile"), r"^([\w./-]+ +)*test( +[\w./-]+)* *::?(?![:=])"
    folders = files.projects("|".join(names))
    return outermost([each for each in folders if files.any_contains([each + n for n in names], target)])


def _wrapper(files: Files, folder: str, name: str) -> str | None:
    if not files.has(folder + name):
        return None
    return f"./{name}" if files.is_executable(folder + name) else f"sh {name}"
