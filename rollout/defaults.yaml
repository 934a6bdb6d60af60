# How a merged version reaches everyone. rollout/<skill>.yaml overrides these keys for one skill.
# These are the defaults, at any traffic. `skillramp rollout simulate` shows what they do with yours.
start: auto        # auto | manual
steps:             # `hold` is the least time on a step; `approve: true` waits for a person after it
  - {percent: 5, hold: 30m}
  - {percent: 25, hold: 1h}
  - {percent: 50, hold: 1h}
window: 10m        # a session is judged once its reports have been quiet for this long
margin: 0.01       # proof of safety is an error rate below 1.5 times stable's, plus this
promote_after: 3d  # without that proof, this long on the last step with no doubt is enough
deadline: 14d      # a rollout that is still undecided then waits for a person
watch: 30d         # a promoted version that seems to break in this time is re-checked

# The measures tokens, cost_usd, tool_errors, correct and score guard as soon as agents report them.
# To add another, or to switch one off:
#   measures: {steps: {better: lower, per_session: sum}, tokens: ignore}
