"""What runs on an agent's host or an engineer's laptop. It is all that the slim client needs."""
