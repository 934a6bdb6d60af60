"""Reads YAML and JSON with line numbers, and validates them against the published schemas."""
