"""What GitHub and GitLab differ in: CI files, CODEOWNERS, links and the push webhook."""
