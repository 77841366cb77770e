"""Several numeric outputs, by several searches that end in one network."""
