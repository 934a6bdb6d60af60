"""Runs a skill's cases and pytest files for review, and measures their coverage."""
