"""Starts, and the moves that take a trained network out of its local minimum."""

import numpy as np

from fewdim._solvers.layers import TINY, Layers, balanced, units
from fewdim._solvers.problem import Sample, Setting
from fewdim._solvers.screening import evidence

SCREEN_POWER = 1.0
START_SCALE = 0.5
DEAD_UNIT = 1e-3
POOL = 4
POOL_ROWS = 1000


def random_layers(setting: Setting, sample: Sample, width: int, rng: np.random.Generator) -> Layers:
    """Small random weights, with every kink among the data."""
    table = sample.table
    d, outputs = len(table.gain), table.Y.shape[1]
    V = rng.normal(size=(width, d)) * (table.gain > 0) * START_SCALE / np.sqrt(d)
    b = rng.normal(size=width) * START_SCALE * 0.7
    a = rng.normal(size=(width, outputs)) * START_SCALE / np.sqrt(width)
    g = np.ones(d)
    if setting.gates:
        scales = (evidence(sample) + TINY) ** SCREEN_POWER
        g = (scales / np.sqrt(np.mean(scales**2))) ** (1 / setting.gates)
    return balanced(setting, V, g, b, a, np.zeros(outputs))


def without_dead_units(layers: Layers) -> Layers:
    size = np.linalg.norm(layers.a, axis=1) * np.linalg.norm(layers.U, axis=1)
    alive = size >= DEAD_UNIT * size.max()
    H = units(layers.b[~alive], layers.setting.softness)[0]
    c = layers.c + H @ layers.a[~alive]
    return balanced(layers.setting, layers.V[alive], layers.g, layers.b[alive], layers.a[alive], c)


def shaken(layers: Layers, sample: Sample, share: float, rng: np.random.Generator) -> Layers:
    """Give dead directions and gates a small size, from which the data can grow them again."""
    m, g = layers.setting.gates, layers.g
    if m:
        g = np.maximum(np.abs(g), share ** (1 / (m + 1)) * np.abs(g).max()) + TINY
    V = layers.W / g**m
    noise = rng.normal(size=V.shape) * (sample.table.gain > 0) / np.sqrt(V.shape[1])
    return balanced(
        layers.setting, V + share * np.abs(V).max() * noise, g, layers.b, layers.a, layers.c
    )


def with_new_units(layers: Layers, sample: Sample, count: int, rng: np.random.Generator) -> Layers:
    """Add the `count` random units of the present subspace that best explain the residual."""
    if count <= 0:
        return layers
    sample = sample.thinned(POOL_ROWS)
    X, softness, root_share = sample.X, layers.setting.softness, np.sqrt(sample.shares)[:, None]
    K = len(layers.b)
    mix = rng.normal(size=(POOL * count, K)) / np.sqrt(K)
    z = X @ layers.W.T
    z_new = z @ mix.T
    b = -z_new[rng.integers(len(X), size=len(mix)), np.arange(len(mix))]
    H = units(z + layers.b, softness)[0]
    residual = root_share * sample.table.loss.residual(H @ layers.a + layers.c, sample.Y)
    known = np.linalg.qr(root_share * np.c_[H, np.ones(len(X))])[0]
    new = root_share * units(z_new + b, softness)[0]
    new -= known @ (known.T @ new)
    gain = np.square(new.T @ residual).sum(axis=1) / (
        np.square(new).sum(axis=0) + layers.setting.decay
    )
    best = np.argsort(-gain)[:count]
    return balanced(
        layers.setting,
        np.r_[layers.V, mix[best] @ layers.V],
        layers.g,
        np.r_[layers.b, b[best]],
        np.r_[layers.a, np.zeros((count, layers.a.shape[1]))],
        layers.c,
    )
