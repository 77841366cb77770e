from fewdim._math.arrays import Array
from fewdim._solvers.layers import Layers, StopReason
from fewdim._solvers.links.descent import Rows
from fewdim._solvers.links.families import Family
from fewdim._solvers.problem import Hyperparameters, Sample

def balanced(
    hyper: Hyperparameters, V: Array, g: Array, b: Array, a: Array, c: Array
) -> tuple[Array, ...]: ...
def descend_links(
    family: Family, starts: Array, rows: Rows, noise: float, steps: int, tolerance: float
) -> tuple[Array, Array]: ...
def gauss_newton(
    layers: Layers, sample: Sample, steps: int, tolerance: float
) -> tuple[tuple[Array, ...], StopReason, float]: ...
def without_dead_units(layers: Layers, dead_size: float) -> tuple[Array, ...] | None: ...
def with_new_units(
    layers: Layers, sample: Sample, count: int, mix: Array, kinks: Array
) -> tuple[Array, ...]: ...
