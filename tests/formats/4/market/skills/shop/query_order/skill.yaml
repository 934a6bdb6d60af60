name: query_order
version: 1.1.0
description: Use when the user asks to query order.
tier: L3
owner: commerce
parameters:
  order_id:
    type: string
    required: true
