"""The server: its API, site and feeds."""
