"""`skillramp demo`: shows review, rollback and promotion in a temporary marketplace."""
