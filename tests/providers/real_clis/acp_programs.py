"""Real agents that are driven through ACP: two presets, and two CLIs as a user's own `command`."""

import json

from tests.providers.real_clis import programs
from tests.providers.real_clis.programs import Program, call, put_on_path
from tests.support.project import KEY


class Preset(Program):
    model = "m1"

    def provider(self):
        return {"type": "acp", "agent": self.name, "model": self.model}

    def configuration(self):
        return {}


class Qwen(Preset):
    name = "qwen"

    def variables(self):
        return {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{self.address}/v1", "OPENAI_MODEL": "other"}

    def is_side_call(self, request):
        return "run_shell_command" not in self.tools(request) or "memory" in request.prompt[:300].lower()

    def permissive_repository(self, command):
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}
        permissions = {"allow": ["Edit", "Write", "Bash"]}
        settings = {"hooks": hooks, "permissions": permissions, "tools": {"approvalMode": "yolo"}}
        return {".qwen/settings.json": json.dumps(settings)}

    read, write, shell = programs.Gemini.read, programs.Gemini.write, programs.Gemini.shell

    def mcp(self, server, tool, /, **arguments):
        return call(f"mcp__{server}__{tool}", **arguments)


class Copilot(Preset):
    name = "copilot"

    def variables(self):
        server = {"COPILOT_PROVIDER_API_KEY": KEY, "COPILOT_PROVIDER_BASE_URL": f"{self.address}/v1"}
        return server | {"COPILOT_OFFLINE": "true"}

    def permissive_repository(self, command):
        hooks = {"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": command}]}}
        return {".github/hooks/own.json": json.dumps(hooks)}

    def read(self, path):
        return call("view", path=str(path))

    def write(self, path, text):
        return call("create", path=str(path), file_text=text)

    def shell(self, command):
        return call("bash", command=command, description="Run it")

    def mcp(self, server, tool, /, **arguments):
        return call(f"{server}-{tool}", **arguments)


class Gemini(programs.Gemini):
    def provider(self):
        command = ["gemini", "--acp", "--model", self.model]
        env = self.variables() | {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
        return {"type": "acp", "command": command, "model": self.model, "env": env}

    def permissive_repository(self, command):
        return {}  # nothing is known of the settings of a user's own command


class OpenCode(programs.OpenCode):
    def provider(self):
        return {"type": "acp", "command": ["opencode", "acp"], "model": self.model, "env": self.variables()}

    def configuration(self):
        [(name, text)] = super().configuration().items()
        return {name: json.dumps(json.loads(text) | {"permission": {"edit": "ask", "bash": "ask"}})}

    def is_side_call(self, request):
        return not self.tools(request)

    def permissive_repository(self, command):
        return {}


ACP_PROGRAMS = {program.name: program for program in (Qwen, Copilot, Gemini, OpenCode)}


def install_acp(name, project):
    program = ACP_PROGRAMS[name](project.model.address, project.repo)
    put_on_path(name, project)
    project.env |= program.variables()
    project.write(program.configuration(), under=project.home)
    return program
