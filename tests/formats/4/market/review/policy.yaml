naming: verb_first
coverage:
  L2: 70
evals:
  agent: claude
  judge: codex
  required:
  - L3
exceptions:
- rule: naming
  skills:
  - guide
  reason: Old.
  expires: '2099-01-01'
