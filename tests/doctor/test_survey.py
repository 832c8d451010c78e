"""What a project needs beyond its commands: tools, registries, mirrors and Python packages."""

import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.config.placement import Sandbox
from roundtable.config.schema import Tooling
from roundtable.doctor.detection.files import FolderFiles
from roundtable.doctor.detection.survey import survey
from roundtable.doctor.detection.tools import required_programs
from roundtable.sandbox.image import containerfile
from roundtable.workspace.git import Git
from roundtable.workspace.source import Source
from tests.doctor.test_detection import PROJECT, TEST, VITEST

NODE, PYTHON, GO = {"package.json": VITEST}, {"test_a.py": TEST}, {"go.mod": "module m\n"}
UV = PYTHON | {"pyproject.toml": PROJECT, "uv.lock": ""}
PIP = PYTHON | {"requirements.txt": "not-installed-here\n"}
CARGO = {"Cargo.toml": "[package]\n"}
PYPI, NPM = ["pypi.org", "files.pythonhosted.org"], ["registry.npmjs.org"]
MAVEN = ["repo.maven.apache.org", "repo1.maven.org"]
MIRROR = "https://mirror.example.com/x/"


def surveyed(folder, files, home=(), env=(), in_container=False, **keys):
    """Survey a folder with these files. They are saved with a BOM and CRLF, as on Windows."""
    for top, texts in ((folder / "repo", files), (folder / "home", dict(home))):
        for name, text in texts.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    env = {"HOME": str(folder / "home"), "PATH": os.defpath, **dict(env)}
    listed = FolderFiles(Source(checkout=folder / "repo"), Git(folder / "repo", env))
    listed._listing = lambda: files  # as git would list them, with those in hidden folders
    return survey(Tooling(**keys), listed, env, in_container=in_container)


@pytest.mark.parametrize(
    ("files", "hosts", "in_image"),
    [
        (PYTHON, [], "python3-pytest"),
        (PIP, PYPI, "python3-dev"),
        (UV, PYPI, "pip install --no-cache-dir uv"),
        (PYTHON | {"pyproject.toml": PROJECT, "poetry.lock": ""}, PYPI, "--no-cache-dir poetry"),
        (NODE, NPM, "FROM"),
        (NODE | {"pnpm-lock.yaml": ""}, NPM, "pnpm@"),
        (NODE | {"yarn.lock": ""}, ["registry.yarnpkg.com", *NPM, "repo.yarnpkg.com"], "corepack"),
        (GO, ["proxy.golang.org", "sum.golang.org"], "golang"),
        (CARGO, ["index.crates.io", "static.crates.io"], "rust:"),
        ({"pom.xml": ""}, MAVEN, "maven"),
        ({"build.gradle": ""}, [*MAVEN, "plugins.gradle.org", "plugins-artifacts.gradle.org"], "gradle:"),
        ({"Makefile": "test:\n", "web/package.json": VITEST}, NPM, "build-essential"),
    ],
)
def test_each_tool_has_its_registry_and_its_place_in_the_image(tmp_path, files, hosts, in_image):
    project = surveyed(tmp_path, files)
    assert project.registries.hosts == hosts
    assert in_image in containerfile(project.tools)


def test_a_script_is_taken_to_need_the_projects_usual_tools(tmp_path):
    assert surveyed(tmp_path, NODE, test_command="./check.sh").registries.hosts == NPM
    assert surveyed(tmp_path, NODE, test_command="pytest").registries.hosts == []
    assert surveyed(tmp_path, NODE, test_command="true", setup_command="pip install x").tools == ["pip"]


@pytest.mark.parametrize(
    "files",
    [
        NODE | {".npmrc": f"; registry=https://old.example.com\nregistry={MIRROR}"},
        NODE | {".npmrc": f"@team:registry = {MIRROR}\n//other.example.com/:_authToken=abc\n"},
        NODE | {"package-lock.json": f'{{"resolved": "{MIRROR}a.tgz", "url": "https://fund.example.com"}}'},
        NODE | {"yarn.lock": "", ".yarnrc": f'registry "{MIRROR}"\n'},
        NODE | {"yarn.lock": "", ".yarnrc.yml": f'npmScopes:\n  a:\n    npmRegistryServer: "{MIRROR}"\n'},
        {"web/package.json": VITEST, "web/.npmrc": f"registry={MIRROR}"},
        PYTHON | {"requirements.txt": f"--index-url {MIRROR}\nnot-installed-here\n"},
        UV
        | {
            "pyproject.toml": f'{PROJECT}[[tool.uv.index]]\nname = "a"\nurl = "{MIRROR}"\n\n'
            '[project.urls]\nhome = "https://home.example.com"\n'
        },
        PYTHON | {"poetry.lock": "", "pyproject.toml": f'[[tool.poetry.source]]\nurl = "{MIRROR}"'},
        CARGO | {".cargo/config.toml": f'[source.m]\nregistry = "sparse+{MIRROR}"\n'},
        {"pom.xml": f"<url>https://home.example.com</url><repository>\n<url>{MIRROR}</url></repository>"},
        {"pom.xml": f"<!--\n<mirror><url>http://old.example.com</url>\n-->\n<mirror><url>{MIRROR}</url>"},
        {"build.gradle": f"repositories {{\n  maven {{ url = uri('{MIRROR}') }}\n}}"},
        {
            "gradlew": "",
            "gradle/wrapper/gradle-wrapper.properties": r"distributionUrl=https\://mirror.example.com/g.zip",
        },
    ],
)
def test_a_mirror_that_the_project_names(tmp_path, files):
    registries = surveyed(tmp_path, files).registries
    assert [host for host in registries.hosts if "example" in host] == ["mirror.example.com"]
    assert registries.variables == {}


