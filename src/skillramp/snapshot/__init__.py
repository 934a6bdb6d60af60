"""The published state: who sees what, and which version a session gets."""
