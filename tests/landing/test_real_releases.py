"""Changes that others wrote: from each release of a package to the next, one proposal for each file."""

import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.support.landing import configure, files_in, land, propose

pytestmark = pytest.mark.long

RELEASES = {
    "cachetools": ["4.2.4", "5.0.0", "5.5.2"],
    "colorama": ["0.4.3", "0.4.4", "0.4.6"],
    "idna": ["3.4", "3.7", "3.10"],
    "itsdangerous": ["1.1.0", "2.0.1", "2.2.0"],
}


def unpacked(name, version, folder):
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", name]
    subprocess.run([*download, f"{name}=={version}"], cwd=folder, check=True, capture_output=True)
    with tarfile.open(folder / f"{name}-{version}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / f"{name}-{version}"


@pytest.mark.parametrize("name", RELEASES)
def test_file_by_file_they_give_the_next_release(table, name):
    first, *later = (unpacked(name, version, table.root) for version in RELEASES[name])
    table.git("rm", "-qr", ".")
    shutil.copytree(first, table.repo, symlinks=True, dirs_exist_ok=True)
    table.commit({})
    table.git("init", "-q", "--bare", upstream := table.root / "upstream.git")

    def tree_of(release):
        place = (f"--git-dir={upstream}", f"--work-tree={release}")
        table.git(*place, "add", "--all", "--force", cwd=release)
        return table.git(*place, "write-tree").strip()

    def git_diff(*words):
        return table.git("diff", "--no-renames", *words, cwd=upstream)

    configure(table)
    table.serve()
    old, landed = tree_of(first), 0
    for release in later:
        new = tree_of(release)
        paths = git_diff("--name-only", "-z", old, new).split("\0")[:-1]
        proposals = [
            propose(table, git_diff("--binary", old, new, "--", path), f"file:{path}") for path in paths
        ]
        landed += len([land(table, each) for each in proposals])
        assert files_in(table.repo) == files_in(release)
        old = new
    print(f"{name}: {landed} proposals")
    assert landed > 10
