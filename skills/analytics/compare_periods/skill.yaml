name: compare_periods
version: 1.0.0
tier: L3
owner: analytics
description: >-
  Use when the user has figures for two periods and asks how much they rose or fell, as a
  difference and in percent.
not_for: Fetching the figures; use summarize_sales first.
keywords: [growth rate, percent change, year over year, 同比, 环比, 增长率]
examples:
  - Compare this month with the previous month
  - What is the percent change from 120 to 150?
  - Did signups rise or fall against the previous quarter?
  - Work out the year over year growth
  - By what percent did visits drop compared with before?
  - What is the growth rate between these two periods?
  - Is this quarter up or down versus the previous one?
  - How big is the difference between the two periods?
  - 算一下环比增长率
  - 和去年同比增长了多少
  - 对比这两个时期，涨了还是跌了
counter_examples:
  - What was our revenue in February?
  - Draw a line chart of these values
  - Has my order shipped yet?
parameters:
  current:
    type: object
    required: true
    additionalProperties: {type: number}
    minProperties: 1
    example: {orders: 150, revenue: 7200}
    description: The later period's figures, by name.
  previous:
    type: object
    required: true
    additionalProperties: {type: number}
    minProperties: 1
    example: {orders: 120, revenue: 7500}
    description: The earlier period's figures, under the same names.
returns:
  type: object
  required: [changes]
  properties:
    changes:
      type: object
      additionalProperties:
        type: object
        required: [current, previous, difference, percent, direction]
        properties:
          percent: {type: [number, "null"], description: Null where the earlier figure is zero.}
          direction: {type: string, enum: [up, down, flat]}
timeout_ms: 1000
idempotent: true
