"""Finds the tests of JavaScript and TypeScript packages, and the package manager that installs for them."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

import yaml

from roundtable.core import globs
from roundtable.doctor.detection.files import Files, outermost, table
from roundtable.doctor.detection.suite import Command, Suite


class _Manager(NamedTuple):
    install: str
    test: str  # runs the `test` script
    execute: str  # runs a dependency's program
    test_members: str | None = None  # runs the `test` script of each member of a workspace


# Each install accepts a lock file that is out of date, as it is when a change adds a dependency by hand.
_NPM = _Manager("npm ci || npm install", "npm test", "npx", "npm test --workspaces --if-present")
_NPM_WITHOUT_LOCK = _NPM._replace(install="npm install --no-package-lock")
_PNPM = _Manager("pnpm install --no-frozen-lockfile", "pnpm test", "pnpm exec", "pnpm -r --no-bail test")
_YARN = _Manager("yarn install", "yarn test", "yarn")
_YARN_BERRY = _YARN._replace(install="yarn install --no-immutable")
_BUN = _Manager("bun install", "bun run test", "bunx")
_BY_NAME = {"pnpm": _PNPM, "yarn": _YARN, "bun": _BUN}
_BY_LOCK_FILE = {
    "pnpm-lock.yaml": _PNPM,
    "yarn.lock": _YARN,
    "bun.lock": _BUN,
    "bun.lockb": _BUN,
    "package-lock.json": _NPM,
    "npm-shrinkwrap.json": _NPM,
    "pnpm-workspace.yaml": _PNPM,
    "bunfig.toml": _BUN,
}
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha"}
_TEST_FILE = r"([^/]*[._](test|spec)|test|(__tests__|tests?)/.*)\.[cm]?[jt]sx?"
_ONLY_LINTS = re.compile(r"(eslint|prettier|standard|xo|biome|stylelint|markdownlint|npm run lint)\b[^;&|]*")
_PLACEHOLDER = re.compile(r"echo [^;&|]*\bno tests?\b[^;&|]*((&&|;) *exit \d)?", re.IGNORECASE)


def node_suites(files: Files, copy_files: Collection[str]) -> Iterator[Suite]:
    """Yield a suite for each package with tests. A package's tests stand for those of packages inside it."""
    packages = files.projects(r"package\.json")
    roots = {package: _install_root(files, package) for package in packages}
    managers = {root: _manager(files, root) for root in set(roots.values())}
    commands = {each: test for each in packages if (test := _test(files, each, managers[roots[each]]))}
    tested = outermost(list(commands))
    for root in dict.fromkeys(roots[package] for package in tested):
        manager, members = managers[root], [package for package in tested if roots[package] == root]
        is_copied = bool(globs.matching([f"{root}node_modules"], [f"/{each}" for each in copy_files]))
        setup = Command(root, manager.install) if not is_copied and _must_install(files, root) else None
        all_have_scripts = all(commands[member] == manager.test for member in members)
        if manager.test_members and len(members) > 1 and all_have_scripts and root in packages:
            yield Suite(Command(root, manager.test_members), setup)
        else:
            yield from (Suite(Command(member, commands[member]), setup) for member in members)


def _test(files: Files, package: str, manager: _Manager) -> str | None:
    """Return the command that runs a package's tests, or None if it has none."""
    manifest = files.manifest(path := f"{package}package.json")
    if not manifest and files.any_contains([path], r'"test"\s*:'):
        return manager.test  # The manager will say where the JSON is invalid.
    script = str(table(manifest, "scripts").get("test") or "").strip()
    only_lints = all(_ONLY_LINTS.fullmatch(step.strip()) for step in script.split("&&"))
    if script and not only_lints and not _PLACEHOLDER.fullmatch(script):
        return manager.test
    inner = tuple(each for each in files.projects(r"package\.json") if len(each) > len(package))
    if not (tests := files.matching(_TEST_FILE, package)):
        return None
    if all(test.startswith(inner) for test in tests) and not files.has(f"{package}vitest.workspace.ts"):
        return None  # they belong to the packages inside this one
    dependencies = _dependencies(files, package) | _dependencies(files, _install_root(files, package))
    if runner := next((command for name, command in _RUNNERS.items() if name in dependencies), None):
        return f"{manager.execute} {runner}"
    if manager == _BUN or files.any_contains(tests, "bun:test"):
        return "bun test"
    return "node --test" if files.any_contains(tests, "node:test") else None


def _manager(files: Files, root: str) -> _Manager:
    """Return the manager that `packageManager` names, or else the one whose lock file is there."""
    name, _, version = str(files.manifest(f"{root}package.json").get("packageManager")).partition("@")
    locked = [manager for file, manager in _BY_LOCK_FILE.items() if files.has(root + file)]
    if name == "npm":
        locked = [manager for manager in locked if manager == _NPM]
    manager = _BY_NAME.get(name) or next(iter(locked), _NPM_WITHOUT_LOCK)
    if manager != _YARN:
        return manager
    if name == "yarn" and version:
        return _YARN if version.startswith("1.") else _YARN_BERRY
    is_berry = files.has(f"{root}.yarnrc.yml") or "__metadata:" in files.text(f"{root}yarn.lock")
    return _YARN_BERRY if is_berry else _YARN


def _install_root(files: Files, package: str) -> str:
    """Return the top of the workspace that lists this package, or else the package's own folder."""
    for above in files.upwards(package)[1:]:
        place = files.from_top(package).removeprefix(f"{files.from_top(above)}/")
        if any(fnmatchcase(f"/{place}", _glob(pattern)) for pattern in _members(files, above)):
            return above
    return package


def _members(files: Files, folder: str) -> list[str]:
    """Return the patterns with which a workspace lists its packages. Any other folder has none."""
    listed = files.manifest(f"{folder}package.json").get("workspaces")
    try:
        listed = yaml.safe_load(files.text(f"{folder}pnpm-workspace.yaml")) or listed
    except (yaml.YAMLError, ValueError, RecursionError):
        return []
    patterns = table(listed).get("packages", listed)
    return [each for each in patterns if isinstance(each, str)] if isinstance(patterns, list) else []


def _must_install(files: Files, root: str) -> bool:
    # Yarn 2 and later run no script before an install, even with nothing to install.
    return bool(_dependencies(files, root) or _members(files, root)) or _manager(files, root) == _YARN_BERRY


def _dependencies(files: Files, package: str) -> set[str]:
    manifest = files.manifest(f"{package}package.json")
    kinds = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
    return {name for kind in kinds for name in table(manifest, kind)}


def _glob(pattern: str) -> str:
    """Return a pattern for `fnmatch`, to match a folder that is written with a leading slash."""
    return "/" + pattern.removeprefix("./").rstrip("/").replace("**/", "*")
