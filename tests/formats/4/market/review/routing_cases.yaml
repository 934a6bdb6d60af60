- request: query my order
  skill: query_order
