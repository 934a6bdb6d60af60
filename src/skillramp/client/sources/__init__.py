"""Where a client's skills come from: a catalog, or a working tree."""
