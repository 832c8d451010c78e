"""Where a container's temporary folders go, and when they are removed."""

import os

import pytest

from roundtable.config.placement import Sandbox
from roundtable.core.errors import ConfigError
from roundtable.sandbox import sandbox_config, scratch_folder
from roundtable.store.project_folder import ProjectFolder


def container_of(project):
    return sandbox_config(Sandbox(), "container", project.env, ProjectFolder(project.folder))


@pytest.mark.parametrize("then", ["clean", "another job"])
def test_a_killed_jobs_folder_is_removed_and_a_running_jobs_is_kept(table, then):
    jobs = table.home / ".local/state/roundtable/jobs"
    with scratch_folder(container_of(table)) as running:
        table.write({"killed/lock": "", "killed/shown/stdin": "a prompt"}, under=jobs)
        if then == "clean":
            table.cli("clean")
        else:
            with scratch_folder(container_of(table)):
                pass
        assert list(jobs.iterdir()) == [running.parent]
    assert list(jobs.iterdir()) == []


def test_a_job_needs_no_home_folder_that_can_be_written_to(project):
    project.env["HOME"] = os.devnull
    with scratch_folder(container_of(project)) as folder:
        assert list(folder.iterdir()) == []
    assert not folder.exists()


def test_a_user_with_no_home_and_no_account_is_told_to_set_home(project, monkeypatch):
    del project.env["HOME"]
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with pytest.raises(ConfigError, match="HOME is not set"):
        container_of(project)
