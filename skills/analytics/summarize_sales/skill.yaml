name: summarize_sales
version: 1.0.0
tier: L3
owner: analytics
description: >-
  Use when the user asks how much was sold over some dates, in total or by region, day, week or
  month. It answers from sample data for January to March 2025.
not_for: One order; use query_order. A finished weekly report; use generate_weekly_report.
keywords: [revenue, sales total, turnover, 销售额, 营收, 销量]
tags: [sample-data]
examples:
  - What was our revenue in February?
  - How much did we sell in the east region in March?
  - Break down first quarter sales by month
  - Total sales between 1 and 15 January
  - How many orders came in last week across all regions?
  - Daily revenue for the north region
  - What was the turnover in the south in January?
  - How much did the west region sell per month?
  - 二月份的销售额是多少
  - 按月统计第一季度的营收
  - 东区三月的销量和销售额
counter_examples:
  - Where is order A1001?
  - Plot these numbers as a bar chart
  - Tidy my downloads folder
parameters:
  start_date:
    type: string
    format: date
    required: true
    example: 2025-03-03
    description: The first day.
    err_prompt: From which date?
  end_date:
    type: string
    format: date
    description: The last day, which is included. Without it, seven days are covered.
  region:
    type: string
    enum: [all, north, south, east, west]
    default: all
    description: Whose sales to count.
  period:
    type: string
    enum: [day, week, month]
    default: day
    description: What each row covers. A week starts on Monday.
returns:
  type: object
  required: [start_date, end_date, currency, totals, rows, previous]
  properties:
    totals: {type: object, required: [orders, revenue]}
    rows: {type: array, items: {type: object, required: [period, orders, revenue]}}
    previous:
      type: object
      description: The dates of the equally long span just before, to compare with.
      required: [start_date, end_date]
timeout_ms: 3000
idempotent: true
