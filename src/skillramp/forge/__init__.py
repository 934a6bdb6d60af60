"""The parts that depend on the Git host: CODEOWNERS, and links into the repository."""
