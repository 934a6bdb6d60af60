title: Sample skills

# These teams are samples. Give each of yours `{github: "@your-org/your-team"}`, then run
# `skillramp init --codeowners`. The team `operators` owns the settings and the workflows.
teams:
  operators: {github: "@example/operators"}
  analytics: {github: "@example/analytics"}
  commerce: {github: "@example/commerce"}
  support: {github: "@example/support"}
  workplace: {github: "@example/workplace"}

anonymous: read     # read: a visitor without a token sees L3, and the listing of L1 | none
capture: metadata   # metadata | payloads: also record requests, parameters and results
