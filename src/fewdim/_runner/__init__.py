"""A simulator that is a command, in three steps: prepare a run, launch it, and parse its ending."""
