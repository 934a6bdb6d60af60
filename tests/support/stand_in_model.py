"""A scripted model on loopback, and the environment that points Claude Code and Codex at it."""

import itertools
import json
import os
from dataclasses import dataclass

from werkzeug import Request, Response

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10

_CODEX_CONFIG = """\
model = "stand-in"
model_provider = "stand-in"
check_for_update_on_startup = false

[model_providers.stand-in]
name = "stand-in"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false
apps = false
"""


@dataclass
class ToolCall:
    name: str
    input: dict


class StandInModel:
    """A WSGI app that streams Anthropic's Messages API and OpenAI's Responses API.

    `script(body)` gets each request's JSON, and returns the reply: text or a `ToolCall`.
    """

    def __init__(self, script):
        self.script, self.requests, self._ids = script, [], itertools.count(1)

    def __call__(self, environ, start_response):
        request = Request(environ)
        stream = {"/v1/messages": _messages, "/v1/responses": _responses}.get(request.path)
        if stream is None or request.method != "POST":
            return Response("{}", 404, mimetype="application/json")(environ, start_response)
        self.requests.append(body := json.loads(request.data))
        events = stream(self.script(body), next(self._ids))
        text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        return Response(text, mimetype="text/event-stream")(environ, start_response)


def in_turn(*replies):
    """Returns a script that gives these replies in order, and then ends every turn."""
    left = iter(replies)
    # A request without tools is the agent's own housekeeping, such as choosing a title.
    return lambda body: next(left, "Done.") if body.get("tools") else "Done."


def agent_environment(home, url):
    """Returns variables with which either agent uses only `home` and the model at `url`."""
    (home / ".codex").mkdir(parents=True, exist_ok=True)
    (home / ".codex/config.toml").write_text(_CODEX_CONFIG.format(url=url))
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "made-up",
        "OPENAI_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
        "DO_NOT_TRACK": "1",
    }


def _messages(reply, number):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    if isinstance(reply, ToolCall):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": reply.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.input)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    stop = "tool_use" if isinstance(reply, ToolCall) else "end_turn"
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "stand-in"}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(reply, number):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    if isinstance(reply, ToolCall):
        call = {"call_id": f"call_{number}", "name": reply.name}
        item = {"type": "function_call", "arguments": json.dumps(reply.input)} | call
    else:
        content = [{"type": "output_text", "text": reply}]
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]
