"""Skills as folders for coding agents: locked to a version, or followed through hooks."""

LOCK_FILE = "skillramp.lock"
