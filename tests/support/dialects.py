"""How each vendor's API puts a prompt, a reply and an error."""

import itertools
import json

JSON, EVENTS = "application/json", "text/event-stream"


def strings(value):
    """All the text in a request's messages, however it is nested."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("role", "type")]
    if isinstance(value, list):
        return "\n".join(filter(None, map(strings, value)))
    return value if isinstance(value, str) else ""


def pieces(reply):
    half = len(reply.text) // 2
    return itertools.repeat("on and on " * 20) if reply.endless else [reply.text[:half], reply.text[half:]]


def data_events(events):
    return (f"data: {json.dumps(event)}\n\n" for event in events)


class ChatCompletions:
    path = "/chat/completions"

    def prompt(self, body):
        return strings(body["messages"])

    def error(self, error):
        return {"error": {"message": error.message, "type": "error", **error.extra}}

    def respond(self, reply, body, path):
        head = {"id": "c1", "created": 1, "model": body["model"]}
        if reply.whole or not body.get("stream"):
            choice = {
                "index": 0,
                "message": self._message(reply, reply.text),
                "finish_reason": self._finish(reply),
            }
            whole = head | {"object": "chat.completion", "choices": [choice], "usage": self._usage(reply)}
            return JSON, [json.dumps(whole)]
        events = (head | {"object": "chat.completion.chunk"} | chunk for chunk in self._chunks(reply))
        return EVENTS, itertools.chain(data_events(events), ["data: [DONE]\n\n"] if reply.finish else [])

    def _chunks(self, reply):
        for piece in [""] if reply.tool else pieces(reply):
            yield {"choices": [{"index": 0, "delta": self._message(reply, piece)}]}
        if reply.finish:
            yield {"choices": [{"index": 0, "delta": {}, "finish_reason": self._finish(reply)}]}
            yield {"choices": [], "usage": self._usage(reply)}

    def _message(self, reply, text):
        if reply.tool:
            function = {"name": reply.tool[0], "arguments": json.dumps(reply.tool[1])}
            call = {"index": 0, "id": "call_1", "type": "function", "function": function}
            return {"role": "assistant", "tool_calls": [call]}
        return {"role": "assistant", "refusal" if reply.finish == "refusal" else "content": text}

    def _finish(self, reply):
        return "tool_calls" if reply.tool else "length" if reply.finish == "length" else "stop"

    def _usage(self, reply):
        if not reply.usage:
            return None
        uncached, output, cached = reply.usage
        return {
            "prompt_tokens": uncached + cached,
            "completion_tokens": output,
            "total_tokens": uncached + cached + output,
            "prompt_tokens_details": {"cached_tokens": cached},
        }


DIALECTS = [ChatCompletions()]


def spoken_at(path):
    return next((dialect for dialect in DIALECTS if path.partition("?")[0].endswith(dialect.path)), None)
