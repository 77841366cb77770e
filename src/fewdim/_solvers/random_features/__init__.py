"""Random features: a Gaussian process that is still a shallow network.

It covers what a few trained units do not: sums of many small terms, and smooth functions of full
rank. Its units come in blocks, which each see one input, a pair of inputs or all of them. Only each
block's amplitude and input scales are learned, by marginal likelihood.
"""
