"""The code that runs inside a worker, where none of skillramp's dependencies can be imported."""
