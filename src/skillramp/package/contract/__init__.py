"""A skill's contract: the schemas of its parameters and its result."""
