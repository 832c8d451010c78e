"""Finds the package registries that a project's tools download from: the public ones, and any mirror."""

import ipaddress
import os
import re
import shlex
import socket
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from roundtable.doctor.detection.files import MAX_FILE_BYTES, Files

MAX_HOSTS = 30  # from the project's own files

_URL = re.compile(r"https?://[^\s\"'<>,|)}]+")
_COMMENT = re.compile(r"^[ \t]*(?:[#;]|//).*|<!--[\s\S]*?(?:-->|\Z)", re.MULTILINE)


class _Setting(NamedTuple):
    """A setting that a user may have made for all projects, and the variable that carries it to a sandbox."""

    variable: str | None  # None if the tool has no variable for it
    files: str  # below the home folder
    pattern: str  # its group is the value
    also_in: str = ""  # other variables that may hold it


class _Registry(NamedTuple):
    """Where one tool downloads from."""

    public: str
    project_files: Mapping[str, str]  # for each pattern of names, the pattern of the text with addresses
    settings: tuple[_Setting, ...] = ()


def _assigned(key: str) -> str:
    """Return the pattern of a key's value in an INI, TOML or YAML file, with any indented lines of URLs."""
    return rf"""^[ \t]*["']?(?:{key})["']?[ \t]*[=: ][ \t]*(.*(?:\n[ \t]+["']?http.*)*)"""


def _toml_table(name: str) -> str:
    return rf"^\[\[?(?:{name})\]\]?\n((?:[^\[\n].*\n?|\n)*)"


_NPM_DEFAULT, _NPM_ANY = _assigned("registry"), _assigned(r"(?:@[^:\s]+:)?registry")
_YARN_ANY = _assigned("npmRegistryServer")
_NPM_FILES = {
    r"\.(npm|yarn)rc": _NPM_ANY,
    r"\.yarnrc\.yml": _YARN_ANY,
    r"bunfig\.toml|pnpm-workspace\.yaml": _NPM_ANY,
    r"package-lock\.json|npm-shrinkwrap\.json|yarn\.lock": r'resolved"?:? "(http[^"]*)',
    r"pnpm-lock\.yaml": r"tarball: (http\S*)",
}
_NPM_SETTINGS = (
    _Setting("npm_config_registry", ".npmrc", _NPM_DEFAULT, "NPM_CONFIG_REGISTRY"),
    _Setting(None, ".npmrc", _NPM_ANY),
)
_COREPACK = _Setting("COREPACK_NPM_REGISTRY", "", "")
_NPM = _Registry("registry.npmjs.org", _NPM_FILES, _NPM_SETTINGS)
_YARN_SETTINGS = (
    _Setting("YARN_REGISTRY", ".yarnrc", _NPM_DEFAULT),
    _Setting("YARN_NPM_REGISTRY_SERVER", ".yarnrc.yml", r"^npmRegistryServer:(.*)"),
)

_PYPI = "pypi.org files.pythonhosted.org"
_PIP_CONF = (
    "'Library/Application Support/pip/pip.conf' .config/pip/pip.conf .pip/pip.conf"
    " /etc/pip.conf /etc/xdg/pip/pip.conf"
)
_PIP = _Registry(
    _PYPI,
    {
        r"[^/]*requirements[^/]*\.txt|requirements/[^/]*\.txt": _assigned(
            "-[if]|--(?:extra-)?index-url|--find-links"
        )
    },
    (
        _Setting("PIP_INDEX_URL", _PIP_CONF, _assigned("index[-_]url")),
        _Setting("PIP_EXTRA_INDEX_URL", _PIP_CONF, _assigned("extra[-_]index[-_]url")),
    ),
)
_UV_ANY = _assigned("(?:extra-)?index-url|url")
_UV = _Registry(
    _PYPI,
    {
        r"pyproject\.toml": _toml_table(r"tool\.uv(?:\.index)?"),
        r"uv\.toml": _UV_ANY,
        r"uv\.lock": r'(?:url|registry) = "([^"]*)',
    },
    (
        _Setting(
            "UV_DEFAULT_INDEX",
            ".config/uv/uv.toml",
            r"^(?:index-url *=|url *=(?=.*\ndefault *= *true))(.*)",
            "UV_INDEX_URL",
        ),
        _Setting("UV_INDEX", ".config/uv/uv.toml", _assigned("url(?!.*\ndefault)"), "UV_EXTRA_INDEX_URL"),
    ),
)
_POETRY = _Registry(_PYPI, {r"pyproject\.toml": _toml_table(r"tool\.poetry\.source")})

