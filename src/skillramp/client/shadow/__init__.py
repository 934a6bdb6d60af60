"""Shadow runs: the new version of a skill repeats stable's calls, and the results are compared."""
