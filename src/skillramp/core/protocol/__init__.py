"""Every request, response and event that passes between a client and the catalog."""
