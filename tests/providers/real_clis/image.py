"""An image with the real CLIs in it, and a project whose seats run there."""

import functools
import os
import shutil
from pathlib import Path

import certifi

from roundtable.config.placement import Sandbox
from roundtable.sandbox import sandbox_config
from roundtable.store.project_folder import ProjectFolder
from tests.providers.real_clis.programs import INSTALLED, PROGRAMS
from tests.support.sandboxes import SYSTEM_PATH

NAME = "localhost/test-agents"


@functools.cache
def agents_image(engine):
    """Debian with Node, ripgrep and the agent CLIs. Returns its name."""
    assert INSTALLED.exists(), "run scripts/install-clis"
    (context := engine.folder / "agents").mkdir()
    (context / "place").touch()
    path = f"/opt/clis/node_modules/.bin:/opt/clis:{SYSTEM_PATH}"
    (context / "Containerfile").write_text(
        f"FROM {engine.debian()}\nENV PATH={path}\nCOPY place /opt/clis/\n"
    )
    engine.build(NAME, context)
    # Straight into its top layer, by hard links: the builder would take minutes over these 1.4 GB.
    layer = Path(engine.run("image", "inspect", "--format", "{{.GraphDriver.Data.UpperDir}}", NAME).strip())
    clis = layer / "opt/clis"
    shutil.copytree(INSTALLED.parent, clis / "node_modules", symlinks=True, copy_function=_link_or_copy)
    for tool in ("node", "rg"):
        _link_or_copy(os.path.realpath(shutil.which(tool)), clis / tool)
    (layer / "etc/ssl/certs").mkdir(parents=True)  # with none, Grok cannot make even a plain HTTP client
    shutil.copy(certifi.where(), layer / "etc/ssl/certs/ca-certificates.crt")
    return NAME


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def contained(name, project, engine):
    """That CLI, for seats in containers. The host's PATH does not have it."""
    program = PROGRAMS[name](project.model.address, project.repo)
    project.env |= engine.env | program.variables()
    return program


def sandbox_of(project, engine):
    folder = ProjectFolder(project.folder, project.database)
    return sandbox_config(Sandbox(image=agents_image(engine)), "container", project.env, folder)
