"""Losses, the penalty and the optimisers: arrays in, trained layers out."""
