"""What a fitted model does not know: where its rows are, its own errors, and the noise."""
