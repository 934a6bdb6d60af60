version: 1.0.0
tier: L3
owner: ops
