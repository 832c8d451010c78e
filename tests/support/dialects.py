"""The format of a prompt, a reply and an error in each vendor's API."""

import itertools
import json

JSON, EVENTS = "application/json", "text/event-stream"
_ids = itertools.count(1)


def is_cache_point(block):
    return isinstance(block, dict) and bool({"cache_control", "prompt_cache_breakpoint"} & block.keys())


def strings(value):
    """Find all the text in a request's messages, however it is nested."""
    if isinstance(value, list) and any(map(is_cache_point, value)) and all("text" in each for each in value):
        return "".join(block["text"] for block in value)  # one text, in blocks
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("role", "type")]
    if isinstance(value, list):
        return "\n".join(filter(None, map(strings, value)))
    return value if isinstance(value, str) else ""


def pieces(reply):
    if reply.endless:
        yield from itertools.repeat("on and on " * 20)
    half = len(reply.text) // 2
    yield reply.text[:half]
    if reply.halfway:
        reply.halfway.released.wait()
    yield reply.text[half:]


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
                "message": self._message(reply, reply.parts or reply.text),
                "finish_reason": self._finish(reply),
            }
            whole = head | {"object": "chat.completion", "choices": [choice], "usage": self._usage(reply)}
            return JSON, [json.dumps(whole)]
        events = (head | {"object": "chat.completion.chunk"} | chunk for chunk in self._chunks(reply))
        return EVENTS, itertools.chain(data_events(events), ["data: [DONE]\n\n"] if reply.finish else [])

    def _chunks(self, reply):
        if reply.thinking:
            yield {"choices": [{"index": 0, "delta": {"reasoning_content": reply.thinking}}]}
        for piece in [""] if reply.tool else [[part] for part in reply.parts or []] or pieces(reply):
            yield {"choices": [{"index": 0, "delta": self._message(reply, piece)}]}
        if reply.finish:
            yield {"choices": [{"index": 0, "delta": {}, "finish_reason": self._finish(reply)}]}
            yield {"choices": [], "usage": self._usage(reply)}

    def _message(self, reply, text):
        if reply.tool:
            function = {"name": reply.tool[0], "arguments": json.dumps(reply.tool[1])}
            call = {"index": 0, "id": f"call_{next(_ids)}", "type": "function", "function": function}
            return {"role": "assistant", "tool_calls": [call]}
        return {"role": "assistant", "refusal" if reply.finish == "refusal" else "content": text}

    def _finish(self, reply):
        return "tool_calls" if reply.tool else "stop" if reply.finish in (None, "refusal") else reply.finish

    def _usage(self, reply):
        if not reply.usage:
            return None
        uncached, output, cached = reply.usage
        return {
            "prompt_tokens": uncached + cached,
            "completion_tokens": output,
            "total_tokens": uncached + cached + output,
            "prompt_tokens_details": {"cached_tokens": cached},
            **reply.extra_usage,
        }


def named_events(events):
    return (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Messages:
    path = "/v1/messages"

    def prompt(self, body):
        return strings(body["messages"])

    def error(self, error):
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(error.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": error.message, **error.extra}}

    def respond(self, reply, body, path):
        return EVENTS, named_events(self._events(reply, body))

    def _events(self, reply, body):
        uncached, output, cached = reply.usage or (0, 0, 0)
        usage = {"input_tokens": uncached, "cache_read_input_tokens": cached, "output_tokens": min(output, 1)}
        message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": body["model"]}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        if reply.tool:
            block = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": reply.tool[0], "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(reply.tool[1])}]
        else:
            block, deltas = (
                {"type": "text", "text": ""},
                ({"type": "text_delta", "text": text} for text in pieces(reply)),
            )
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        if reply.thinking:
            deltas = [{"type": "thinking_delta", "thinking": reply.thinking}, *deltas]
        for delta in deltas:
            yield {"type": "content_block_delta", "index": 0, "delta": delta}
        if reply.finish:
            stop = (
                "tool_use"
                if reply.tool
                else {"stop": "end_turn", "length": "max_tokens"}.get(reply.finish, reply.finish)
            )
            yield {"type": "content_block_stop", "index": 0}
            yield {
                "type": "message_delta",
                "delta": {"stop_reason": stop},
                "usage": {"output_tokens": output},
            }
            yield {"type": "message_stop"}


