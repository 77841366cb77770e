"""Train the chosen candidates on every row, and average them."""

from dataclasses import replace

from fewdim._math.network import Network
from fewdim._selection.averaging import Blend, average
from fewdim._selection.workers import Job, Workers
from fewdim._solvers.layers import Layers
from fewdim._solvers.problem import Sample

STEPS = 6
WORSE = 1.25


def refitted(blend: Blend, sample: Sample, workers: Workers, seed: int) -> Network:
    jobs = [
        Job(replace(c.stage, steps=STEPS, shake=0.0, grow=False), start, sample, (seed, k))
        for c in blend
        for k, start in enumerate(c.layers)
    ]
    trained = iter(workers.run(jobs))
    networks, weights = [], []
    for candidate, weight in blend.items():
        runs = [next(trained) for _ in candidate.layers]
        values = [objective(layers, sample) for layers in runs]
        kept = [r.network() for r, v in zip(runs, values, strict=True) if v <= WORSE * min(values)]
        networks += kept
        weights += [weight / len(kept)] * len(kept)
    return average(networks, weights)


def objective(layers: Layers, sample: Sample) -> float:
    losses = sample.table.loss.value(layers.network().predict(sample.X), sample.Y)
    return float(sample.shares @ losses) + layers.penalty()
