"""The generated problems and the simulators of the comparison with peers."""

from dataclasses import replace

import numpy as np
from common import TEST_ROWS, teacher
from scipy.stats import qmc

from fewdim.datasets import Problem, borehole, piston, planted, wing_weight

PLANTED_INPUTS = 20  # as on the poster
PLANTED_NOISE = 0.05  # of the output's standard deviation; the simulators have none
ROUGH_INPUTS = 8  # few enough that a method which suits the last two problems can learn them
BUMPS = 12  # more than the inputs, so that their centres span every direction
STEP_EDGES = (-0.4, 0.1, 0.3)  # off centre, so that no symmetry helps


def wave(seed):
    """One direction, and a link that turns back on itself."""
    return planted(PLANTED_INPUTS, 1, link=lambda Z: np.sin(3 * Z[:, 0]), random_state=seed)


def kinks(seed):
    """Two directions and a ReLU network: fewdim's own kind of model."""
    return teacher(PLANTED_INPUTS, 2, seed)


def saddle(seed):
    """Three directions, of which two have no linear effect."""

    def link(Z):
        return Z[:, 0] * Z[:, 1] + np.tanh(2 * Z[:, 2]) / 2

    return planted(PLANTED_INPUTS, 3, link=link, random_state=seed)


def bumps(seed):
    """No low-dimensional structure: round Gaussian bumps, as a Gaussian process would draw."""
    random = np.random.default_rng([seed, BUMPS])
    centres, heights = random.uniform(-1, 1, (BUMPS, ROUGH_INPUTS)), random.standard_normal(BUMPS)

    def link(Z):
        return np.exp(-np.square(Z[:, None] - centres).sum(axis=2) / 2) @ heights

    return replace(planted(ROUGH_INPUTS, ROUGH_INPUTS, link=link, random_state=seed), basis=None)


def steps(seed):
    """Jumps along three of the inputs themselves, as a tree would draw."""
    box, rank = planted(ROUGH_INPUTS, random_state=seed), len(STEP_EDGES)

    def function(X):
        first, second, third = (X[:, :rank] > STEP_EDGES).T
        return 1.0 * first + 2.0 * (second & third)

    return Problem(box.input_names, "y", box.bounds, np.eye(ROUGH_INPUTS, rank), function)


# Name: the problem for a seed, and its noise.
PROBLEMS = {
    "wing weight": (lambda seed: wing_weight(), 0.0),
    "borehole": (lambda seed: borehole(), 0.0),
    "piston": (lambda seed: piston(), 0.0),
    **{make.__name__: (make, PLANTED_NOISE) for make in (wave, kinks, saddle, bumps, steps)},
}


# Name: the link, its rank, the inputs and the rows. The rows are 3 to 7 for each number in the
# basis, and no link has a linear trend that would give its directions away.
SCARCE = {
    "bowl": (lambda Z: np.square(Z[:, 0]), 1, 24, 72),
    "peak": (lambda Z: np.exp(-3 * np.square(Z[:, 0])), 1, 16, 64),
    "ripple": (lambda Z: np.cos(5 * Z[:, 0]), 1, 10, 70),
    "product": (lambda Z: Z[:, 0] * Z[:, 1], 2, 14, 84),
    "cone": (lambda Z: np.hypot(*Z.T), 2, 12, 72),
    "pyramid": (lambda Z: np.abs(Z).max(axis=1), 2, 10, 80),
}
SCARCE_NOISE = 0.02


# Standard test functions of uncertainty quantification, by their names in uqtestfuns. None was made
# to have a low rank, and none has noise. One that takes any number of inputs is given its number.
SIMULATORS = {
    "Borehole": (),
    "DampedOscillator": (),
    "Dette8D": (),
    "Flood": (),
    "Friedman10D": (),
    "Ishigami": (),
    "OTLCircuit20D": (),
    "Piston": (),
    "RobotArm": (),
    "SobolG": (8,),
    "SobolLevitan": (6,),
    "SolarCell": (),
    "Welch20D": (),
    "WingWeight": (),
}


def simulate(function, n_train, seed):
    """A Latin hypercube and its values, then independent rows and theirs.

    `function` is one of uqtestfuns, and the inputs follow its own distributions.
    """
    marginals, random = function.prob_input.marginals, np.random.default_rng([seed, n_train])
    design = qmc.LatinHypercube(len(marginals), seed=random).random(n_train)
    quantiles = np.vstack([design, random.random((TEST_ROWS, len(marginals)))])
    X = np.column_stack([law.icdf(q) for law, q in zip(marginals, quantiles.T, strict=True)])
    y = function(X)
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]