class Responses:
    path = "/responses"
    error = ChatCompletions.error

    def prompt(self, body):
        return strings(body["input"])

    def respond(self, reply, body, path):
        return EVENTS, named_events(self._events(reply))

    def _events(self, reply):
        response = {"id": f"resp_{next(_ids)}"}
        yield {"type": "response.created", "response": response}
        yield {"type": "response.output_item.done", "item": self._item(reply)}
        if reply.finish:
            uncached, output, cached = reply.usage or (0, 0, 0)
            usage = {
                "input_tokens": uncached + cached,
                "input_tokens_details": {"cached_tokens": cached},
                "output_tokens": output,
                "total_tokens": uncached + cached + output,
            }
            if reason := {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.finish):
                response["incomplete_details"] = {"reason": reason}
            kind = "response.incomplete" if reason else "response.completed"
            yield {"type": kind, "response": response | {"usage": usage}}

    def _item(self, reply):
        if not reply.tool:
            content = [{"type": "output_text", "text": reply.text}]
            return {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": content}
        name, arguments = reply.tool
        call = {"name": name, "call_id": f"call_{next(_ids)}"}
        if isinstance(arguments, str):  # a tool that takes free text
            return call | {"type": "custom_tool_call", "input": arguments}
        return call | {"type": "function_call", "arguments": json.dumps(arguments)}


class GenerateContent:
    path = ":streamGenerateContent"

    def prompt(self, body):
        return strings(body["contents"])

    def error(self, error):
        status = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}.get(error.status, "UNKNOWN")
        return {"error": {"code": error.status, "message": error.message, "status": status, **error.extra}}

    def respond(self, reply, body, path):
        return EVENTS, data_events(self._chunks(reply))

    def _chunks(self, reply):
        call = reply.tool and [{"functionCall": {"name": reply.tool[0], "args": reply.tool[1]}}]
        if reply.thinking:
            yield {"candidates": [{"content": {"parts": [{"text": reply.thinking, "thought": True}]}}]}
        for part in call or ({"text": text} for text in pieces(reply)):
            yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
        if reply.finish:
            finish = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}.get(
                reply.finish, reply.finish
            )
            last = {
                "candidates": [
                    {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": finish}
                ]
            }
            if finish == "CONTINUATION":
                last["candidates"][0]["continuationToken"] = "bW9yZQ=="
            if reply.usage:
                uncached, output, cached = reply.usage
                last["usageMetadata"] = {
                    "promptTokenCount": uncached + cached,
                    "cachedContentTokenCount": cached,
                    "candidatesTokenCount": output - output // 4,
                    "thoughtsTokenCount": output // 4,
                    "totalTokenCount": uncached + cached + output,
                }
            yield last


class OllamaChat:
    path = "/api/chat"

    def prompt(self, body):
        return strings(body["messages"])

    def error(self, error):
        return {"error": error.message}

    def respond(self, reply, body, path):
        lines = self._lines(reply)
        return "application/x-ndjson", (json.dumps({"model": body["model"]} | line) + "\n" for line in lines)

    def _lines(self, reply):
        if reply.thinking:
            yield {"message": {"role": "assistant", "thinking": reply.thinking}, "done": False}
        for text in pieces(reply):
            yield {"message": {"role": "assistant", "content": text}, "done": False}
        if reply.finish:
            counts = dict(zip(("prompt_eval_count", "eval_count"), reply.usage or (), strict=False))
            yield {
                "message": {"role": "assistant", "content": ""},
                "done": True,
                "done_reason": reply.finish,
                **counts,
            }


DIALECTS = [ChatCompletions(), Messages(), Responses(), GenerateContent(), OllamaChat()]


def spoken_at(path):
    return next((dialect for dialect in DIALECTS if path.partition("?")[0].endswith(dialect.path)), None)
