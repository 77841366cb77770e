"""A search for a subspace that the rows barely determine.

With under about three rows for each coordinate of the subspace, a path from one start ends in a
wrong one. Many small networks propose subspaces here, and the marginal likelihood weighs them. The
training objective cannot, since a wrong subspace can have the lowest.
"""
