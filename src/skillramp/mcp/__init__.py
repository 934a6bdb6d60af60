"""A client's sessions, offered to MCP hosts. Only this folder needs the `mcp` extra."""
