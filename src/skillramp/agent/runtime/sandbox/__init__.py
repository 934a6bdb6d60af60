"""Runs a skill's code in another process, which sees only what the skill was granted."""
