"""Families of curves. Each maps inputs in [-1, 1] to a curve on points t in [0, 1]."""

import numpy as np
from common import TEST_ROWS, teacher


def oscillation(X, t, seed):
    """A damped spring. Five of the inputs are its constants and its start."""
    mass, stiffness, damping, start, speed = (1 + X[:, :5] * [0.3, 0.3, 0.5, 0.5, 1]).T[..., None]
    rate = 1.5 * damping / mass
    frequency = np.sqrt(250 * stiffness / mass - rate**2)
    sine = (5 * (speed - 1) + rate * start) / frequency * np.sin(frequency * t)
    return np.exp(-rate * t) * (start * np.cos(frequency * t) + sine)


def front(X, t, seed):
    """A step whose place and width follow two mixtures of all the inputs."""
    place, width = _indices(X, 2, seed)
    return np.tanh((t - 0.5 - 0.2 * place) / (0.06 * np.exp(0.4 * width)))


def spectrum(X, t, seed):
    """Three peaks on a slope. They move, grow and widen with three mixtures of the inputs."""
    u, v, w = _indices(X, 3, seed)
    peaks = [(np.exp(0.5 * u), 0.25 + 0.03 * v), (1 + v * w, 0.55), (0.7, 0.8 + 0.04 * w)]
    width = 0.04 * np.exp(0.3 * u)
    return 0.2 * v * t + sum(height / (1 + ((t - at) / width) ** 2) for height, at in peaks)


def dose(X, t, seed):
    """A drug's level in the blood, from four of the inputs, after a fifth's delay."""
    amount, uptake, clearance, volume = np.exp(0.5 * X[:, :4]).T[..., None]
    rise, fall = 20 * uptake, 3 * clearance / volume
    since = np.maximum(t - 0.05 * (1 + X[:, 4:5]), 0)
    return amount / volume * rise / (rise - fall) * (np.exp(-fall * since) - np.exp(-rise * since))


def modes(X, t, seed):
    """Six sines, whose amplitudes are ReLU networks on two directions."""
    order = np.arange(1, 7)[:, None]
    return teacher(X.shape[1], 2, seed, outputs=6)(X) @ (np.sin(np.pi * order * t) / order)


def _indices(X, rank, seed):
    basis = np.linalg.qr(np.random.default_rng([seed, rank]).normal(size=(X.shape[1], rank)))[0]
    return (X @ basis).T[..., None]


#: Each family, and its number of inputs.
FAMILIES = {oscillation: 8, front: 12, spectrum: 10, dose: 6, modes: 20}


def curves(family, n_train, points, noise, seed, n_test=TEST_ROWS // 2):
    """Noisy training rows, then test inputs with their true curves and their noisy ones.

    The noise is a share of the curves' root-mean-square deviation from their mean.
    """
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_train + n_test, FAMILIES[family]))
    truth = family(X, np.linspace(0, 1, points), seed)
    Y = truth + noise * np.sqrt(truth.var(axis=0).mean()) * random.normal(size=truth.shape)
    return X[:n_train], Y[:n_train], X[n_train:], truth[n_train:], Y[n_train:]
