name: track_parcel
version: 1.0.0
tier: L2
type: service
owner: commerce
teams: [support]
description: Use when the user has a tracking number and asks where the carrier last saw the parcel.
not_for: An order number; use query_order, which gives the tracking number.
keywords: [tracking number, parcel, courier, 快递, 物流单号]
examples:
  - Track parcel SP100000001
  - What is the latest scan for this tracking number?
  - When will the courier deliver my parcel?
  - 查一下快递 SP100000001 到哪了
  - 这个物流单号的快递什么时候送到
parameters:
  tracking_number:
    type: string
    required: true
    pattern: ^[A-Za-z0-9-]{6,40}$
    example: SP100000001
    description: The carrier's number for the parcel.
    err_prompt: What is the tracking number?
service:
  url: "{{ env.TRACKING_URL }}/parcels/{{ tracking_number }}"
  headers:
    Authorization: Bearer {{ env.TRACKING_TOKEN }}
access:
  network: true
  env: [TRACKING_URL, TRACKING_TOKEN]
returns:
  type: object
  required: [state]
  properties:
    state: {type: string}
    location: {type: string}
    scanned_at: {type: string}
timeout_ms: 5000
idempotent: true
