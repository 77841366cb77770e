"""What a fit to cheap runs teaches one to costly runs: its values, its directions, or nearly those.

With the cheap model f and its indices z = V x, the costly output is a sum of groups of features,

    y = c + sum_g amplitude_g features_g(z + tilt (x, 1)) . w_g + noise,

with standard normal weights w. The groups are f itself, curves of f, planes, and smooth functions
of z and of x. Each feature is a mixture of units, so the result is a network. A dozen rows cannot
choose the amplitudes, so the fit averages over them, by their evidence.
"""