_GO_VARIABLES = ("GOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE")
_GO = _Registry(
    "proxy.golang.org sum.golang.org",
    {},
    tuple(_Setting(name, ".config/go/env", _assigned(name)) for name in _GO_VARIABLES),
)
_CARGO_ANY = _assigned("registry|index")
_CARGO = _Registry(
    "index.crates.io static.crates.io",
    {r"\.cargo/config(\.toml)?": _CARGO_ANY},
    (_Setting(None, ".cargo/config.toml .cargo/config", _CARGO_ANY),),
)

_MAVEN_ANY = r"<(?:mirror|repository|pluginRepository)>[\s\S]{0,1000}?<url>([^<]*)"
_WRAPPER = {r"(\.mvn|gradle)/wrapper/\w+-wrapper\.properties": _assigned("distributionUrl|wrapperUrl")}
_MAVEN = _Registry(
    "repo.maven.apache.org repo1.maven.org",
    {r"pom\.xml|\.mvn/settings\.xml": _MAVEN_ANY},
    (_Setting(None, ".m2/settings.xml", _MAVEN_ANY),),
)
_GRADLE_ANY = r"""\bmaven\s*[({][^}]{0,200}?["'](http[^"']*)"""
_GRADLE = _Registry(
    f"{_MAVEN.public} plugins.gradle.org plugins-artifacts.gradle.org",
    {r"(build|settings)\.gradle(\.kts)?": _GRADLE_ANY},
    (_Setting(None, ".gradle/init.gradle .gradle/init.gradle.kts", _GRADLE_ANY),),
)
# services.gradle.org redirects to GitHub's releases.
_GRADLE_DISTRIBUTIONS = "services.gradle.org github.com release-assets.githubusercontent.com"

_BY_TOOL = {
    "npm": _NPM,
    "bun": _NPM,
    "pnpm": _NPM._replace(settings=(*_NPM_SETTINGS, _COREPACK)),
    "yarn": _Registry(
        "registry.yarnpkg.com registry.npmjs.org repo.yarnpkg.com",
        _NPM_FILES,
        (*_NPM_SETTINGS, *_YARN_SETTINGS, _COREPACK),
    ),
    "pip": _PIP,
    "uv": _UV,
    "poetry": _POETRY,
    "go": _GO,
    "cargo": _CARGO,
    "mvn": _MAVEN,
    "mvnw": _MAVEN._replace(project_files={**_MAVEN.project_files, **_WRAPPER}),
    "gradle": _GRADLE,
    "gradlew": _Registry(
        f"{_GRADLE.public} {_GRADLE_DISTRIBUTIONS}", {**_GRADLE.project_files, **_WRAPPER}, _GRADLE.settings
    ),
}
# A variable outranks a project's own file, so the user's file is passed on only where the project has none.
_SET_BY_PROJECT = {
    "npm_config_registry": (".npmrc", _NPM_DEFAULT),
    "YARN_REGISTRY": (".yarnrc", _NPM_DEFAULT),
    "YARN_NPM_REGISTRY_SERVER": (".yarnrc.yml", _YARN_ANY),
    "UV_DEFAULT_INDEX": ("pyproject.toml", r"^(index-url *=|default *= *true)"),
}
# The variables that name another place for a user's file or folder.
_MOVED_BY = {
    "PIP_CONFIG_FILE": ".config/pip/pip.conf",
    "UV_CONFIG_FILE": ".config/uv/uv.toml",
    "GOENV": ".config/go/env",
    "NPM_CONFIG_USERCONFIG": ".npmrc",
    "CARGO_HOME": ".cargo",
    "GRADLE_USER_HOME": ".gradle",
    "XDG_CONFIG_HOME": ".config",
}


