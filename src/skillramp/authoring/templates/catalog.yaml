title: Skills

# A skill's `owner` and `teams`, and a token's teams, are names from here. A team called
# `operators` owns the settings and the workflow. For example:
#
#   teams:
#     operators: {<forge>: "@your-org/platform"}
#     your-team: {<forge>: "@your-org/your-team"}
teams: {}

# Engineers follow a set with `skillramp connect claude @backend`. For example:
#
#   sets:
#     backend: [write-notes, "domain:python", "tag:review"]

# Visitors need a token once other machines can reach the server, or `sign_in` is set. To let
# everyone see L3 and the listing of L1, add:
#
#   anonymous: read

capture: metadata   # metadata | payloads: also record requests, parameters and results
