"""Skills as folders for coding agents.

`folder` recognises and swaps one folder. `install` decides what locked skills get, and `follow`
what followed skills get.
"""
