"""A scripted model on loopback, and the environment that points each coding agent at it."""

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
    """A WSGI app that streams Anthropic's Messages, and OpenAI's Responses and Chat Completions.

    `script(body)` gets each request's JSON, and returns the reply: text or a `ToolCall`.
    """

    def __init__(self, script):
        self.script, self.requests, self._ids = script, [], itertools.count(1)

    def __call__(self, environ, start_response):
        request = Request(environ)
        apis = {"messages": _messages, "responses": _responses, "chat/completions": _chat}
        stream = apis.get(request.path.removeprefix("/v1/"))
        if stream is None or request.method != "POST":
            return Response("{}", 404, mimetype="application/json")(environ, start_response)
        self.requests.append(body := json.loads(request.data))
        events = stream(self.script(body), next(self._ids))
        text = "".join(map(_server_sent, events))
        return Response(text, mimetype="text/event-stream")(environ, start_response)


def in_turn(*replies):
    """Returns a script that gives these replies in order, and then ends every turn."""
    left = iter(replies)
    # A request without tools is the agent's own housekeeping, such as choosing a title.
    return lambda body: next(left, "Done.") if body.get("tools") else "Done."


def agent_environment(home, url):
    """Returns variables with which each agent uses only `home` and the model at `url`."""
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "made-up"},
        "models": {"stand-in": {"cost": {"input": 3, "output": 15}}},
    }
    opencode = {"model": "stand-in/stand-in", "provider": {"stand-in": provider}}
    (home / ".config/opencode").mkdir(parents=True, exist_ok=True)
    (home / ".config/opencode/opencode.json").write_text(json.dumps(opencode))
    switches = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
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
        "npm_config_offline": "true",  # OpenCode waits for a package that plugins may import
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "made-up",
        "COPILOT_MODEL": "stand-in",
    } | {f"OPENCODE_DISABLE_{name}": "true" for name in switches}


def _server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _chat(reply, number):
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    delta, stop = {"content": reply}, "stop"
    if isinstance(reply, ToolCall):
        function = {"name": reply.name, "arguments": json.dumps(reply.input)}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        delta, stop = {"tool_calls": [call]}, "tool_calls"
    chunk = {"id": f"chat_{number}", "object": "chat.completion.chunk", "model": "stand-in"}
    return [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
    ]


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
