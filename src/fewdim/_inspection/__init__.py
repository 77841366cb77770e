"""Questions about a fitted model."""
