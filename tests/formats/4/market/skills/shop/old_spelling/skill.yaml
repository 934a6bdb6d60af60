skill_id: old_spelling
name: 旧写法
version: 2.1.0
description: Use for old orders.
visibility: team
read_only: true
owner_department: commerce
input_schema:
  day:
    type: str
    format: YYYY-MM-DD
    required: true
