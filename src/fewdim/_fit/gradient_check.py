"""Whether the given gradients agree with the values."""

import numpy as np

from fewdim._fit.validation import Candidate, OutOfFold

# A fit to the values alone must reach this R² before it can judge the gradients.
MIN_SCORE = 0.2
# A perfect fit may differ from right gradients by this factor, since adjoints are inexact.
# A poorer fit has flatter slopes, and the factor is divided by its R².
TOLERANCE = 1.6
# The rows that the gradients are compared on.
ROWS = 200


def gradient_disagreements(candidates: list[Candidate], out_of_fold: OutOfFold) -> dict[int, float]:
    """The outputs whose gradients G plainly disagree, each with G's size relative to the values'.

    With A the gradients of the best fit to the values alone, that is ``<A, G> / <A, A>``. The inner
    product is that of the inputs' covariance, as the values say nothing where inputs do not vary.
    """
    plain = [c for c in candidates if c.stage.kind == "trained" and not c.hyper.gradient_weight]
    best = min(plain, key=lambda c: c.loss)
    sample = out_of_fold.folds[0].train
    assert sample.dataset.G is not None
    X = sample.subsample(ROWS).X
    ratios = {}
    for output, score in enumerate(out_of_fold.output_scores(best.F)):
        rows = sample.rows[np.isfinite(sample.dataset.G[sample.rows, output]).any(axis=1)][:ROWS]
        if score < MIN_SCORE or not len(rows):
            continue
        G = sample.dataset.G[rows, output]
        A = best.layers[0].network().gradient(sample.dataset.inputs(rows))[:, output]
        A, G = np.where(np.isfinite(G), A, 0) @ X.T, np.nan_to_num(G) @ X.T
        if A.any():
            ratio = float(np.vdot(A, G) / np.vdot(A, A))
            if not score / TOLERANCE <= ratio <= TOLERANCE / score:
                ratios[output] = ratio
    return ratios
