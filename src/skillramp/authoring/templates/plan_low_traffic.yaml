# How a merged version reaches everyone. rollout/<skill>.yaml overrides these keys for one skill.
#
# This plan is for skills with some 50 sessions a day, and decides within a week. In exchange, a rise
# in errors from 1% to 2% usually gets through, and one from 1% to 5% sometimes does.
# `skillramp rollout simulate` gives the chances for your traffic.
start: auto     # auto | manual
steps:          # `hold` is the least time on a step; `approve: true` waits for a person after it
  - {percent: 25, hold: 1d}
  - {percent: 50, hold: 1h}
window: 10m     # a session's outcome is known this long after its first call
margin: 0.05    # promotion needs an error rate below 1.5 times stable's, plus this
deadline: 14d   # a rollout that is still undecided then waits for a person
