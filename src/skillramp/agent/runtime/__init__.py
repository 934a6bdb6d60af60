"""Runs skills. Every call goes through `calls.Runtime`."""
