"""What a fitted model does not know: where its rows are, how ignorant it is, and how noisy."""
