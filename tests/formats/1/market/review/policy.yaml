naming: verb_first
coverage:
  L2: 70
exceptions:
- rule: naming
  skill: guide
  reason: Old.
  expires: '2099-01-01'
