"""Running a skill: the sandbox, the workers and the five types."""
