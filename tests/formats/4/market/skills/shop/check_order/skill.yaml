name: check_order
version: 1.0.0
description: Use when the user asks to check order.
tier: L3
owner: commerce
type: workflow
steps:
- id: found
  skill: find_order
