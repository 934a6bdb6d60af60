"""Runs skills. Every call starts at `calls.Runtime`."""
