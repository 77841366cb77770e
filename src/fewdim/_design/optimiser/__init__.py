"""The policy of a study that seeks the least cost.

Each output has a Gaussian process whose metric is a diagonal plus a few learned directions. Runs
maximise the expected improvement, in turn near the best run and anywhere in the space. With several
costs the improvement is in the hypervolume of their front, and each run of the front is a best one.
"""
