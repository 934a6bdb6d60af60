"""The public catalog and its feeds as static files, for a team that runs no server."""
