# How a merged version reaches everyone. rollout/<skill>.yaml overrides these keys for one skill.
start: auto     # auto | manual
steps:          # `hold` is the least time on a step; `approve: true` waits for a person after it
  - {percent: 5, hold: 30m}
  - {percent: 25, hold: 1h}
  - {percent: 50, hold: 1h}
window: 10m     # a session's outcome is known this long after its first call
margin: 0.01    # promotion needs an error rate below 1.5 times stable's, plus this
deadline: 14d   # a rollout that is still undecided then waits for a person

# Promotion takes about a thousand sessions at 50%. For a skill with some 50 sessions a day, hold
# 25% for 1d, go to 50%, and set the margin to 0.05. That decides within a week, and lets more
# small regressions through: `skillramp rollout simulate` says how many.
