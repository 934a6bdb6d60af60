"""The Python SDK that runs beside an agent."""
