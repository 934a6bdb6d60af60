name: draft_commentary
version: 1.0.0
tier: L2
type: prompt
owner: analytics
teams: [commerce, support]
description: Use when the user has figures and wants a short written commentary on them for colleagues.
not_for: Fetching or calculating the figures.
keywords: [commentary, key takeaways, explain figures, 数据解读]
examples:
  - Write a short commentary on these figures
  - What are the key takeaways from these metrics?
  - Explain these figures in a paragraph for my manager
  - Draft a commentary for the leadership update
  - 给这些指标写一段数据解读
  - 帮我解读一下这些指标
parameters:
  subject:
    type: string
    required: true
    minLength: 1
    example: support tickets in March
    description: What the figures measure, and when.
  figures:
    type: object
    required: true
    minProperties: 1
    example: {opened: 412, closed: 398}
    description: The figures, by name.
  language: {type: string, default: English, description: The language to write in.}
