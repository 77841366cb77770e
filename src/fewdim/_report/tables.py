"""The report's tables, as text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewdim._estimators.base import fitted_model
from fewdim._inspection.bootstrap import Bootstrap
from fewdim._math.arrays import Array
from fewdim._report.verdict import IDLE
from fewdim._report.words import figure, score_text, target_title
from fewdim._text.wording import listed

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
    """A row for each input: its name, two cells a direction, its mean and its training range."""

    count: int
    rows: list[list[str]]


def directions(model: Any, ranges: Bootstrap | None) -> tuple[Directions, Directions | None]:
    """The leading part of the table, and the whole if that is more."""
    d, rank = model.n_features_in_, model.rank_
    order = np.argsort(-model.feature_importances_, kind="stable")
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
                loading += f" ({lower:+z.2f} to {upper:+z.2f})"
            cells += [loading, figure(components[k, j])]
        mean = figure(model.mean_[j], model.scale_[j])
        is_indicator = columns[j].levels or j >= len(encoder.value_names)
        rows.append([*cells, mean, "0 or 1" if is_indicator else span])
    return Directions(count, rows)


def outputs(model: Any) -> list[tuple[str, str, str]]:
    """For each of several outputs: its name, its held-out R², and its leading inputs."""
    encoder = fitted_model(model).encoder
    if len(encoder.targets) == 1:
        return []
    rows = []
    for target, score, importances in zip(
        encoder.targets, model.output_scores_, model.output_importances_, strict=True
    ):
        ranked = sorted(encoder.by_input(importances).items(), key=lambda item: -item[1])
        top = ranked[:INPUTS_PER_OUTPUT]
        leading = listed([f"{name} ({share:.0%})" for name, share in top if share >= IDLE])
        inputs = leading if score >= UNEXPLAINED else "None found"
        rows.append((target_title(target), score_text(score), inputs))
    return rows
