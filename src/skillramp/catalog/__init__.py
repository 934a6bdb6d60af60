"""The server: it syncs the branch, runs the controller, and serves the API and the site."""
