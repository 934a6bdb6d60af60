"""Reads Git repositories, and knows what GitHub and GitLab differ in."""
