"""Releases as Agent Skills folders, and the lock file that restores them."""
