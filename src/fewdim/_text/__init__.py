"""Text that every layer shares: cells, names and the wording of messages."""
