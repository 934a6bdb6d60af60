title: Acme 技能
teams:
  commerce:
    github: '@acme/commerce'
    gitlab: '@acme/shop'
    groups:
    - eng
  support: {}
capture: payloads
forge: github
sign_in:
  issuer: https://id.example.com
  client_id: skills
  auditors:
  - sec
  groups_claim:
  - hd
  - realm_access.roles
trace_url: https://traces.example.com/{trace_id}
sets:
  backend:
  - query_order
  - domain:text
allowed_origins:
- https://app.example.com
