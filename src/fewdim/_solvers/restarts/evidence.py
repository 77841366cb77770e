"""The marginal likelihood of a subspace, under a link of infinitely many ReLU units.

With the directions B (d, r) and ``u = (B^T x, 1)``, units ``relu(w . u)`` with standard normal w
and output weights make a Gaussian process. Its kernel is Cho and Saul's (2009),

    k(u, v) = 2 pi E[relu(w . u) relu(w . v)] = |u| |v| sin(t) + (pi - t) u . v,

where t is the angle between u and v. The longer B is, the closer the kinks lie to the centre. Let
``K = k + CONSTANT + noise / weights``, ``A = K^-1 y`` and ``q = y . A``. With the best amplitude,
and a standard normal prior on B, minus the log posterior is

    n log(q / n) / 2 + log det(K) / 2 + |B|^2 / 2.

Its derivative in K is ``D = (K^-1 - n A A^T / q) / 2``, and its curvature is taken as the average
information, as for a wide layer.
"""

import numpy as np
from scipy.linalg import lapack

from fewdim._math.arrays import Array
from fewdim._solvers.problem import Sample
from fewdim._solvers.stopping import check_stop

# The variance of the constant term: about k's own diagonal, once B is fitted.
CONSTANT = 100.0
# B starts at this length and the noise at this value, which is 0.2% of k's diagonal then.
FIRST_LENGTH, FIRST_NOISE = 2.0, 0.06
# The noise is this plus what is learned, which keeps K definite.
LEAST_NOISE = 1e-4
# The logarithm of the noise has much further to go than B's entries, so it has this share of the
# damping. A step changes it by the second number at most.
NOISE_DAMPING, LONGEST_STEP = 0.1, 4.0
# Newton's method ends after this many trials, or once a step gains under this many nats.
TRIALS, TOLERANCE = 40, 0.02
FIRST_DAMPING, DAMPING_UP, DAMPING_DOWN = 10.0, 5.0, 3.0


class Evidence:
    """Minus the log posterior of B and the noise, as `value`."""

    def __init__(self, B: Array, log_noise: float, sample: Sample) -> None:
        self.B, self.log_noise, self.sample = B, log_noise, sample
        y, n = sample.Y[:, 0], len(sample)
        self.U = U = np.c_[sample.X @ B, np.ones(n)]
        self._lengths = np.linalg.norm(U, axis=1)
        products, sizes = U @ U.T, np.outer(self._lengths, self._lengths)
        cosines = np.clip(products / sizes, -1, 1)
        self._sines, self._arcs = np.sqrt(1 - cosines * cosines), np.pi - np.arccos(cosines)
        self._learned_noise = np.exp(log_noise) / (n * sample.normalized_weights)
        #: (n,) for each row.
        self.noise = self._learned_noise + LEAST_NOISE
        K = sizes * self._sines + self._arcs * products + CONSTANT + np.diag(self.noise)
        self._factor, failed = lapack.dpotrf(K, lower=1, clean=1)
        self.value = np.inf
        if not failed:
            self._A = lapack.dpotrs(self._factor, y, lower=1)[0]
            self._q = y @ self._A + np.finfo(float).tiny
            fit = n * np.log(self._q / n) + np.vdot(B, B)
            self.value = float(fit / 2 + np.log(self._factor.diagonal()).sum())

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and the average information, in B's columns and then the log noise.

        They follow from ``dk(u, v) / du = (pi - t) v + |v| sin(t) u / |u|``.
        """
        X, A, n = self.sample.X, self._A, len(self.sample)
        L = lapack.dtrtri(self._factor, lower=1)[0]
        D = (L.T @ L - n / self._q * np.outer(A, A)) / 2
        gradient, changes = [], []  # the latter is dK A, for each parameter
        for u, column in zip(self.U.T, self.B.T, strict=False):
            E = self._arcs * u + self._sines * np.outer(u / self._lengths, self._lengths)
            gradient.append(2 * (D * E).sum(axis=1) @ X + column)
            changes.append(X * (E @ A)[:, None] + E.T @ (X * A[:, None]))
        gradient.append([D.diagonal() @ self._learned_noise])
        C, white = L @ np.column_stack([*changes, self._learned_noise * A]), L @ self.sample.Y
        C -= white @ (white.T @ C) / self._q  # the amplitude takes up this part
        prior = np.diag(np.r_[np.ones(self.B.size), 0])
        return np.concatenate(gradient), n / self._q * C.T @ C / 2 + prior

    def moved(self, step: Array) -> "Evidence":
        B = self.B + step[:-1].reshape(self.B.T.shape).T
        return Evidence(B, self.log_noise + step[-1], self.sample)


def most_probable(basis: Array, sample: Sample) -> Evidence:
    """The mode that damped Newton steps reach from an orthonormal basis (d, r)."""
    point = Evidence(FIRST_LENGTH * basis, np.log(FIRST_NOISE), sample)
    damping, derivatives = FIRST_DAMPING, None
    for _ in range(TRIALS):
        check_stop()
        gradient, information = derivatives = derivatives or point.derivatives()
        system = information + damping * np.diag(np.r_[np.ones(basis.size), NOISE_DAMPING])
        system[-1, -1] += abs(gradient[-1]) / LONGEST_STEP
        trial = point.moved(-np.linalg.solve(system, gradient))
        if not trial.value < point.value:
            damping = DAMPING_UP * damping + 1
            continue
        if point.value - trial.value < TOLERANCE:
            return trial
        point, damping, derivatives = trial, damping / DAMPING_DOWN, None
    return point
