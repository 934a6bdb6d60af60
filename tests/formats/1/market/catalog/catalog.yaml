title: Acme 技能
teams:
  commerce:
    github: '@acme/commerce'
  support: {}
capture: payloads
