"""The Python SDK that runs beside an agent, and the HTTP client that the commands use too."""
