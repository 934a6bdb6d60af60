"""The coding agents that skillramp connects to. To add one, write its file and list it here."""

from skillramp.install.agents.claude import CLAUDE
from skillramp.install.agents.codex import CODEX

AGENTS = {agent.name: agent for agent in (CLAUDE, CODEX)}
