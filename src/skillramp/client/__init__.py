"""What runs beside an agent: the SDK, the installer and the MCP server."""
