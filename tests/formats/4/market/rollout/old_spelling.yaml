shadow:
  sessions: 5
  ignore:
  - at
steps:
- percent: 0
  hold: 1h
- percent: 50
