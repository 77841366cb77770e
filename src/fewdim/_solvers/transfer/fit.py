"""The costly rows' fit of a lesson, as one stage of training."""

from dataclasses import dataclass

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.layers import Layers, shallow_layers, units
from fewdim._solvers.problem import Sample
from fewdim._solvers.transfer.features import FIRST_CURVE, Lesson, Part, bands
from fewdim._solvers.transfer.posterior import (
    AMPLITUDES,
    EVIDENCE_ROWS,
    averaged_weights,
    learned_metric,
)

# The ranges of the amplitudes of f itself and of its curves, and of both where they are left out.
OF_VALUE, OF_CURVES, NOTHING = (0.1, 3.0), (1e-3, 0.5), (1e-8, 1e-8)
# The range of the standard deviation that a tilt adds to an index, and its Gauss-Newton steps.
OF_TILT, TILT_STEPS = (0.01, 1.0), 2


@dataclass(frozen=True)
class LessonLayers(Layers):
    """A fit as a network of depth 2, with the features that its rows shaped."""

    own: Part


def fit_lesson(
    sample: Sample, start: Layers | None, lesson: Lesson, rng: np.random.Generator, *, tilts: bool
) -> Layers:
    """The posterior mean. A tilt is linearised about its last estimate, which is Gauss-Newton.

    It takes the metric from `start`, if there is one.
    """
    X, y, weights = sample.X, sample.Y[:, 0], sample.normalized_weights
    own = start.own if isinstance(start, LessonLayers) else _own_part(sample, lesson, rng)
    turning, parts = [lesson.of_indices, own], [lesson.of_indices, own, *lesson.of_inputs]
    fixed = [F for part in lesson.of_inputs for F in part.at(X)]
    ranges = np.tile(AMPLITUDES, (sum(len(part.groups) for part in parts), 1))
    ranges[0], ranges[FIRST_CURVE : len(lesson.of_indices.groups)] = OF_VALUE, OF_CURVES
    if not lesson.has_values:
        ranges[[0, *range(FIRST_CURVE, len(lesson.of_indices.groups))]] = NOTHING
    # An index's shift has the same prior as all of its turning together.
    spread = np.r_[sample.dataset.varies / sample.dataset.varies.sum() ** 0.5, 1]
    terms, to_inputs = np.c_[X, np.ones(len(X))] * spread, np.linalg.pinv(lesson.V)
    tilt, a = np.zeros((len(lesson.V), len(spread))), start.a[:, 0] if start else None

    steps = tilts * (TILT_STEPS + (a is None))
    for step in range(steps + 1):
        moved = X + terms @ (to_inputs @ tilt).T
        features = [*(F for part in turning for F in part.at(moved)), *fixed]
        if step < steps and a is not None:
            slopes = _gradient(turning, a, moved) @ to_inputs
            T = (slopes[:, :, None] * terms[:, None]).reshape(len(X), -1)
            target, more = y + T @ tilt.ravel(), np.r_[ranges, [OF_TILT]]
            *w, new = averaged_weights([*features, T], target, weights, more, rng)
            tilt = new.reshape(tilt.shape)
        else:
            w = averaged_weights(features, y, weights, ranges, rng)
        each = iter(w)
        a = np.concatenate([sum(A @ next(each) for A in part.groups) for part in parts])

    assert a is not None
    Wb = np.concatenate([np.c_[part.W, part.b] for part in parts])
    count = sum(len(part.b) for part in turning)
    Wb[:count] += Wb[:count, :-1] @ to_inputs @ (tilt * spread)
    c = weights @ (y - units(X @ Wb[:, :-1].T + Wb[:, -1], 1.0)[0] @ a)
    network = Network(Wb[:, :-1], Wb[:, -1], a, c, softness=1.0)
    return LessonLayers(**vars(shallow_layers(network)), own=own)


def _own_part(sample: Sample, lesson: Lesson, rng: np.random.Generator) -> Part:
    """A smooth function of the indices, in the metric that the costly rows ask for."""
    rows, metric = sample.subsample(EVIDENCE_ROWS), lesson.V * lesson.importance[:, None]
    F = lesson.of_indices._replace(groups=lesson.of_indices.groups[:1]).at(rows.X)[0]
    M = learned_metric(rows.X @ metric.T, F - F.mean(axis=0), rows.Y[:, 0], rng)
    return bands(M @ metric, (1.0,), lesson.X, rng)


def _gradient(parts: list[Part], a: Array, X: Array) -> Array:
    """(n, d): that of the `parts`, whose output weights are the first of `a`."""
    W, b = np.concatenate([part.W for part in parts]), np.concatenate([part.b for part in parts])
    H, root = units(X @ W.T + b, 1.0)
    return np.asarray((H / root * a[: len(b)]) @ W)
