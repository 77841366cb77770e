"""Tools on a fitted model."""
