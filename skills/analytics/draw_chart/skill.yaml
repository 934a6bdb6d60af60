name: draw_chart
version: 1.0.0
tier: L3
owner: analytics
description: Use when the user has numbers and wants to see them as a bar or line chart.
not_for: Fetching the numbers; use summarize_sales first. Photos, diagrams and other pictures.
keywords: [bar chart, line chart, plot, graph, 图表, 柱状图, 折线图]
examples:
  - Draw a bar chart of these numbers
  - Plot this as a line chart
  - Can I see that as a graph?
  - Make a chart from these rows
  - Visualize the trend with a line graph
  - Plot the values for my slides
  - Show these counts as bars in an SVG chart
  - Turn the figures above into a graph
  - 把这些数据画成柱状图
  - 画一张折线图看看趋势
  - 生成一张图表
counter_examples:
  - What was our revenue in February?
  - What is the percent change from 120 to 150?
  - Sort the files on my desktop by type
parameters:
  rows:
    type: array
    required: true
    items: {type: object}
    maxItems: 400
    example: [{label: Jan, value: 120}, {label: Feb, value: 150}]
    description: One record for each bar or point.
  label: {type: string, default: label, description: The key that names a record.}
  value: {type: string, default: value, description: The key that holds its number.}
  kind: {type: string, enum: [bar, line], default: bar, description: A line suits a trend.}
  title: {type: string, default: "", maxLength: 80, description: Shown above the chart.}
returns:
  type: object
  required: [file, points]
  properties:
    file: {type: string, description: The name of the SVG among the result's files.}
    points: {type: integer}
timeout_ms: 3000
idempotent: true
