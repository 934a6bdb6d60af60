steps:
- percent: 50
promote_after: 1m
