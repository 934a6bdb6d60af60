judge:
  checks:
  - not_matches: TODO
  expectations:
  - Brief.
  sample: 0.5
window: 5m
