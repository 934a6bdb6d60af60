name: greet_user
version: 1.1.0
description: Use when the user asks to greet user.
tier: L3
owner: commerce
type: prompt
