"""Tables that are never in memory at once: passes over their blocks, and a sample of their rows."""
