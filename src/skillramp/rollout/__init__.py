"""How a rollout is planned, judged and moved. Nothing here uses a database or a clock."""
