"""Choose a feature layer's blocks, and turn it into a network."""

from dataclasses import dataclass, replace

import numpy as np

from fewdim._gp.priors import TYPICAL_SPREAD
from fewdim._gp.process import Covariance
from fewdim._math.arrays import Array, row_blocks
from fewdim._solvers.config import RandomFeaturesConfig
from fewdim._solvers.layers import Layers, linear_layers, units
from fewdim._solvers.problem import Hyperparameters, Sample
from fewdim._solvers.random_features.blocks import Blocks, Features
from fewdim._solvers.random_features.likelihood import (
    JITTER,
    Likelihood,
    WeightedRows,
    most_probable,
)
from fewdim._solvers.screening import promising_inputs, screening_scores

# The linear terms, the single inputs and the noise start at these shares of Y's spread.
FIRST_LINEAR, FIRST_SINGLES, FIRST_NOISE = 0.5, 0.5, 0.1
# A new pair's amplitude starts at the noise, which it is to explain, plus this.
FIRST_PAIR = 0.05
# A block whose share of the fit is under this fraction of the noise is dropped.
IDLE = 0.02
# The likelihood sees at most this many mixtures of the outputs.
OUTPUT_MIXTURES = 3
# Two units whose kinks are this far to either side make one sigmoid. It is off by under 1e-3.
HALF_GAP = 0.05


@dataclass(frozen=True)
class RandomFeatureLayers(Layers):
    """A feature layer as a network of depth 2, with the inputs and the blocks that it came from."""

    inputs: Array
    blocks: Blocks


def fit_random_features(
    sample: Sample,
    start: Layers | None,
    rng: np.random.Generator,
    config: RandomFeaturesConfig,
    *,
    few: bool = False,
) -> RandomFeatureLayers:
    """Learn the blocks on few features and few rows, then the output weights on many of both.

    With `few`, the layer sees only the few inputs that screening ranks first. On scarce rows the
    scales of all the others would fit noise.
    """
    if isinstance(start, RandomFeatureLayers):
        inputs, blocks = start.inputs, start.blocks
    else:
        inputs = np.flatnonzero(sample.dataset.varies)
        if few:
            inputs = np.sort(
                np.argsort(-screening_scores(sample), kind="stable")[: config.few_inputs]
            )
        elif len(inputs) > config.inputs:
            inputs = np.sort(promising_inputs(sample, config.inputs))
        blocks = _first_blocks(len(inputs))
    outputs = sample.Y.shape[1]
    mixtures = np.linalg.qr(rng.normal(size=(outputs, min(outputs, OUTPUT_MIXTURES))))[0]

    def drawn(blocks: Blocks, X: Array, growth: int) -> Features:
        whole = int(config.features_per_row * np.clip(len(sample), *config.feature_rows))
        sizes = [growth * config.block_features.get(len(J), whole) for J in blocks.inputs]
        return Features.draw(blocks, sizes, X, rng)

    def learned(blocks: Blocks, n_rows: int) -> Likelihood:
        part = sample.subsample(n_rows)
        root = np.sqrt(len(part) * part.normalized_weights)[:, None]
        rows = WeightedRows(part.X[:, inputs], root * part.Y @ mixtures, root)
        features = drawn(blocks, rows.X, config.growth[0] if start else 1)
        return most_probable(blocks, features, rows, config.trials)

    point = learned(blocks, config.final_rows if start else config.search_rows)
    for _ in range(0 if start or few else config.pair_rounds):
        if not (pairs := _promising_pairs(point, config)):
            break
        blocks = _without_idle(point)
        for pair in pairs:
            blocks = blocks.added(pair, TYPICAL_SPREAD / 2**0.5, point.noise**0.5 + FIRST_PAIR)
        point = learned(blocks, config.search_rows)
    blocks = _without_idle(point)
    growth = config.growth[bool(start)]
    return _as_layers(blocks, drawn(blocks, point.rows.X, growth), sample, inputs)


def _first_blocks(d: int) -> Blocks:
    """A block for each input, and one for all of them."""
    linear_and_noise = np.log([*[FIRST_LINEAR / d**0.5] * d, FIRST_NOISE])
    blocks = Blocks((), np.empty(0), np.empty(0), linear_and_noise)
    if d > 1:
        blocks = blocks.added(tuple(range(d)), TYPICAL_SPREAD / d**0.5, 1.0)
    for j in range(d):
        blocks = blocks.added((j,), TYPICAL_SPREAD, FIRST_SINGLES / d**0.5)
    return blocks


