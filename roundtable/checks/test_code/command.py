"""Following the test command to the scripts, Makefile targets and set-up files that it runs."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from roundtable.checks.test_code import names
from roundtable.checks.test_code.mixed.keys import JSON
from roundtable.checks.test_code.mixed.makefile import MAKEFILES, Makefile
from roundtable.checks.test_code.snapshot import Snapshot

# npm runs these by itself, before the tests or as part of them.
_NPM_SCRIPTS = ("test", "pretest", "posttest", "preinstall", "install", "postinstall")
_PACKAGE_MANAGER = re.compile(r"\b(npm|pnpm|yarn|bun|npm-run-all|run-[sp]|turbo|concurrently)\b")
_WORD = r"""["']?([^\s;&|<>()"'`]+)"""
_FOLDER = re.compile(rf"(?:\bcd|\s-C|--(?:prefix|dir|cwd|directory))[ =]+{_WORD}")
_PROGRAM = re.compile(
    r"(?m)(?:^|[;&|(`]|\b(?:exec|env|then|do|run) )[ \t]*[@-]*(?:\w+=\S* +)*"
    rf"(?:(?:\S*/)?(?:(?:ba|z|da)?sh|source|\.|python[\d.]*|node|tsx|ts-node|ruby|perl) +(?:-\S+ +)*)?{_WORD}"
)
_OPTION = re.compile(
    r"(?:--(?:config(?:-file)?|rcfile|require|import|setupFiles\w*|init-script)"
    rf"|\b(?:pytest|jest|vitest|tox|mocha)\b[^;&|\n]*?\s-[cr])[ =]+{_WORD}"
)
_ENTRY_POINT = re.compile(r"(^|/)(src/|(_*main_*|app|index|cli|server)\.\w+$)")
_PYTHON_MODULE = re.compile(
    r"""(?:[\s"']-p[\s"',]*|--settings[ =]|DJANGO_SETTINGS_MODULE\W+(?=\S*test))([\w.]+)"""
)
_PYTEST_PLUGINS = re.compile(r"(?m)^pytest_plugins\b[^=]*=\s*(\[[^\]]*|\([^)]*|.*)")
_JS_SET_UP = re.compile(
    r"""\b(?:setupFiles\w*|global(?:Setup|Teardown)|(?:testE|e)nvironment|(?:testR|r)unner|reporters|preset"""
    r"""|testSequencer|testResultsProcessor|snapshot(?:Serializers|Resolver))["']?\s*:\s*(\[[^\]]*|.*)"""
)
_QUOTED = re.compile(r"""["'`]([^"'`\n]+)["'`]""")
_ABOUT_TESTS = re.compile(r"(?i)(?<![a-z])(run)?(tests?|checks?|ci|jest|vitest|pytest|config)(?![a-z])")
_JS_ENDINGS = ("", ".js", ".ts", ".mjs", ".cjs", ".mts", ".jsx", ".tsx", "/index.js", "/index.ts")


class TestCommand:
    """What the test command runs at the start. Whatever a change adds is reached only through those files."""

    __test__ = False

    def __init__(self, command: str, folder: str, old: Snapshot, new: Snapshot) -> None:
        self._old, self._new, self._folder = old, new, folder
        self._lines: list[str] = []
        self.scripts: set[str] = set()  # the files that it executes, or names as configuration
        self.npm_scripts = set(_NPM_SCRIPTS)
        self.makefiles: dict[str, Makefile] = {}
        self._seen: set[tuple[str, str]] = set()
        self._follow(command, folder, is_direct=True)

    def uses(self, program: str) -> bool:
        return any(re.search(rf"\b{program}\b", text) for text in self._lines)

    @cached_property
    def python_plugins(self) -> set[str]:
        """The paths that modules loaded with `-p` or `pytest_plugins` may have."""
        texts = [*self._lines, *(self._old.text(self._folder + name) for name in names.PYTEST_CONFIGS)]
        modules = {module for text in texts for module in _PYTHON_MODULE.findall(text)}
        for conftest in ("conftest.py", "tests/conftest.py", "test/conftest.py"):
            for value in _PYTEST_PLUGINS.findall(self._old.text(self._folder + conftest)):
                modules.update(_QUOTED.findall(value))
        return {
            f"{self._folder}{top}{module.replace('.', '/')}{ending}"
            for module in modules
            for top in ("", "src/")
            for ending in (".py", "/__init__.py")
        }

    @cached_property
    def javascript_set_up(self) -> set[str]:
        """The paths that the set-up files, reporters and shared settings of jest or vitest may have."""
        paths = self._old.entries
        # Most of a large repository's paths fail this first, cheap check.
        likely = (path for path in paths if "jest" in path or "vite" in path or "mocharc" in path)
        configs = [
            path for path in likely if names.RUNNER_CONFIG.search(path) or names.VITE_CONFIG.search(path)
        ]
        configs += [path for path in (*self.scripts, f"{self._folder}package.json") if path in paths]
        self._old.load(configs)
        return {
            _join(posixpath.dirname(config), name.removeprefix("<rootDir>/")) + ending
            for config in configs
            for name in _named_in_config(self._old.text(config))
            for ending in _JS_ENDINGS
        }

    def _follow(self, text: str, folder: str, is_direct: bool = False) -> None:
        """Record what a piece of shell runs. `is_direct` is false for the lines of a script or a Makefile."""
        if (text, folder) in self._seen:
            return
        self._seen.add((text, folder))
        self._lines.append(text)
        others = (_join(folder, name) for name in _FOLDER.findall(text))
        for base in dict.fromkeys((folder, *(each for each in others if each in self._old.folders))):
            self._follow_files(text, base, is_direct)
            for line in dict.fromkeys(text.split("\n")):
                if _PACKAGE_MANAGER.search(line):
                    self._follow_npm(line, base)
                for arguments in re.findall(r"(?:\bg?make|\$[({]MAKE[)}])(?=\s|$)([^;&|]*)", line):
                    self._follow_make(arguments.split(), base)

    def _follow_files(self, text: str, folder: str, is_direct: bool) -> None:
        for word in _PROGRAM.findall(text) + _OPTION.findall(text):
            path = _join(folder, word)
            # The program under test may be run too, and must not be put back.
            is_for_tests = _ABOUT_TESTS.search(word) or (is_direct and not _ENTRY_POINT.search(word))
            if is_for_tests and (path in self._old or path in self._new):
                self.scripts.add(path)
                script = self._old.text(path)
                if path.endswith(".sh") or re.match(r"#!.*sh\b", script):
                    self._follow(script, folder)

    def _follow_npm(self, line: str, folder: str) -> None:
        package = JSON.parse(self._old.text(_join(folder, "package.json"))) or {}
        scripts = package.get("scripts")
        for word in re.findall(r"[\w:.*-]+", line.replace("npm:", " ")):
            for name, script in scripts.items() if isinstance(scripts, dict) else ():
                is_named = word.endswith(":*") and name.startswith(word[:-1])
                if is_named or name in (word, f"pre{word}", f"post{word}"):
                    self.npm_scripts |= {name, f"pre{name}", f"post{name}"}
                    self._follow(str(script), folder, is_direct=name == "test")

    def _follow_make(self, arguments: list[str], folder: str) -> None:
        given = [name for option, name in itertools.pairwise(arguments) if option == "-f"]
        for path in (_join(folder, name) for name in given or MAKEFILES):
            makefile = self.makefiles.setdefault(path, Makefile())
            makefile.targets.update(arguments)
            self._follow(makefile.recipes(self._old.text(path)), folder)


def _named_in_config(text: str) -> Iterator[str]:
    for value in _JS_SET_UP.findall(text):
        yield from _QUOTED.findall(value)
    imports = re.findall(r"""(?:\bfrom|\brequire\(|\bimport\(?)\s*["'](\.[^"']+)""", text)
    yield from filter(_ABOUT_TESTS.search, imports)


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
