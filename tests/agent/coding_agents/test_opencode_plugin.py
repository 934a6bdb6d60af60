"""The plugin, run by Node with the events that OpenCode gives it."""

import json
import os
import subprocess

from skillramp.agent.coding_agents import AGENTS
from tests.support.programs import require

HOOK = """\
#!/bin/sh
(cat; echo) >> hooks.log
echo '{"systemMessage": "For you", "hookSpecificOutput": {"additionalContext": "For the model"}}'
"""
SESSION = """\
import { Skillramp } from "./plugin.mjs"
const toasts = [], parts = [{ id: "prt_1", type: "text", text: "Write" }]
const client = { tui: { showToast: async ({ body }) => toasts.push(body.message) } }
const hooks = await Skillramp({ client, directory: process.cwd() })
const event = (type, properties) => hooks.event({ event: { type, properties } })
const prompt = (sessionID) => hooks["chat.message"]({ sessionID }, { message: { id: "m" }, parts })
const reply = (id, sessionID, cost) =>
  event("message.updated", { info: { id, sessionID, role: "assistant", cost } })
const tool = (sessionID, tool, args, output) =>
  hooks["tool.execute.after"]({ sessionID, tool, args, callID: tool }, output)

await event("session.created", { info: { id: "top" } })
await prompt("top")
await event("session.created", { info: { id: "child", parentID: "top" } })
await prompt("child")
await tool("child", "skill", { name: "write-notes" })
await tool("top", "read", { filePath: "app.py" })
await tool("top", "bash", { command: "false" }, { metadata: { exit: 1 } })
for (const each of [["a", "top", 0], ["a", "top", 1], ["b", "child", 2]]) await reply(...each)
const say = (sessionID, messageID, text) =>
  event("message.part.updated", { part: { id: "p", type: "text", sessionID, messageID, text } })
for (const text of ["No", "Notes"]) await say("top", "a", text)
await say("child", "b", "Found")
for (const sessionID of ["child", "top"]) await event("session.idle", { sessionID })
await prompt("top")
await event("session.idle", { sessionID: "top" })
await hooks.dispose()
console.log(JSON.stringify({ toasts, texts: parts.slice(1).map((part) => part.text) }))
"""


def test_a_subagent_is_part_of_its_session_and_a_reply_counts_once(tmp_path):
    def run():
        command, env = [require("node"), "session.mjs"], {"PATH": f"{tmp_path}:{os.defpath}"}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=env))

    (tmp_path / "plugin.mjs").write_text(AGENTS["opencode"].own_hooks_file())
    (tmp_path / "session.mjs").write_text(SESSION)
    (tmp_path / "skillramp").write_text("#!/bin/sh\nexit 2\n")
    (tmp_path / "skillramp").chmod(0o755)
    [toast], texts = run().values()
    assert "skillramp is not installed" in toast and texts == []

    (tmp_path / "skillramp").write_text(HOOK)
    assert run()["texts"] == ["For the model"] * 2
    given = list(map(json.loads, (tmp_path / "hooks.log").read_text().splitlines()))
    events = [AGENTS["opencode"].read_event(each) for each in given]
    kinds = ["start", "use", "tool_error", "turn_end", "prompt", "turn_end", "session_end"]
    assert [(event.kind, event.session) for event in events] == [(kind, "top") for kind in kinds]
    assert [given[3]["replies"], given[5]["replies"]] == [[{"cost": 1}, {"cost": 2}], []]
    assert [given[0]["prompt"], given[4]["prompt"]] == ["Write"] * 2  # without the hook's own text
    assert AGENTS["opencode"].answer(events[3]) == "Notes"
    assert [events[3].is_midway, events[5].is_midway] == [False, True]
