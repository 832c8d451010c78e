import pytest

from roundtable.checks.shell import Shell
from roundtable.config.schema import Tooling
from roundtable.core.secrets import Redactor
from roundtable.executors import local
from roundtable.sandbox import SandboxConfig
from roundtable.workspace.source import locate
from roundtable.workspace.workspace import Workspace


@pytest.fixture
def suite(project):
    """A function that commits some files and runs a test command on them, always in the same workspace."""
    project.git("rm", "-q", "calc.py", "test_calc.py")
    (folder := project.root / "a run's folder").mkdir()
    source = locate(project.repo, project.env)
    place = {"run_folder": folder, "path": project.root / "workspace"}
    workspace = Workspace(run_id="r", source=source, env=project.env, **place)

    def run(command, files=None, only=(), sandbox=SandboxConfig(), **keys):
        if files:
            project.commit(files)
        commit = project.git("rev-parse", "HEAD").strip()
        if not workspace.path.exists():
            workspace.create(commit)
        redact = Redactor({"hunter2-hunter2": "PASSWORD"})
        shell = Shell(
            workspace, project.env | keys.get("env", {}), None, redact, lambda: None, sandbox=sandbox
        )
        result = local.test(Tooling(test_command=command, **keys), shell, commit, commit, only)
        print(result.output)
        assert not (folder / "test-report").exists()
        assert not project.git("status", "--porcelain")
        return result

    return run
