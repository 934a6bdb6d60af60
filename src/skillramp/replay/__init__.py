"""Recorded requests and calls, tried again on a working tree."""
