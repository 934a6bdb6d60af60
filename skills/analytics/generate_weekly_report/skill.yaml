name: generate_weekly_report
version: 1.0.0
tier: L2
type: workflow
owner: analytics
teams: [commerce]
description: >-
  Use when the user asks for the weekly sales report: the week's figures against the week before,
  with a chart and text. It answers from sample data for January to March 2025.
not_for: A single figure, or other dates than one week; use summarize_sales.
keywords: [weekly report, week in review, 周报]
tags: [sample-data]
examples:
  - Prepare the weekly sales report
  - I need the weekly report for Monday's meeting
  - Put together the week in review for the east region
  - 生成上周的销售周报
  - 帮我出一份周报
parameters:
  week_start:
    type: string
    format: date
    required: true
    example: 2025-03-03
    description: The first of the seven days.
    err_prompt: On which day does the week start?
  region:
    type: string
    enum: [all, north, south, east, west]
    default: all
    description: Whose sales to report.
steps:
  - id: week
    skill: summarize_sales
    params: {start_date: "{{ week_start }}", region: "{{ region }}"}
  - id: week_before
    skill: summarize_sales
    params: {start_date: "{{ steps.week.previous.start_date }}", region: "{{ region }}"}
  - id: comparison
    skill: compare_periods
    params: {current: "{{ steps.week.totals }}", previous: "{{ steps.week_before.totals }}"}
  - id: chart
    skill: draw_chart
    params:
      rows: "{{ steps.week.rows }}"
      label: period
      value: revenue
      title: Daily revenue in {{ steps.week.currency }}, region {{ region }}
  - id: text
    skill: draft_commentary
    params:
      subject: >-
        sample sales in {{ steps.week.currency }} for region {{ region }}, {{ week_start }} to
        {{ steps.week.end_date }}, against the week before
      figures: "{{ steps.comparison.changes }}"
output:
  changes: "{{ steps.comparison.changes }}"
  chart: "{{ steps.chart.file }}"
  prompt: "{{ steps.text.prompt }}"
  sample_data: "{{ steps.week.sample_data }}"
returns: {type: object, required: [changes, chart, prompt]}
timeout_ms: 15000
idempotent: true
