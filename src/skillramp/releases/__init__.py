"""From Git history to immutable releases."""
