"""Runs a skill's evals through an agent, on the base's version and on the change's."""
