"""Choosing which inputs and outputs to take the logarithms of."""
