"""The numerical constants of Gauss-Newton, which its numpy and compiled versions share."""

# Balancing.

# A direction this much weaker than the first is on its way to zero, and is dropped.
DEAD_DIRECTION = 1e-4
# Balancing scales a gate or a unit by at most this, so that one on its way to zero stays finite.
LARGEST_RESCALING = 3.0
# Keeps a divisor from 0, and can be squared without underflow.
TINY = 1e-100

# The linear systems.

# Single precision halves the cost. It is enough while the ridge is at least this fraction of the
# Gram matrix's trace, a hundred times its round-off.
SINGLE_PRECISION_RIDGE = 1e-6
# The output bias is free of decay; scaling its column up frees it of the damping too.
BIAS_GAIN = 10.0
# Keeps the system for the output weights definite when units coincide.
JITTER = 1e-14

# The damping.

# It starts at this many times the objective: a poor fit is far from its minimum.
FIRST_DAMPING = 0.1
# It rises faster than it falls, since a refused step costs a whole factorisation.
DAMPING_UP, DAMPING_DOWN = 5.0, 3.0
# After this many rises the step is a gradient step too short to matter.
TRIALS = 8

# Links that are linear in their coefficients. Their indices have a variance of about 1.

# A bounded link's argument is half way to levelling off at about one standard deviation.
BEND = 0.2
# In radians. Polynomials find slower waves, and the directions can grow to reach faster ones.
FREQUENCY = 3.0
# Sharp enough to pass for a kink, and round enough to slide past a row.
KINK_SOFTNESS = 0.2
# The damping of the directions starts at this share of their mean curvature. Short first steps
# end in the right subspace more often than long ones.
FIRST_LINK_DAMPING = 0.3
