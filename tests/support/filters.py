"""Repositories whose files have git filters, and what their objects hold."""

import shutil
import subprocess

SECRET = "colour = red\nsize = extra large\n"  # `git-crypt diff` shows nothing of a file under 23 bytes
NEW_SECRET = "colour = blue\nsize = extra large\n"


def add_programs(project, *names):
    for name in names:
        (project.bin / name).symlink_to(shutil.which(name))


def use_shell_filter(project):
    """Commit `vault/a.txt` under a filter that stands for encryption. Its script is in the checkout."""
    add_programs(project, "base64")
    project.write({".git/hide": 'base64 "$@"\n'})
    project.git("config", "filter.hide.clean", "sh .git/hide")
    project.git("config", "filter.hide.smudge", "sh .git/hide -d")
    project.commit({".gitattributes": "vault/** filter=hide\n", "vault/a.txt": SECRET})


def use_git_crypt(project):
    """Commit `vault/a.txt` in an unlocked git-crypt repository."""
    add_programs(project, "git-crypt")
    project.git("crypt", "init")
    project.commit({".gitattributes": "vault/** filter=git-crypt diff=git-crypt\n", "vault/a.txt": SECRET})


def use_lfs(project):
    """Commit `vault/a.txt` as an LFS file."""
    add_programs(project, "git-lfs")
    project.git("lfs", "install", "--skip-repo")
    project.commit(
        {".gitattributes": "vault/** filter=lfs diff=lfs merge=lfs -text\n", "vault/a.txt": SECRET}
    )


def git_bytes(project, *args):
    return subprocess.run(
        ["git", *args], cwd=project.repo, env=project.env, capture_output=True, check=True
    ).stdout


def assert_no_plain_text(project):
    """Check that no object of the repository, reachable or not, holds a line of a file in `vault/`."""
    assert b"colour = " not in git_bytes(project, "cat-file", "--batch-all-objects", "--batch")


def switched_to(project, branch, *paths):
    """Switch the checkout to a branch as the user would, and return the texts of these files."""
    project.git("switch", "-q", branch)
    assert not project.git("status", "--porcelain", "--", *paths)
    return [(project.repo / path).read_text() for path in paths]
