"""The coding agents that skillramp connects to. To add one, write its file and list it here.

The hook runs on every prompt. So the modules that it imports need only the standard library, and
load anything else only to download a release, read a changed list, match a pattern of a plan's
checks, or explain a failure.
"""

from skillramp.agent.coding_agents.claude import ClaudeCode
from skillramp.agent.coding_agents.codex import Codex
from skillramp.agent.coding_agents.copilot import Copilot
from skillramp.agent.coding_agents.opencode import OpenCode

AGENTS = {agent.name: agent for agent in (ClaudeCode(), Codex(), Copilot(), OpenCode())}
