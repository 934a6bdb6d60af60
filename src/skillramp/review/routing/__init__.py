"""Checks how a change affects which skill each request reaches."""