@pytest.mark.parametrize(
    ("files", "home", "env", "variable"),
    [
        (NODE, {".npmrc": "registry=https://ann:p@ss@mirror.example.com/x/"}, {}, "npm_config_registry"),
        (
            NODE,
            {".npmrc": "registry=https://b.example.com"},
            {"NPM_CONFIG_REGISTRY": MIRROR},
            "npm_config_registry",
        ),
        (PIP, {".config/pip/pip.conf": f"[global]\nindex-url = {MIRROR}\n"}, {}, "PIP_INDEX_URL"),
        (PIP, {}, {"PIP_EXTRA_INDEX_URL": f"file:///wheels {MIRROR}"}, "PIP_EXTRA_INDEX_URL"),
        (UV, {".config/uv/uv.toml": f'[[index]]\nurl = "{MIRROR}"\ndefault = true'}, {}, "UV_DEFAULT_INDEX"),
        (GO, {".config/go/env": f"GOPROXY={MIRROR}\n"}, {}, "GOPROXY"),
        (CARGO, {".cargo/config.toml": f'[source.m]\nregistry = "sparse+{MIRROR}"'}, {}, None),
        ({"pom.xml": ""}, {".m2/settings.xml": f"<mirror><id>a</id><url>{MIRROR}</url></mirror>"}, {}, None),
    ],
)
def test_a_mirror_of_the_users_is_passed_on_without_its_password(tmp_path, files, home, env, variable):
    registries = surveyed(tmp_path, files, home, env).registries
    assert "mirror.example.com" in registries.hosts
    assert registries.variables == ({variable: MIRROR} if variable else {})


def test_the_users_file_does_not_outrank_the_projects(tmp_path):
    project = surveyed(tmp_path, NODE | {".npmrc": f"registry={MIRROR}"}, {".npmrc": "registry=http://a.b"})
    assert project.registries.variables == {}


def test_a_local_registry_is_vetted_only_if_the_user_names_it(tmp_path):
    hosts = ["localhost:4873", "10.1.2.3", "2130706433:81", "127.0.0.1:9"]
    files = NODE | {
        ".npmrc": "".join(f"@s:registry=http://{host}/\n" for host in [*hosts, "npm.example.com"])
    }
    registries = surveyed(tmp_path, files, env={"npm_config_registry": "http://127.0.0.1:9"}).registries
    assert registries.unvetted_hosts == hosts[:3]


@settings(max_examples=40)
@given(st.text("ab1.:/@[]*${}-_ é%", max_size=12))
def test_any_address_gives_hosts_that_the_configuration_takes(tmp_path_factory, address):
    folder, line = tmp_path_factory.getbasetemp() / "addresses", f"registry=http://{address}"
    hosts = surveyed(folder, NODE | {".npmrc": line}, {".npmrc": line}).registries.hosts
    assert Sandbox(allow_hosts=hosts).allow_hosts == hosts
    assert "*" not in "".join(hosts)


@pytest.mark.parametrize(
    ("files", "installed"),
    [
        (PIP | {"requirements-dev.txt": "pytest-cov"}, "-r requirements.txt -r requirements-dev.txt pytest"),
        (PYTHON | {"setup.py": "setup(install_requires=['absent[a]>=1'], x=1)"}, "-e . pytest"),
        (PYTHON | {"pyproject.toml": f'{PROJECT}dependencies = ["absent>=1"]'}, "'absent>=1' pytest"),
        (
            PYTHON
            | {
                "pyproject.toml": f'[build-system]\n{PROJECT}dependencies = ["absent"]\n'
                '[project.optional-dependencies]\ndev = ["pytest", "ruff"]\ntest = ["pytest"]'
            },
            "-e '.[test]' pytest",
        ),
        (PYTHON | {"requirements.txt": "pytest\nPyYAML>=6\ncolorama; os_name == 'nt'\n# absent"}, None),
    ],
)
def test_pip_installs_dependencies_that_are_missing(tmp_path, files, installed):
    keys = surveyed(tmp_path, files).extra_keys
    assert keys == (
        {
            "setup_command": f"python3 -m venv .venv && .venv/bin/python -m pip install -q {installed}",
            "test_command": ".venv/bin/python -m pytest -q",
        }
        if installed
        else {}
    )


def test_the_activated_environment_serves_everywhere_but_in_a_container(tmp_path):
    (tools := tmp_path / "env/bin").mkdir(parents=True)
    for name in ("python", "pytest"):
        (tools / name).touch(0o755)
    env = {"VIRTUAL_ENV": str(tools.parent)}
    assert surveyed(tmp_path, PIP, env=env).extra_keys["python"] == str(tools / "python")
    assert surveyed(tmp_path, PIP, env=env, in_container=True).tools == ["pip"]


def test_roundtables_own_environment_must_have_the_dependencies_even_if_it_is_activated(tmp_path):
    keys = surveyed(tmp_path, PIP, env={"VIRTUAL_ENV": sys.prefix}).extra_keys
    assert "-r requirements.txt" in keys["setup_command"]
    assert "python" not in keys


@pytest.mark.parametrize(
    ("setup", "test", "required"),
    [
        ("(cd 'a;b' && (npm ci || npm install)) && (uv sync)", "go test ./... 2>&1", ["npm", "uv", "go"]),
        ("export A=1; env -u VIRTUAL_ENV poetry install", "sh mvnw -q test", ["poetry", "java"]),
        ("pip install uv && uv sync", "uv run pytest", ["pip"]),
        ("corepack enable && pnpm install", "pnpm test", []),
        (None, "echo 'go test'", []),
    ],
)
def test_a_tool_is_required_unless_the_set_up_may_provide_it(setup, test, required):
    assert required_programs(Tooling(setup_command=setup, test_command=test)) == required
