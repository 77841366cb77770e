"""Model files, and writing any file so that a failure loses nothing."""
