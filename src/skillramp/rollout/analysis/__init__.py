"""The statistics that judge a canary. Nothing here reads a database or a clock."""
