tier: L3
owner: support
access:
  agent:
  - tools
