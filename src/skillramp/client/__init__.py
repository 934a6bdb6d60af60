"""The Python SDK that runs beside an agent, and the HTTP client that commands use too."""
