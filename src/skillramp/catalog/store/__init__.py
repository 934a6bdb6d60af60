"""Tables, migrations and transactions, on SQLite or PostgreSQL."""
