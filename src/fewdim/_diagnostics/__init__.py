"""Findings about the training rows, which do not stop a fit but which its owner should hear of."""
