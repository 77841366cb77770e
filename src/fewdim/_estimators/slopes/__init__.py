"""Each input's average slope, with a standard error: what `summary` shows."""