def _without_idle(point: Likelihood) -> Blocks:
    M = len(point.features.shifts)
    P, members = point.P[:, :M], point.features.shares > 0
    terms = [P @ (w[:, None] * members) for w in point.evidence.weights.T @ P]
    return point.blocks.only(np.std(terms, axis=1).max(axis=0) > IDLE * point.noise**0.5)


def _promising_pairs(point: Likelihood, config: RandomFeaturesConfig) -> list[tuple[int, int]]:
    """The pairs without a block whose products best explain what the layer leaves.

    A term t has the score ``(t^T K^-1 y)^2 / t^T K^-1 t``, which is chi-squared if the layer needs
    no such term. The largest of N is then about 2 log N, which a pair has to beat. The terms
    are the products of each input, or its square, with the other's.
    """
    X, L = point.rows.X, point.evidence.covariance.whitener
    first, second = np.triu_indices(X.shape[1], 1)
    powers = np.stack([X, X * X - np.square(X).mean(axis=0)], axis=2)
    terms = (powers[:, first, :, None] * powers[:, second, None, :]).reshape(len(X), -1)
    terms *= point.rows.root
    squares = np.square(L @ terms).sum(axis=0) + np.finfo(float).tiny
    scores = (
        (np.square(point.evidence.weights.T @ terms).mean(axis=0) / squares)
        .reshape(-1, 4)
        .max(axis=1)
    )
    pairs = [(int(first[k]), int(second[k])) for k in np.argsort(-scores)]
    promising = pairs[: np.count_nonzero(scores > 2 * np.log(terms.shape[1] + 1))]
    return [pair for pair in promising if pair not in point.blocks.inputs][: config.new_pairs]


def _as_layers(
    blocks: Blocks, drawn: Features, sample: Sample, inputs: Array
) -> RandomFeatureLayers:
    """The posterior mean on all of `sample`. Two units make each sigmoid."""
    noise, d = float(np.exp(2 * blocks.linear_and_noise[-1])), sample.dataset.n_inputs
    narrow, b = drawn.first_layer(blocks, len(inputs))
    gains, slopes = drawn.amplitudes(blocks), np.exp(blocks.linear_and_noise[:-1])
    roots = np.sqrt(len(sample) * sample.normalized_weights)[:, None]

    def features(rows: slice) -> Array:
        X = sample.X[rows][:, inputs]
        z = X @ narrow.T + b
        sigmoids = (units(z + HALF_GAP, 1.0)[0] - units(z - HALF_GAP, 1.0)[0]) / HALF_GAP - 1
        return np.asarray(np.c_[sigmoids * gains, X * slopes, np.ones(len(X))] * roots[rows])

    size, Y = len(b) + len(inputs) + 1, roots * sample.Y
    if len(sample) <= size:
        P = features(slice(None))
        weights = P.T @ _ridge_solve(P @ P.T, Y, noise)
    else:
        gram, pull = np.zeros((size, size)), np.zeros((size, Y.shape[1]))
        for rows in row_blocks(len(sample), size // 8):
            P = features(rows)
            gram, pull = gram + P.T @ P, pull + P.T @ Y[rows]
        weights = _ridge_solve(gram, pull, noise)

    a, W, B = weights[: len(b)] * gains[:, None], np.zeros((len(b), d)), np.zeros((d, Y.shape[1]))
    W[:, inputs], B[inputs] = narrow, weights[len(b) : -1] * slopes[:, None]
    line = linear_layers(B, weights[-1] - a.sum(axis=0), softness=1.0)
    whole = replace(
        line,
        hyper=Hyperparameters(2, noise, 1.0),
        U=np.concatenate([W, W, line.U]),
        b=np.concatenate([b + HALF_GAP, b - HALF_GAP, line.b]),
        a=np.concatenate([a / HALF_GAP, -a / HALF_GAP, line.a]),
    )
    return RandomFeatureLayers(**vars(whole), inputs=inputs, blocks=blocks)


def _ridge_solve(gram: Array, right: Array, noise: float) -> Array:
    return Covariance(gram, noise + JITTER * gram.trace() / len(gram)).solve(right)
