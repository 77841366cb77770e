"""Which columns of a table are inputs, targets, weights and groups."""
