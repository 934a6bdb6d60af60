"""Takes in the events that agents report, a batch in one transaction."""
