"""A study whose table is a file, and whose simulator is a command."""
