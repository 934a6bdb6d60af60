name: track_parcel
version: 1.0.0
description: Use when the user asks to track parcel.
tier: L3
owner: commerce
type: service
service:
  url: https://example.com/
