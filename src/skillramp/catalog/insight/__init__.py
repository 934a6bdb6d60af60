"""Reads what was reported: records of calls, usage, findings, and who has which version."""
