"""A job as it is packed by the coordinator and done on a node, with no Ray between them."""

import pytest

from roundtable.config.cluster import JobConfig
from roundtable.config.placement import Sandbox
from roundtable.config.provider import Provider
from roundtable.config.schema import Agent, Tooling
from roundtable.core.secrets import Redactor
from roundtable.executors.ray.coordinator import _JobBuilder
from roundtable.executors.ray.messages import Answer, Job, Run
from roundtable.executors.ray.node import NodeJob
from roundtable.journal.budget import Allowance
from roundtable.providers.turn import Turn
from roundtable.workspace.copies import secrets_among
from roundtable.workspace.source import locate
from roundtable.workspace.workspace import Workspace


class Sender:
    def __init__(self, project, repo=None, name="run", copies=(), **tooling):
        self.workspace = Workspace(
            run_id=name,
            run_folder=project.root / name,
            path=project.root / f"{name}-tree",
            source=locate(repo or project.repo, project.env),
            borrowed=list(copies),
            env=project.env,
        )
        self.workspace.run_folder.mkdir()
        self.workspace.initialise()
        self.nodes_env, self._redact = (
            dict(project.env),
            Redactor(secrets_among(self.workspace.source, copies)),
        )
        self._recipe = JobConfig(
            sandbox=Sandbox(kind="host"), tooling=Tooling(**tooling), copies=list(copies), key_names=[]
        )

    @property
    def head(self):
        return self.workspace.objects.commit_id("HEAD")

    def run(self, command):
        result = self._send(Run(command=command, since=self.head), set_up_at=self.head)
        assert result["exit_status"] == 0, result
        return result["output"]

    def read(self, script):
        provider = Provider(type="cli", cli="generic", command=["sh", "-c", script])
        turn = Turn(
            provider_name="p",
            provider=provider,
            agent=Agent(provider="p"),
            model="",
            mode="read",
            env={},
            prompt=["?"],
        )
        result = self._send(Answer(turn=turn, allowance=Allowance()), set_up_at=None)
        assert not result["failure"]
        return result["text"].strip()

    def _send(self, work, set_up_at):
        load = _JobBuilder(self.workspace, self._recipe, self._redact, self.head, set_up_at, None)
        job = self._redact.everywhere(load.job(work).model_dump(mode="json"))
        node_job = NodeJob(Job.model_validate(job), self.nodes_env)
        self.payload = load.payload(node_job.cache_state("node"))
        return node_job.work(self.payload).value


@pytest.fixture(autouse=True)
def ignoring(project):
    project.commit({".gitignore": "conf\nmade\n.venv\n"})


def test_the_password_of_an_address_in_a_copied_folder_is_the_nodes(project):
    project.write({"conf/.env.test": "DATABASE_URL=postgres://app:ours-12345@db/app\n"})
    sender = Sender(project, copies=["conf"])
    sender.nodes_env["DATABASE_URL"] = "postgres://app:theirs-12345@db/app"
    sender.run('grep -qx "DATABASE_URL=$DATABASE_URL" conf/.env.test')
    assert "ours-12345" not in repr(sender.payload)


def test_set_up_is_done_again_after_a_reader_has_spoilt_it(project):
    sender = Sender(project, setup_command="echo 1 > made")
    sender.run("true")
    for script in ("echo 22 > made; echo Spoilt.", "echo Read."):
        sender.read(script)
    assert sender.run("cat made") == "1\n"


@pytest.mark.parametrize(
    ("set_up", "is_its_own"), [("python -m venv --without-pip .venv", True), ("true", False)]
)
def test_a_python_in_the_checkout_is_the_one_that_set_up_makes_if_it_does(project, set_up, is_its_own):
    sender = Sender(project, python=str(project.repo / ".venv/bin/python"), setup_command=set_up)
    assert sender.run("python -c 'import sys; print(sys.executable)'").startswith(".venv/") == is_its_own


def test_a_shallow_clone_may_be_deepened_between_runs(project):
    project.git("tag", "v1", "HEAD^")
    project.git("clone", "-q", "--depth=1", f"file://{project.repo}", clone := project.root / "clone")
    assert Sender(project, clone).run("git rev-list --count HEAD") == "1\n"
    project.git("fetch", "-q", "--unshallow", "--tags", cwd=clone)
    assert Sender(project, clone, "again").run("git describe --tags").startswith("v1-1-")


def test_a_reader_has_a_submodule_as_it_is_pinned_now(project):
    (library := project.root / "library").mkdir()
    project.git("init", "-q", cwd=library)
    project.commit({"version": "1"}, under=library)
    project.git("submodule", "add", "-q", "../library")
    project.commit({})
    sender = Sender(project)
    assert sender.read("cat library/version") == "1"
    project.commit({"version": "2"}, under=project.repo / "library")
    project.commit({})
    assert sender.read("cat library/version") == "2"
