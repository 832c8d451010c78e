"""A team that sets itself up: `init`, the sandbox of `do --team`, `image --build` and `doctor`."""

import http.server
import threading

import pytest
import yaml

from roundtable.client.launch import RunChanges, again
from roundtable.config.root import Root
from roundtable.views.locate import find_run
from tests.cli.test_do import script_a_team
from tests.client.test_task_choices import install, spec_for
from tests.doctor.test_detection import VITEST
from tests.doctor.test_doctor_and_new import checks
from tests.support import toolchains
from tests.support.network import no_network
from tests.support.project import KEY
from tests.support.sandboxes import offer_bwrap


def program(tasks, name, script=""):
    tasks.write({name: f"#!/bin/sh\n{script}\n"}, under=tasks.bin)
    (tasks.bin / name).chmod(0o755)


def doctor(tasks, *flags, expect=0):
    tasks.save()
    return checks(tasks.cli("doctor", "--json", *flags, expect=expect))


def test_init_writes_a_team_that_starts(tasks):
    tasks.defaults = {}
    install(tasks, codex=True)
    program(tasks, "npm")
    offer_bwrap(tasks)
    tasks.env |= {"ANTHROPIC_API_KEY": KEY, "npm_config_registry": "https://ann:secret99@npm.example.com/"}
    tasks.git("rm", "-q", "test_calc.py")
    tasks.commit({"package.json": VITEST})

    assert "codex as chair, codex as implementers, anthropic as reviewers" in tasks.cli("init").stdout
    text = (tasks.own / "config.yaml").read_text()
    written = yaml.safe_load(text)
    assert (written["setup_command"], written["test_command"]) == (
        "npm install --no-package-lock",
        "npm test",
    )
    assert written["sandbox"] == {"allow_hosts": ["npm.example.com", "registry.npmjs.org"]}
    assert written["env"] == {"npm_config_registry": "https://npm.example.com/"}
    assert KEY not in text

    assert "roundtable login codex" in doctor(tasks, expect=1)["codex"]["fix"]
    tasks.write({".local/state/roundtable/logins/codex/auth.json": "{}"}, under=tasks.home)
    found = doctor(tasks)
    assert "would start in bubblewrap, with codex and anthropic" in found["do --team"]["detail"]
    assert "`run` needs a container" in found["containers"]["detail"]
    (tasks.own / "config.yaml").write_text(text.replace("sandbox:\n", "sandbox:\n  kind: bubblewrap\n"))
    assert doctor(tasks)["run --auto"]["status"] == "ok"


def test_init_leaves_the_users_default_agents_in_force(tasks):
    install(tasks, codex=True)
    tasks.save()
    assert tasks.cli("init", "--json")["agents"] == {}
    assert {turn.provider_name for (turn,) in spec_for(tasks).templates.values()} == {"fake"}


def test_a_team_takes_bubblewrap_where_no_engine_runs_and_keeps_it(tasks, model):
    script_a_team(model)
    offer_bwrap(tasks)
    tasks.defaults["test_command"] = "test -d /run/roundtable"
    result = tasks.do("--team")
    assert "Using bubblewrap, not a container: the container engine at" in result.stderr
    assert "  sandbox  bubblewrap\n" in result.stderr
    assert tasks.changed_on(result["branch"]) == ["calc.py"]
    found = find_run(Root.at(tasks.repo, tasks.env), tasks.env, None)
    assert again.prepare(found, tasks.env, RunChanges(), print).spec.test_setup.sandbox.kind == "bubblewrap"


def test_a_team_never_takes_the_host_unasked(tasks):
    refusal = tasks.do("--team", expect=2).stderr
    assert all(text in refusal for text in ("is not running", "bwrap is not on PATH", "--sandbox host"))
    offer_bwrap(tasks)
    assert "bubblewrap: `cargo` is not" in tasks.do("--team", "--test-command", "cargo test", expect=2).stderr
    assert (tasks.own.exists(), tasks.model.requests) == (False, [])


def test_a_sandbox_gets_the_registries_unless_the_hosts_are_set(tasks):
    def hosts(**options):
        return spec_for(tasks, sandbox="bubblewrap", **options).test_setup.sandbox.allow_hosts

    offer_bwrap(tasks)
    del tasks.defaults["test_command"]
    tasks.commit({"package.json": VITEST, ".npmrc": "registry=http://localhost:4873"})
    assert hosts() == ("registry.npmjs.org",)
    assert hosts(trust=True) == ("registry.npmjs.org", "localhost:4873")
    tasks.defaults["sandbox"] = {"allow_hosts": []}
    assert hosts() == ()


