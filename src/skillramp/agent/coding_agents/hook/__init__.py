"""The hook that coding agents run: it places followed skills, and reports their use.

It runs on every prompt, so `run`, `scopes`, `state`, `usage`, `probe` and `deadline` import
almost nothing. The HTTP client and the package readers are loaded only when there is work.
"""
