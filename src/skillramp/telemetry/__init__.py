"""What agents report: events, their ingestion, records, daily totals and insight."""
