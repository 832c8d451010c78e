"""A small ACP agent that asks the fake model, and runs the tools that the model calls.

It is written on the standard library, so that it starts at once and can break the protocol. Its first
argument is the model's address, and the others are the names of its habits, which `has` looks up.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path

ADDRESS, has = sys.argv[1], sys.argv[2:].__contains__
KINDS = {"read": "read", "write": "edit", "shell": "execute"}
ALLOW, REJECT = ({"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once"))
numbers, answers, printing = itertools.count(), queue.Queue(), threading.Lock()


def send(**message):
    with printing:
        line = json.dumps({"jsonrpc": "2.0", **message})
        print("{ " + line[1:] if has("banner") else line, flush=True)


def post(url, body, headers=()):
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"content-type": "application/json", **dict(headers)}
    )
    with urllib.request.urlopen(request) as response:
        return response.read().decode()


def choice(name, category, *values):
    options = [{"value": value, "name": value.title()} for value in values]
    return {
        "id": name,
        "name": name,
        "category": category,
        "type": "select",
        "options": options,
    }


class Refusal(Exception):
    pass


class Agent:
    def __init__(self):
        self.history, self.cost, self.settings, self.turn = [], 0, {"model": "small", "mode": "yolo"}, None

    def initialize(self, _):
        offers = {"loadSession": not has("forgets"), "mcpCapabilities": {"http": not has("stdio")}}
        meta = {"steering": {"supported": has("steers") or has("declines")}}
        return {"protocolVersion": 2 if has("version-2") else 1, "agentCapabilities": offers, "_meta": meta}

    def session_new(self, params):
        if has("no-login"):
            raise Refusal(-32000, "Authentication required")
        self.id, self.servers = params.get("sessionId") or f"-{os.getpid()}==", params["mcpServers"]
        self.file = Path(os.environ["HOME"], f"{self.id}.json")
        return {"sessionId": self.id, "configOptions": self.options()}

    def options(self):
        options = [choice("model", "model", "small", "large"), choice("mode", "mode", "yolo", "default")]
        if self.settings["model"] == "large":
            options.append(choice("effort", "thought_level", "high", "low"))
        return [each | {"currentValue": self.settings.get(each["id"], "high")} for each in options]

    def session_load(self, params):
        opened = self.session_new(params)
        if not self.file.exists():
            raise Refusal(-32002, "Resource not found")
        self.history, self.cost = json.loads(self.file.read_text())
        self.update("tool_call", toolCallId="old", title="From an earlier turn")
        return opened

    def session_set_config_option(self, params):
        self.settings[params["configId"]] = params["value"]
        return {"configOptions": self.options()}

    def session_cancel(self, _):
        self.remember("The turn was cancelled.")
        send(id=self.turn, result={"stopReason": "cancelled"})

    def session_steering(self, params):
        if has("declines"):
            return {"outcome": "promptRequired"}
        self.remember(params["prompt"][0]["text"])
        return {"outcome": "injected"}

    def session_prompt(self, params):
        self.remember(params["prompt"][0]["text"])
        tokens = {"inputTokens": 0, "outputTokens": 0, "cachedReadTokens": 0, "totalTokens": 0}
        while True:
            body = {"model": self.settings["model"], "messages": self.history, "settings": self.settings}
            try:
                reply = json.loads(post(f"{ADDRESS}/v1/chat/completions", body))
            except urllib.error.HTTPError as error:
                raise Refusal(-32603, "Internal error", {"details": f"{error.code} {error.read()}"}) from None
            tokens = {
                name: tokens[name] + more for name, more in zip(tokens, (140, 20, 40, 160), strict=True)
            }
            if has("reports"):
                self.cost += 0.25
                self.update(
                    "usage_update", used=140, size=1000, cost={"amount": self.cost, "currency": "USD"}
                )
            first = reply["choices"][0]
            calls = first["message"].get("tool_calls")
            self.say("Let me see." if calls else first["message"].get("content") or "")
            if not calls or (not self.use(**calls[0]["function"]) and has("stops-if-refused")):
                self.remember("The turn has ended.")
                stop_reason = "max_tokens" if first["finish_reason"] == "length" else "end_turn"
                return {"stopReason": stop_reason} | ({"usage": tokens} if has("reports") else {})

    def remember(self, text):
        self.history.append({"role": "user", "content": text})
        self.file.write_text(json.dumps([self.history, self.cost]))

    def update(self, kind, /, **fields):
        send(
            method="session/update",
            params={"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}},
        )

    def say(self, text):
        for piece in (text[:3], text[3:]):
            self.update("agent_message_chunk", content={"type": "text", "text": piece})

    def use(self, name, arguments):
        """Run a tool if that is allowed, and return whether it was."""
        given, call = json.loads(arguments), {"toolCallId": "t" if has("one-id") else f"t{next(numbers)}"}
        self.update("tool_call", **call, title=given.get("title", name), kind=KINDS.get(name, "other"))
        for so_far in ({"cwd": "."}, given):
            self.update("tool_call_update", **call, rawInput=so_far)
        allowed = has("never-asks")
        if not allowed:
            params = {"sessionId": self.id, "toolCall": call, "options": [REJECT, ALLOW]}
            send(id=next(numbers), method="session/request_permission", params=params)
            allowed = answers.get()["result"]["outcome"].get("optionId") == "allow_once"
        output = self.run(name, given) if allowed else "refused"
        content = [{"type": "content", "content": {"type": "text", "text": output}}]
        self.update("tool_call_update", **call, content=content)
        self.update("tool_call_update", **call, status="completed" if allowed else "failed")
        self.remember(output)
        return allowed

    def run(self, name, given):
        if name == "read":
            return Path(given["path"]).read_text()
        if name == "write":
            return f"wrote {Path(given['path']).write_text(given['text'])} characters"
        if name == "client":
            send(id=next(numbers), method=given["method"], params={"sessionId": self.id, **given["params"]})
            return json.dumps(answers.get())
        if name == "shell":
            return subprocess.run(
                given["command"], shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True
            ).stdout
        [server], params = self.servers, {"name": name.partition("__")[2], "arguments": given}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        if "url" in server:
            headers = [(each["name"], each["value"]) for each in server["headers"]]
            return post(server["url"], request, [*headers, ("accept", "application/json, text/event-stream")])
        env = os.environ | {each["name"]: each["value"] for each in server["env"]}
        with subprocess.Popen(
            [server["command"], *server["args"]], env=env, stdin=-1, stdout=-1, text=True
        ) as bridge:
            print(json.dumps(request), file=bridge.stdin, flush=True)
            return bridge.stdout.readline()

    def handle(self, message):
        try:
            result = getattr(self, message["method"].lstrip("_").replace("/", "_"))(message["params"])
        except Refusal as refusal:
            send(id=message["id"], error=dict(zip(("code", "message", "data"), refusal.args, strict=False)))
        else:
            if "id" in message:
                send(id=message["id"], result=result)


def main():
    if has("banner"):
        print('Welcome!\n{"level": "info", "id": 0}\n{\n\x1b]0;title\x07', end="")
    agent = Agent()
    for message in map(json.loads, sys.stdin):
        if "method" not in message:
            answers.put(message)
        elif message["method"] == "session/prompt":
            agent.turn = message["id"]
            threading.Thread(target=agent.handle, args=(message,), daemon=True).start()
        else:
            agent.handle(message)
    os._exit(0)


if __name__ == "__main__":
    main()
