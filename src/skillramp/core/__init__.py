"""What every side shares: the server, review, and the machines of agents and engineers."""
