tier: L3
owner: support
