"""A Git-based marketplace for AI-agent skills, with a canary controller."""
