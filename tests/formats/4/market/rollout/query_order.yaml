steps:
- percent: 50
  hold: 1h
  approve: true
always_canary:
- support
reporters:
- commerce
measures:
  correct:
    better: higher
  cost:
    better: lower
    tolerance: 0.5
    per_session: sum
  tool_errors: ignore
promote_after: never
watch: 10d
