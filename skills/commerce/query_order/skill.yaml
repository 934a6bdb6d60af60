name: query_order
version: 1.0.0
tier: L2
owner: commerce
teams: [support]
description: Use when the user asks where one order is or what it cost. It answers from sample data.
not_for: Totals over many orders; use summarize_sales. A carrier's latest scan; use track_parcel.
keywords: [order status, order number, order total, 订单状态, 查订单]
tags: [sample-data]
examples:
  - Where is order A1001?
  - Has my order shipped yet?
  - How much did I pay for order A1002?
  - What did the customer buy in order A1003?
  - 查一下订单 A1001 的状态
  - 我的订单发货了吗
counter_examples:
  - What was our revenue last month?
parameters:
  order_id:
    type: string
    required: true
    example: A1001
    description: The order number.
    aliases: [order_number]
    err_prompt: What is the order number? It looks like A1001.
    remember: true
  detail:
    type: string
    enum: [basic, logistics]
    default: basic
    description: With logistics, also the carrier and the tracking number.
returns:
  type: object
  required: [order_id, state, total, currency]
  properties:
    state: {type: string, enum: [paid, shipped, delivered, cancelled]}
    total: {type: number}
timeout_ms: 3000
idempotent: true
