window: 1m
margin: 0.05
deadline: 7d
