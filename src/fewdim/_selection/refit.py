"""Train the chosen candidates on every row, and average them."""

from dataclasses import replace
from math import ceil

from fewdim._math.network import Network
from fewdim._selection.averaging import Blend, average
from fewdim._selection.workers import Workers
from fewdim._solvers.layers import Layers
from fewdim._solvers.problem import Sample
from fewdim._solvers.train import Job

NETWORKS = 20
ROWS = 4000
WORSE = 1.25


def refitted(blend: Blend, sample: Sample, workers: Workers, seed: int) -> Network:
    starts = {
        c: [
            c.layers[(place + k) % len(c.layers)]
            for k in range(min(ceil(NETWORKS * weight), len(c.layers)))
        ]
        for place, (c, weight) in enumerate(blend.items())
    }
    jobs = [
        Job(
            replace(c.stage, steps=2 * c.stage.steps, shake=0.0, grow=False),
            start,
            sample,
            (seed, k),
        )
        for c in blend
        for k, start in enumerate(starts[c])
    ]
    trained = iter(workers(jobs))
    networks, weights = [], []
    for candidate, weight in blend.items():
        runs = [next(trained) for _ in starts[candidate]]
        values = [objective(layers, sample) for layers in runs]
        kept = [r.network() for r, v in zip(runs, values, strict=True) if v <= WORSE * min(values)]
        networks += kept
        weights += [weight / len(kept)] * len(kept)
    return average(networks, weights)


def objective(layers: Layers, sample: Sample) -> float:
    sample = sample.thinned(ROWS)
    losses = sample.table.loss.value(layers.network().predict(sample.X), sample.Y)
    return float(sample.shares @ losses) + layers.penalty()
