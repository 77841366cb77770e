"""The policy of a study that learns an output, everywhere or near a limit on it."""
