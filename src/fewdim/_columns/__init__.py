"""From a table's columns to the numbers that an estimator takes, and back."""
