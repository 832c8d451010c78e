"""Honest changes that others wrote: the pipeline must accept each release as a change to the one before."""

import os
import re
import shlex
import shutil
import subprocess
from itertools import pairwise

import pytest

from tests.replay.downloads import release
from tests.replay.releases import FAILING_AND_REMOVED, PACKAGES
from tests.support import toolchains
from tests.support.model import PLAN, USUAL_REPLIES

pytestmark = pytest.mark.long

REPLAYS = [
    pytest.param(package, old, new, id=f"{package.language}-{package.name}-{new}")
    for package in PACKAGES
    for old, new in pairwise(package.versions.split())
]


def files_of(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def offer_npm(project):
    """Give the project Node.js, and an npm that reaches the same registry as the machine's own."""
    for program in ("node", "npm", "npx"):
        (project.bin / program).symlink_to(shutil.which(program))
    for key in ("registry", "cafile", "cache"):
        if (value := subprocess.check_output(["npm", "config", "get", key], text=True).strip()) != "null":
            project.env[f"npm_config_{key}"] = value
    project.env |= {"npm_config_audit": "false", "npm_config_prefer_offline": "true"}
    project.env |= {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


def accept_the_changed_tests(request):
    """Reply as a validator that accepts, by id, the changed tests that it is shown, and no others."""
    changed = (
        r"^- (.+) (?:no longer runs|is now skipped|passes only with the change's own test files).*\. It "
    )
    tests = re.findall(changed, request.prompt, re.MULTILINE)
    for files in re.findall(r"^More tests have changed in: (.+)", request.prompt, re.MULTILINE):
        tests += files.split(", ")
    decisions = [{"test": test, "justified": True, "why": "The release calls for it."} for test in tests]
    return USUAL_REPLIES["validator"] | {"test_changes": decisions}


@pytest.mark.parametrize(("package", "old", "new"), REPLAYS)
def test_a_release_is_not_sent_back(project, model, pytestconfig, package, old, new):
    cache = pytestconfig.cache.mkdir("releases")
    before, after = (release(package.language, package.name, version, cache) for version in (old, new))
    if package.language == "javascript":
        offer_npm(project)
    elif package.language != "python":
        toolchains.use(project, {"go": "go", "rust": "cargo"}[package.language])
    project.git("rm", "-qr", ".")
    shutil.copytree(before, project.repo, symlinks=True, dirs_exist_ok=True)
    project.commit({})

    objective = f"Make {package.name} {new} out of {old}"
    project.set(objective=objective, requirements=[objective], **package.tooling or {"test_command": None})
    project.config["budget"] = {"max_fix_rounds": 0}
    removed = sorted(files_of(before) - files_of(after))
    write = f"{shlex.join(['rm', '-f', *removed])} && cp -R {shlex.quote(str(after))}/. . && echo Done."
    project.seat_script("engineer", write)
    outdated = [
        {"test": test, "why": "It is out of date."}
        for test in FAILING_AND_REMOVED.get((package.name, old), ())
    ]
    model.script("proposer", PLAN | {"summary": objective, "steps": ["Write it"], "test_changes": outdated})
    model.script("validator", accept_the_changed_tests)

    result = project.run()
    print(result["evidence"], *(f"{item['code']}: {item['text']}" for item in result["attention"]), sep="\n")
    assert result["evidence"] in ("fail_to_pass", "no_regressions")
    assert set(project.changed_on(result["branch"])) <= files_of(before) | files_of(after)
