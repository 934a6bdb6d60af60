"""What depends on the Git host: CODEOWNERS, and links into the repository."""
