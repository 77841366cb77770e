"""The settings of one stage of training."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class RandomFeaturesConfig:
    """The sizes of a layer of random features. Its time grows with them, times the rows squared."""

    #: The most inputs that it sees. Screening chooses among more.
    inputs: int = 32
    #: The inputs of a second layer, which sees only those that screening ranks first.
    few_inputs: int = 4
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

    features: RandomFeaturesConfig = RandomFeaturesConfig()

    #: Whether two or more gates start in proportion to their inputs' screening scores.
    screening: bool = True
    #: The most units that one stage adds. Each costs time in every later step.
    new_units: int = 8
    #: Gauss-Newton stalls at ReLU kinks, so it first takes a few steps at each of these softnesses.
    sharpening: tuple[float, ...] = (0.1, 0.02, 0.004)
    #: The most entries of J in the passes over a streamed table, which take about 250 MB.
    full_table_curvature_entries: int = 12 * 10**6
