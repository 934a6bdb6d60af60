"""The parent of a worker wherever bubblewrap is not. It imports only the standard library."""
