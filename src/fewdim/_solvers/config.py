"""The settings of one stage of training: its start, its moves and the choice of solver."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class WideConfig:
    """The sizes of a wide layer. Its time grows with the square of the rows, times the features."""

    #: The most inputs that it sees. Screening chooses among more.
    inputs: int = 32
    #: The features of a block of one input and of two: enough for a few turns along each.
    block_features: dict[int, int] = field(default_factory=lambda: {1: 10, 2: 40}, hash=False)
    #: The block of all inputs has this many for each row, counting rows within this range.
    features_per_row: float = 2
    feature_rows: tuple[int, int] = (50, 160)
    #: The blocks are learned on at most this many rows, with this many trials of Newton's method.
    search_rows: int = 200
    trials: int = 30
    #: In each of these rounds, this many pairs may be added.
    pair_rounds: int = 2
    new_pairs: int = 3
    #: The refit learns the blocks further, on this many rows.
    final_rows: int = 320
    #: Last, the features are drawn anew and made this many times as many, in a fold and in the
    #: refit. That lowers the noise of their draw.
    growth: tuple[int, int] = (2, 3)


@dataclass(frozen=True, kw_only=True)
class SolverConfig:
    """The part of the search's settings that a job takes to its worker."""

    #: The most rows that a fold trains on, which bounds the search's time. The refit uses all.
    max_train_rows: int = 20_000

    wide: WideConfig = WideConfig()

    # Starts and moves.

    #: The standard deviations of a unit's input and of its bias in a random start. They are small,
    #: so that every kink starts among the data.
    initial_scale: float = 0.5
    initial_bias: float = 0.35
    #: Whether two or more gates start in proportion to their inputs' screening scores.
    screening: bool = True
    #: A unit smaller than this fraction of the largest is decaying to zero, and is dropped.
    dead_unit_size: float = 1e-3
    #: The most units that one stage adds. Each costs time in every later step.
    new_units: int = 8
    #: New units are the best of this many times as many random ones, judged on this many rows.
    unit_pool_factor: int = 4
    unit_pool_rows: int = 1000
    #: Power iterations for a new direction. A rough one is enough, since training corrects it.
    power_steps: int = 15

    # The choice of solver.

    #: Gauss-Newton stalls at ReLU kinks, so it first takes a few steps at each of these softnesses.
    sharpening: tuple[float, ...] = (0.1, 0.02, 0.004)
    sharpening_steps: int = 6
    #: J^T J is estimated well enough from the first number of rows for each weight, and more than
    #: the second add nothing.
    curvature_rows_per_weight: tuple[int, int] = (5, 40)
    #: Past the first of those numbers, J has at most this many entries, which take about 100 MB.
    max_curvature_entries: int = 3 * 10**6
    #: Besides its arithmetic, a step of Adam spends as long in Python as this many operations take.
    adam_overhead: float = 1e7
    #: The first-order steps that take the place of one Gauss-Newton step.
    adam_steps: int = 50
    lbfgs_steps: int = 10

    # A streamed table, where each value of the objective costs a pass.

    #: The steps of Gauss-Newton, and the most entries of its J, which take about 250 MB.
    whole_steps: int = 3
    whole_curvature_entries: int = 12 * 10**6
    #: L-BFGS takes at most this many passes. It ends once one gains under this fraction of what
    #: the sample is expected to have left.
    whole_passes: int = 16
    whole_tolerance: float = 1e-3
