"""Runs recorded requests and calls again on a working tree, and reports what differs."""
