name: find_order
version: 1.1.0
description: Use when the user asks to find order.
tier: L3
owner: commerce
