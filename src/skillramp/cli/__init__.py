"""One file for each command, with no logic of its own."""
