"""The coding agents that skillramp connects to. To add one, write its file and list it here.

The hook runs on every prompt. So the agents' files, `hook`, `workspace`, `state` and `probe`
import only the standard library, and `check_in` is loaded only when there is work for it.
"""

from skillramp.agent.coding_agents.claude import ClaudeCode
from skillramp.agent.coding_agents.codex import Codex

AGENTS = {agent.name: agent for agent in (ClaudeCode(), Codex())}
