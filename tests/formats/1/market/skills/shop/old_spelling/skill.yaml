skill_id: old_spelling
name: 旧写法
version: 2.0.0
description: Use for old orders.
visibility: team
owner_department: commerce
input_schema:
  day:
    type: str
    format: YYYY-MM-DD
    required: true
