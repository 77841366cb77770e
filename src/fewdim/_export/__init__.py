"""A fitted model in forms that other programs run."""
