"""The report: one HTML file on a fitted model and a table, which needs no network."""
