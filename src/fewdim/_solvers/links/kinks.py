"""A link of infinitely many ReLU units, for a subspace that the rows barely determine.

With the directions B (d, r), units ``relu(w . (B^T x, 1))`` with standard normal w and output
weights make a Gaussian process with the arc-cosine kernel. The longer B is, the closer the kinks
lie to the centre. The covariance is ``k + CONSTANT + noise / weights``, at its best amplitude.

A descent costs a hundred times that of a small family, so it starts from their best minima. But it
can follow any link, and so it places the subspace where they only come near.
"""

import numpy as np

from fewdim._gp import evidence
from fewdim._gp.kernels import ArcCosine
from fewdim._gp.priors import BASIS_ENTRY
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.layers import Layers, shallow_layers
from fewdim._solvers.links.descent import Rows
from fewdim._solvers.links.fit import LinkLayers, LinkPlan
from fewdim._solvers.links.search import SHAKE, LinkSearch, distance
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
# The descents start from this many minima of each family.
STARTS = 2
# Leaving out this share of the rows frees a subspace from those that hold it in its mode.
LEFT_OUT = 0.2
# A mode's weight is its posterior density to the power of one over this. The densest mode is often
# a narrow one, which holds less of the posterior than its height suggests.
TEMPERATURE = 4.0
# At most this many modes are kept, and averaged if they have this fraction of the greatest weight.
MODES, LEAST_WEIGHT = 6, 0.05
# The kinks that stand for each mode's infinitely many: a few for each row.
KINKS = 200


def fit_kinks(
    sample: Sample, start: Layers | None, plan: LinkPlan, rng: np.random.Generator
) -> Layers:
    """The average of the likeliest modes that `plan.hops` hops find, at the rank of its family."""
    assert plan.family is not None
    search, rank = LinkSearch(Rows.of(sample), rng), plan.family.rank
    search.hop(search.searched(rank) or [plan.family], plan.budget)
    starts = search.minima(STARTS) + ([start.link.V] if isinstance(start, LinkLayers) else [])
    spread = np.eye(sample.X.shape[1])[:, sample.dataset.varies]
    bases = [V[:, :-1].T for V in starts] or [rng.normal(size=(len(spread.T), rank))]
    modes = _distinct([most_probable(spread @ B, sample) for B in bases])
    for hop in range(plan.hops):
        # The best mode is chosen most often, and the last of them least.
        B = np.linalg.qr(modes[rng.integers(len(modes), size=2).min()].B)[0]
        if hop % 2:
            shake = spread @ rng.normal(size=(spread.shape[1], rank)) / spread.shape[1] ** 0.5
            B += rng.uniform(SHAKE[0], SHAKE[1] / 2) * shake
        else:
            kept = rng.permutation(len(sample))[int(LEFT_OUT * len(sample)) :]
            part = Sample(sample.dataset, sample.rows[kept], sample.weights[kept])
            B = most_probable(B, part, TRIALS // 3).B
        modes = _distinct([*modes, most_probable(B, sample)])
    weights = np.exp([(modes[0].value - mode.value) / TEMPERATURE for mode in modes])
    weights = weights[weights >= LEAST_WEIGHT]
    weights /= weights.sum()
    parts = [_posterior_mean(mode, w, rng) for mode, w in zip(modes, weights, strict=False)]
    W, b, a, c = map(np.concatenate, zip(*parts, strict=True))
    return shallow_layers(Network(W, b, a[:, 0], c.sum()))


def _distinct(modes: list["Evidence"]) -> list["Evidence"]:
    """The likeliest modes, without any near a likelier one, lest copies crowd out the rest."""
    kept: list[Evidence] = []
    for mode in sorted(modes, key=lambda mode: mode.value):
        if len(kept) < MODES and all(distance(mode.B, other.B) > SHAKE[0] for other in kept):
            kept.append(mode)
    return kept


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


def most_probable(directions: Array, sample: Sample, trials: int = TRIALS) -> Evidence:
    """The mode that damped Newton steps reach from the span of `directions` (d, r)."""
    basis = np.linalg.qr(directions)[0]
    first = Evidence(FIRST_LENGTH * basis, np.log(FIRST_NOISE), sample)
    damping = np.r_[np.full(basis.size, DAMPING), NOISE_DAMPING]
    longest = np.r_[np.full(basis.size, np.inf), LONGEST_STEP]
    return evidence.newton(first, trials, TOLERANCE, damping, longest)


def _posterior_mean(
    mode: Evidence, weight: float, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """W (M, d), b (M,), a (M, 1) and c (1, 1) of `weight` times the mean, with M random units.

    The units come in opposite pairs, and all have the length that gives ``H H^T`` the mean k.
    """
    w = rng.normal(size=(KINKS, mode.U.shape[1]))
    w *= np.sqrt(np.pi / KINKS / np.square(w).mean(axis=1, keepdims=True))
    w = np.concatenate([w, -w])
    H = np.maximum(mode.U @ w.T, 0)
    A = weight * np.linalg.solve(H @ H.T + CONSTANT + np.diag(mode.noise), mode.sample.Y)
    return w[:, :-1] @ mode.B.T, w[:, -1], H.T @ A, CONSTANT * A.sum(axis=0, keepdims=True)
