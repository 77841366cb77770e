"""The marginal likelihood of a subspace, under a link of infinitely many ReLU units.

With the directions B (d, r), units ``relu(w . (B^T x, 1))`` with standard normal w and output
weights make a Gaussian process with the arc-cosine kernel. The longer B is, the closer the kinks
lie to the centre. The covariance is ``k + CONSTANT + noise / weights``, at its best amplitude.
"""

import numpy as np

from fewdim._gp import evidence
from fewdim._gp.kernels import ArcCosine
from fewdim._gp.priors import BASIS_ENTRY
from fewdim._math.arrays import Array
from fewdim._solvers.problem import Sample
from fewdim._solvers.stopping import check_stop

# The variance of the constant term: about k's own diagonal, once B is fitted.
CONSTANT = 100.0
# B starts at this length and the noise at this value, which is 0.2% of k's diagonal then.
FIRST_LENGTH, FIRST_NOISE = 2.0, 0.06
# The noise is this plus what is learned, which keeps K definite.
LEAST_NOISE = 1e-4
# Newton's first damping of B's entries, and of the logarithm of the noise, which has much further
# to go. A step changes the latter by the third number at most.
DAMPING, NOISE_DAMPING, LONGEST_STEP = 10.0, 1.0, 4.0
# Newton's method ends after this many trials, or once a step gains under this many nats.
TRIALS, TOLERANCE = 40, 0.02


class Evidence:
    """Minus the log posterior of B and the noise, as `value`."""

    def __init__(self, B: Array, log_noise: float, sample: Sample) -> None:
        self.B, self.log_noise, self.sample = B, log_noise, sample
        self.U = np.c_[sample.X @ B, np.ones(len(sample))]
        self._learned_noise = np.exp(log_noise) / (len(sample) * sample.normalized_weights)
        #: (n,) for each row.
        self.noise = self._learned_noise + LEAST_NOISE
        K, self._partials = ArcCosine("u").with_partials({"u": self.U}, {"u": self.U})
        self._evidence = evidence.Evidence(K + CONSTANT, self.noise, sample.Y, fit_scale=True)
        self.value = self._evidence.value + BASIS_ENTRY(B)[0]

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and the information, in B's columns and then the log noise."""
        X, a, G = self.sample.X, self._evidence.weights[:, 0], self._evidence.by_covariance()
        partials = self._partials()[:-1]
        by_B = 2 * np.vecdot(partials, G) @ X + BASIS_ENTRY(self.B.T)[1]
        changes = [X * (E @ a)[:, None] + E.T @ (X * a[:, None]) for E in partials]
        changes.append(self._learned_noise * a)
        information = self._evidence.information(np.column_stack(changes)[None])
        prior = np.diag(np.r_[np.full(self.B.size, BASIS_ENTRY.precision), 0])
        return np.r_[by_B.ravel(), G.diagonal() @ self._learned_noise], information + prior

    def moved(self, step: Array) -> "Evidence":
        check_stop()
        B = self.B + step[:-1].reshape(self.B.T.shape).T
        return Evidence(B, self.log_noise + step[-1], self.sample)


def most_probable(basis: Array, sample: Sample) -> Evidence:
    """The mode that damped Newton steps reach from an orthonormal basis (d, r)."""
    first = Evidence(FIRST_LENGTH * basis, np.log(FIRST_NOISE), sample)
    damping = np.r_[np.full(basis.size, DAMPING), NOISE_DAMPING]
    longest = np.r_[np.full(basis.size, np.inf), LONGEST_STEP]
    return evidence.newton(first, TRIALS, TOLERANCE, damping, longest)
