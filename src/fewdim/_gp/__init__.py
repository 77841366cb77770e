"""Gaussian processes. Arrays in, arrays out."""
