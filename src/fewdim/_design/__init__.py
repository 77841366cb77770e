"""Choosing inputs to run: suggestions from a model, and whole studies."""
