"""Builds the sandbox's image with a project's toolchain, for `roundtable image --build`."""

from collections.abc import Callable, Mapping
from pathlib import Path

from roundtable.config.load import load_merged_config
from roundtable.config.root import Root
from roundtable.doctor.detection.survey import files_of, survey
from roundtable.sandbox import sandbox_config
from roundtable.sandbox.config import DEFAULT_IMAGE
from roundtable.sandbox.image import build_image
from roundtable.workspace.source import top_of


def build_for_project(
    folder: Path, base: str | None, env: Mapping[str, str], say: Callable[[str], None]
) -> list[str]:
    """Build the default image for the project that holds `folder`, and return the tools that it has.

    The project only selects among our own lines of the Containerfile, so its files need no trust.
    """
    root = Root.at(top_of(folder.expanduser(), env), env)
    config, _ = load_merged_config(root, env)
    if config.sandbox.image not in (None, DEFAULT_IMAGE):
        say(f"warning: this builds {DEFAULT_IMAGE}, but sandbox.image names {config.sandbox.image}")
    project = survey(config, files_of(root.path, env, committed=False), env, in_container=True)
    settings = config.sandbox.model_copy(update={"kind": "container"})
    return build_image(sandbox_config(settings, "container", env, root.folder), project.tools, base, say)
