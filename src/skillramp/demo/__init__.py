"""`skillramp demo`: the whole loop, in a marketplace that is thrown away afterwards."""
