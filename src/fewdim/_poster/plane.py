"""The functions of two inputs that figures 1 and 2 show. The examples are ours."""

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._poster.objective import minimise_objective

# Both figures turn their main direction by this angle, to show that it need not be an axis.
ANGLE = np.pi / 6
ROTATION = np.array([[np.cos(ANGLE), np.sin(ANGLE)], [-np.sin(ANGLE), np.cos(ANGLE)]])

DEPTHS = (2, 3, 4, 8)
# Small enough that a fit passes through the points, to the eye.
INTERPOLATING_ALPHA = 1e-5
# An illustration: this draw was picked for its well-spread points and its gradual change.
N_POINTS, POINTS_SEED = 10, 2170
WAVE_NUMBER = 5  # about one and a half waves cross the square

# How much each cone slopes across its main direction, from round to a ridge.
CONE_ASPECTS = (1.0, 0.45, 0.15, 0.0)
CONE_UNITS = 48  # enough for the level sets to look like ellipses


def few_points() -> tuple[Array, Array]:
    """Points in the square, with values from a wave along one direction."""
    X = np.random.RandomState(POINTS_SEED).uniform(-0.9, 0.9, (N_POINTS, 2))
    return X, np.cos(WAVE_NUMBER * X @ ROTATION[0])


def interpolants(X: Array, y: Array) -> dict[int, Network]:
    """A network of low cost through the points, for each depth."""
    return {L: minimise_objective(X, y, depth=L, alpha=INTERPOLATING_ALPHA) for L in DEPTHS}


def cones() -> list[Network]:
    """Ever flatter cones, each of mean square slope 1 under a standard Gaussian."""
    angles = np.linspace(0, 2 * np.pi, CONE_UNITS, endpoint=False)
    b, a = np.zeros(CONE_UNITS), np.ones(CONE_UNITS)
    networks = []
    for aspect in CONE_ASPECTS:
        W = np.column_stack([np.cos(angles), aspect * np.sin(angles)]) @ ROTATION
        subspace = ActiveSubspace.from_gaussian(Network(W, b, a, 0), np.zeros(2), np.eye(2))
        networks.append(Network(W, b, a / subspace.mixed_variation(2), 0))
    return networks
