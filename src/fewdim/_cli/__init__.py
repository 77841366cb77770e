"""The command line. Its modules import little at the top, so that `--help` answers at once."""
