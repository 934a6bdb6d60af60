"""Installs releases as Agent Skills folders, and keeps the lock file that restores them."""
