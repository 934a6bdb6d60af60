"""Finding the skills that fit a request."""
