"""Networks from several searches as one, and the fewest directions that all its outputs need."""

from collections.abc import Callable, Sequence

import numpy as np

from fewdim._fit.config import SearchConfig
from fewdim._fit.options import Options
from fewdim._fit.projection import DIRECTIONS, SubspaceProjector
from fewdim._fit.rank import within_noise
from fewdim._fit.validation import OutOfFold
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.problem import Sample

# A projection holds a few arrays of a value for each row and unit. Each has at most this many.
UNIT_VALUES = 10**7


def summed(networks: Sequence[Network], mixes: Sequence[Array]) -> Network:
    """``sum_k networks[k](x) @ mixes[k]``, as one network. A mix may be a sparse array."""
    pairs = list(zip(networks, mixes, strict=True))
    return Network(
        np.concatenate([network.W for network in networks]),
        np.concatenate([network.b for network in networks]),
        np.concatenate([network.a @ mix for network, mix in pairs]),
        sum(network.c @ mix for network, mix in pairs),
        softness=np.concatenate([network.softness for network in networks]),
    )


def projector_of(
    network: Network, sample: Sample, options: Options, mixes: Array | None = None
) -> SubspaceProjector:
    rows = sample.subsample(UNIT_VALUES // max(len(network.b), 1))
    directions = max(DIRECTIONS, options.rank or 0)
    return SubspaceProjector(network, rows, options.config, directions, mixes)


def constants(out_of_fold: OutOfFold) -> Array:
    """The held-out outputs at rank 0."""
    folds = out_of_fold.folds
    return np.repeat([f.train.best_constant() for f in folds], [len(f.test) for f in folds], axis=0)


def shared_rank(
    at_rank: Callable[[int], Array],
    whole: Array,
    out_of_fold: OutOfFold,
    options: Options,
    allows: Callable[[int, Array], bool] = lambda *_: True,
) -> tuple[int, list[Array]]:
    """The lowest allowed rank that ties with no projection, and held-out outputs to one more.

    `whole` holds those outputs without projection. Each output's errors count relative to its own
    there, so a direction is kept even if only an output that is nearly exact needs it. `allows` is
    given a rank and its held-out outputs.
    """
    config, d = options.config, out_of_fold.folds[0].train.dataset.n_inputs
    path, rank = [constants(out_of_fold)], options.rank
    while len(path) <= min(d, config.max_scored_rank + 1 if rank is None else rank + 1):
        path.append(F := at_rank(len(path)))
        if rank is None and _ties(F, whole, out_of_fold, config) and allows(len(path) - 1, F):
            rank = len(path) - 1
    return len(path) - 1 if rank is None else rank, path


def squared_errors(F: Array, out_of_fold: OutOfFold) -> Array:
    """(rows, m) those of the predictions that the held-out outputs F stand for."""
    return np.asarray(np.square(out_of_fold.loss.predict(F) - out_of_fold.Y))


def _ties(F: Array, whole: Array, out_of_fold: OutOfFold, config: SearchConfig) -> bool:
    weights = out_of_fold.normalized_weights
    errors, least = (squared_errors(each, out_of_fold) + config.exact_loss for each in (F, whole))
    own = weights @ least
    # Among thousands of outputs some would lose this much by chance, so a few may.
    if np.quantile(weights @ errors / own, config.guarded_outputs) > config.clear_ratio:
        return False
    errors, least = errors @ (1 / own) / len(own), least @ (1 / own) / len(own)
    return within_noise(errors, least, out_of_fold, config, full_margin=False)
