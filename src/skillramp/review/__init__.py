"""The rules that a pull request must pass."""
