"""Average candidates. An average of shallow networks is one shallow network."""

from collections import Counter
from typing import TypeAlias

import numpy as np

from fewdim._math.network import Network
from fewdim._selection.validation import Candidate, HeldOut

#: Candidates with weights that sum to 1, the best first.
Blend: TypeAlias = dict[Candidate, float]


def blended(candidates: list[Candidate], held_out: HeldOut, picks: int) -> Blend:
    """Add, again and again, the candidate that leaves the average with the least held-out loss."""
    picked: list[Candidate] = []
    total, losses = np.zeros_like(candidates[0].F), []
    for count in range(1, picks + 1):
        trials = [held_out.mean_loss((total + other.F) / count) for other in candidates]
        picked.append(candidates[int(np.argmin(trials))])
        total += picked[-1].F
        losses.append(min(trials))
    picked = picked[: int(np.argmin(losses)) + 1]
    return {candidate: times / len(picked) for candidate, times in Counter(picked).items()}


def average(networks: list[Network], weights: list[float]) -> Network:
    pairs = list(zip(networks, weights, strict=True))
    return Network(
        np.concatenate([network.W for network in networks]),
        np.concatenate([network.b for network in networks]),
        np.concatenate([weight * network.a for network, weight in pairs]),
        np.sum([weight * network.c for network, weight in pairs], axis=0),
        softness=np.concatenate([network.softness for network in networks]),
    )


def fold_average(blend: Blend, fold: int) -> Network:
    return average([candidate.layers[fold].network() for candidate in blend], list(blend.values()))
