"""The coding agents that skillramp connects to. To add one, write its file and list it here."""

from skillramp.agent.coding_agents.claude import CLAUDE
from skillramp.agent.coding_agents.codex import CODEX

AGENTS = {agent.name: agent for agent in (CLAUDE, CODEX)}
