"""The controller on the server: it stores rollouts and evidence, ticks, and tells the chat."""
