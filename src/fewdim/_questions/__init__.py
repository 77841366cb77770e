"""Questions about a fitted model."""

# Here, so that the command line can check it before it loads numpy.
MAX_RESAMPLES = 10_000
