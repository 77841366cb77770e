"""One stage of training: a start or a move, then the solver that suits the size."""

from dataclasses import dataclass, replace

import numpy as np

from fewdim._solvers import moves
from fewdim._solvers.adam import adam
from fewdim._solvers.gauss_newton import gauss_newton
from fewdim._solvers.layers import Layers
from fewdim._solvers.problem import Sample, Setting

SHARPENING = (0.1, 0.02, 0.004)
NEW_UNITS = 8
GAUSS_NEWTON_FLOPS = 6e8
ADAM_STEPS = 50


@dataclass(frozen=True)
class Stage:
    """What to do to a network: grow it to `width` units at most, shake it, and train it."""

    setting: Setting
    width: int
    steps: int
    shake: float = 0.0
    grow: bool = True


def train(stage: Stage, start: Layers | None, sample: Sample, seed: tuple[int, ...]) -> Layers:
    rng = np.random.default_rng(seed)
    layers = prepared(stage, start, sample, rng)
    if suits_gauss_newton(layers, sample):
        # Gauss-Newton stalls at true kinks, so it nears them through rounded ones.
        for softness in () if stage.setting.softness else SHARPENING:
            rounded = layers.under(replace(stage.setting, softness=softness))
            layers = gauss_newton(rounded, sample, stage.steps).layers.under(stage.setting)
        return gauss_newton(layers, sample, stage.steps).layers
    return adam([layers], [sample], [rng], stage.steps * ADAM_STEPS)[0]


def prepared(
    stage: Stage, start: Layers | None, sample: Sample, rng: np.random.Generator
) -> Layers:
    if start is None:
        return moves.random_layers(stage.setting, sample, stage.width, rng)
    layers = moves.without_dead_units(start.under(stage.setting))
    if stage.grow:
        layers = moves.with_new_units(
            layers, sample, min(NEW_UNITS, stage.width - len(layers.b)), rng
        )
    return moves.shaken(layers, sample, stage.shake, rng) if stage.shake else layers


def suits_gauss_newton(layers: Layers, sample: Sample) -> bool:
    if layers.setting.slope_weight:
        return False
    rows = len(sample) * layers.a.shape[1]
    weights = layers.U.size + layers.Q.size + layers.a.size + len(layers.b)
    if rows < weights:
        flops = rows**3 / 3 + rows**2 * (sum(layers.W.shape) + 2 * layers.rank + layers.a.size)
    else:
        flops = weights**3 / 3 + rows * weights**2
    return bool(flops <= GAUSS_NEWTON_FLOPS)