class Registries(NamedTuple):
    """What a sandbox needs so that a project's tools can download."""

    hosts: list[str]  # as `sandbox.allow_hosts` takes them
    # Those of `hosts` on this machine or its network that only the repository names, and not the user.
    unvetted_hosts: list[str]
    variables: dict[str, str]  # they stand in for the user's own files, which no sandbox shows


def find_registries(tools: Iterable[str], files: Files, env: Mapping[str, str]) -> Registries:
    """Return the registries of these tools. No password is ever part of the result."""
    known, of_project, variables = list[str](), list[str](), dict[str, str]()
    for registry in (_BY_TOOL[tool] for tool in tools if tool in _BY_TOOL):
        for setting in registry.settings:
            value = _users_value(setting, files, env)
            known += _hosts(value)
            if value and setting.variable:
                variables[setting.variable] = value
        # With no hosts, bubblewrap shows the user's module cache, which is all that `off` can use.
        if not (registry is _GO and variables.get("GOPROXY") == "off"):
            known += registry.public.split()
        for names, pattern in registry.project_files.items():
            for text in map(files.text, files.settings(names)):
                of_project += _hosts(" ".join(_values(pattern, text)))
    of_project = [host for host in dict.fromkeys(of_project) if host not in known][:MAX_HOSTS]
    unvetted = [host for host in of_project if _is_local(host)]
    return Registries([*dict.fromkeys(known), *of_project], unvetted, variables)


def _users_value(setting: _Setting, files: Files, env: Mapping[str, str]) -> str:
    """Return a setting from the user's variables or else their files, without passwords and local paths."""
    names = [setting.variable or "", *setting.also_in.split()]
    value = next(filter(None, map(env.get, names)), "")
    own_file, own_pattern = _SET_BY_PROJECT.get(setting.variable or "", ("", ""))
    if not value and not (own_file and _values(own_pattern, files.text(own_file))):
        found = (_values(setting.pattern, _users_file(name, env)) for name in shlex.split(setting.files))
        value = " ".join(next(filter(None, found), []))
    value = re.sub(r"(?<=://)[^/\s]*@", "", value).strip()
    return value if setting.variable in _GO_VARIABLES else " ".join(filter(_host, _URL.findall(value)))


def _users_file(name: str, env: Mapping[str, str]) -> str:
    """Return the text of a file below the home folder, or nothing if it cannot be read."""
    moved = (
        Path(env[variable], Path(name).relative_to(usual))
        for variable, usual in _MOVED_BY.items()
        if env.get(variable) and Path(name).is_relative_to(usual)
    )
    path = next(moved, Path(env.get("HOME", "/"), name))
    is_readable = os.access(path, os.R_OK) and path.is_file() and path.stat().st_size <= MAX_FILE_BYTES
    return path.read_text(encoding="utf-8-sig", errors="replace") if is_readable else ""


def _values(pattern: str, text: str) -> list[str]:
    plain = _COMMENT.sub("", text).replace("\\:", ":")  # as Java's property files write it
    return re.findall(pattern, plain, re.MULTILINE)


def _hosts(text: str) -> Iterator[str]:
    return filter(None, map(_host, _URL.findall(text)))


def _host(url: str) -> str:
    """Return a URL's host, with its port if that is unusual, or nothing if it holds a variable or a typo."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return ""
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", host, re.ASCII):
        return ""
    return f"{host}:{port}" if port and port not in (80, 443) else host


def _is_local(entry: str) -> bool:
    """Return whether a host is, by its name or number alone, this machine or one on a private network."""
    host = entry.partition(":")[0]
    try:
        return not ipaddress.ip_address(socket.inet_aton(host)).is_global
    except OSError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))
