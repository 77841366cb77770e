"""The inputs that a simulator may be given, and their map to the unit cube."""
