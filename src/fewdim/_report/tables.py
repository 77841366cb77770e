"""The report's tables, as text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._questions.bootstrap import Bootstrap
from fewdim._report.curves import separate_outputs
from fewdim._report.rows import ReportRows
from fewdim._report.shares import IDLE, LISTED_OUTPUTS
from fewdim._report.words import figure, score_range, target_title
from fewdim._text.wording import counted, listed

# The table of directions shows this much at first, and the rest on request.
FIRST_INPUTS = 15
FIRST_DIRECTIONS = 3

# Past this many loadings, even the whole table keeps to the first directions: browsers slow down.
MOST_LOADINGS = 10_000

# Inputs named for each of several outputs.
INPUTS_PER_OUTPUT = 3

# Under this held-out R², an output's slopes are mostly those of fitted noise.
UNEXPLAINED = 0.1


@dataclass(frozen=True)
class Directions:
    """A row for each input: its name, two cells a direction, its mean and its training range.

    A loading has its range, if any, on a second line.
    """

    count: int
    rows: list[list[str]]


def directions(rows: ReportRows, ranges: Bootstrap | None) -> tuple[Directions, Directions | None]:
    """The leading part of the table, and the whole if that is more."""
    model = rows.model
    d, rank = len(model.mean_), model.rank_
    shares = rows.shares.overall[fitted_model(model).encoder.owners] if rank else np.zeros(d)
    order = np.lexsort((-model.feature_importances_, -shares))
    first = _directions(model, ranges, order[:FIRST_INPUTS], min(rank, FIRST_DIRECTIONS))
    if d <= FIRST_INPUTS and rank <= FIRST_DIRECTIONS:
        return first, None
    count = min(rank, max(MOST_LOADINGS // d, FIRST_DIRECTIONS))
    return first, _directions(model, ranges, order, count)


def _directions(model: Any, ranges: Bootstrap | None, inputs: Array, count: int) -> Directions:
    encoder, components = fitted_model(model).encoder, model.components_
    columns = [encoder.inputs[at] for at in encoder.owners]
    names, rows = encoder.encoded_names, []
    for j in inputs:
        ends = fitted_model(model).numeric.input_range[:, j]
        low, high = np.exp(ends) if encoder.logged[j] else ends
        spread = min(high - low, low) if encoder.logged[j] else high - low
        span = f"{figure(low, spread)} to {figure(high, spread)}"
        cells = [names[j]]
        for k in range(count):
            loading = f"{model.loadings_[k, j]:+z.2f}"
            if ranges is not None:
                lower, upper = (end[k, j] for end in ranges.loadings)
                loading += f"\n{lower:+z.2f} to {upper:+z.2f}"
            cells += [loading, figure(components[k, j])]
        mean = figure(model.mean_[j], model.scale_[j])
        is_indicator = columns[j].levels or j >= len(encoder.value_names)
        rows.append([*cells, mean, "0 or 1" if is_indicator else span])
    return Directions(count, rows)


def outputs(rows: ReportRows) -> list[tuple[str, str, str]]:
    """For each curve and the first other outputs: its name, held-out R² and leading inputs."""
    targets, scores = rows.fitted.encoder.targets, rows.model.output_scores_
    named = [(curve.title, curve.outputs) for curve in rows.curves] + [
        (target_title(targets[at]), np.array([at]))
        for at in separate_outputs(len(targets), rows.curves)
    ]
    table = []
    for title, at in named[:LISTED_OUTPUTS]:
        inputs = "None found"
        if rows.model.rank_ and scores[at].max() >= UNEXPLAINED:
            shares = rows.shares.of(at)
            top = [j for j in np.argsort(-shares)[:INPUTS_PER_OUTPUT] if shares[j] >= IDLE]
            inputs = listed([f"{rows.shares.names[j]} ({shares[j]:.0%})" for j in top])
        table.append((title, score_range(scores[at]), inputs))
    if others := named[LISTED_OUTPUTS:]:
        rest = np.concatenate([at for _, at in others])
        table.append((f"({counted(len(others), 'other')})", score_range(scores[rest]), ""))
    return table
