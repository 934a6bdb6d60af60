"""Turns a branch's Git history into immutable releases, and publishes them."""
