"""Choosing inputs to run: the space, and the search within it."""