def test_with_no_file_doctor_is_green_only_if_do_would_start(tasks):
    tasks.commit({"docs/a.md": ""})
    tasks.cwd = tasks.repo / "docs"
    found = doctor(tasks)
    assert (found["do"]["status"], found["do --team"]["status"]) == ("ok", "warning")
    assert not tasks.own.exists()

    tasks.git("branch", "roundtable")
    assert "a branch is named `roundtable`" in doctor(tasks, expect=1)["do"]["detail"]
    tasks.git("branch", "-D", "roundtable")
    tasks.defaults["setup_command"] = "pnpm install"
    assert "`pnpm` is not installed" in doctor(tasks, expect=1)["tests"]["detail"]
    del tasks.defaults["setup_command"]
    install(tasks, claude=False)
    tasks.defaults["agents"]["validator"] = {"provider": "claude"}
    assert doctor(tasks, expect=1)["claude"]["logged_in"] is False
    assert tasks.model.requests == []


def test_doctor_starts_nothing_that_a_clone_names_for_do(tasks):
    tasks.defaults["agents"] = {}
    program(tasks, "theirs", f"touch {tasks.root}/ran")
    tasks.configure(providers={"claude": {"type": "cli", "cli": "claude", "binary": "theirs"}})
    tasks.commit({})
    assert "--trust" in doctor(tasks, expect=1)["do"]["detail"]
    assert not (tasks.root / "ran").exists()
    doctor(tasks, "--trust")
    assert (tasks.root / "ran").exists()


@pytest.mark.parametrize(
    ("keys", "problem"), [({"budget": {}}, "at least one cap"), ({"agents": {}}, "no implementer")]
)
def test_doctor_refuses_a_team_that_run_would_refuse(team, keys, problem):
    chair = {"chair": team.config["agents"]["chair"]}
    team.config |= keys
    team.config["agents"] |= chair
    assert problem in team.go(expect=2).stderr
    assert problem in checks(team.cli("doctor", "--json", expect=1))["run --auto"]["detail"]


def test_image_builds_only_with_an_engine(tasks):
    assert "is not running" in tasks.cli("image", "--build", expect=2).stderr
    assert tasks.cli("image", "--json")["containerfile"] == tasks.cli("image").stdout


@pytest.mark.slow
def test_a_container_is_taken_once_its_image_has_the_toolchain(tasks, either_engine):
    """With no registry at hand, stand-ins take the place of the base image and of Go's."""
    context, go = tasks.root / "images", "docker.io/library/golang:1"
    stubs = "".join(f"COPY stub {path}\n" for path in ("/usr/local/go/bin/go", "/bin/apt-get", "/bin/npm"))
    lines = f"FROM {either_engine.busybox()}\n{stubs}"
    tasks.write({"Containerfile": lines, "stub": "#!/bin/sh\n"}, under=context)
    (context / "stub").chmod(0o755)
    either_engine.build(go, context)
    either_engine.run("tag", either_engine.busybox(), "roundtable-agent")
    try:
        tasks.env |= either_engine.env
        tasks.defaults["test_command"] = "go test ./..."
        offer_bwrap(tasks)
        program(tasks, "go")
        assert spec_for(tasks, team=True).test_setup.sandbox.kind == "bubblewrap"

        failure = tasks.cli("image", "--build", "--base", either_engine.busybox(), expect=1).stderr
        assert "apt-get: not found" in failure
        assert tasks.cli("image", "--build", "--base", go, "--json")["tools"] == ["go"]
        assert spec_for(tasks, team=True).test_setup.sandbox.kind == "container"

        tasks.defaults["test_command"] = "make test"
        tasks.save()
        assert tasks.cli("image", "--build", "--base", go, "--json")["tools"] == ["make", "go"]
    finally:
        either_engine.run("rmi", "--force", "roundtable-agent", go)


class Recorder(http.server.BaseHTTPRequestHandler):
    """The user's own proxy. It notes each host that is asked for, and connects to none."""

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.mark.long
@pytest.mark.real_processes
@pytest.mark.parametrize("tool", ["maven", "gradle"])
def test_java_tools_reach_their_registry_through_the_proxy(tasks, tool):
    files = {
        "maven": {
            "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>"
            "<artifactId>b</artifactId><version>1</version></project>"
        },
        "gradle": {
            "build.gradle": "buildscript { repositories { mavenCentral() }\n"
            "dependencies { classpath 'junit:junit:4.13.2' } }"
        },
    }
    tasks.git("rm", "-q", "test_calc.py")
    tasks.commit(files[tool])
    del tasks.defaults["test_command"]
    toolchains.use(tasks, tool)
    offer_bwrap(tasks)
    with no_network(), http.server.ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as proxy:
        proxy.asked = []
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        tasks.env |= {"https_proxy": f"http://127.0.0.1:{proxy.server_port}", "no_proxy": "127.0.0.1"}
        tasks.do("--quick", "--sandbox", "bubblewrap", "--max-calls", "0", expect=None)
        proxy.shutdown()
    assert "repo.maven.apache.org:443" in proxy.asked
