"""What runs in a worker. It has the standard library, and none of skillramp's dependencies."""
