"""Runs skills. `calls.Runtime` is the way in, and `trial.Trial` is review's way to it."""
