name: format_table
version: 0.1.0
tier: L1
owner: workplace
description: Use when the user wants records laid out as an aligned table, in Markdown or plain text.
keywords: [markdown table, align columns, 表格排版]
examples:
  - Turn this list into a Markdown table
  - Align these records in columns for an email
  - 把这些记录排成表格
parameters:
  rows:
    type: array
    required: true
    items: {type: object}
    minItems: 1
    maxItems: 1000
    example: [{item: Lamp, price: 49.5}, {item: Notebook, price: 7}]
    description: The records. Their keys become the columns.
  style:
    type: string
    enum: [markdown, plain]
    default: markdown
    description: Plain suits an email or a terminal.
returns: {type: object, required: [table]}
dependencies: ["tabulate==0.9.0"]
idempotent: true
