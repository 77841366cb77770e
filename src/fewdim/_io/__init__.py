"""Files of plain data, written so that a failure loses nothing. Nothing here knows an estimator."""
