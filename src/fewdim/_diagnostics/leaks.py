"""Inputs that give the target away: copies of it, formulas with it, and other outputs."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from fewdim._diagnostics.formulas import computed_from_target
from fewdim._diagnostics.observed import Observed
from fewdim._math.arrays import Array
from fewdim._model.finding import Finding
from fewdim._text.wording import named, quoted

# A copy of the target is among this many most important inputs.
SUSPECTS = 5
# It is compared with this many of the targets: those along which it changes most smoothly.
COMPARED_TARGETS = 20
# With fewer rows, or fewer distinct values, an honest input orders the target too often.
LEAST_ROWS, LEAST_VALUES = 8, 5
# The share of its ranks' variance that a copy may have out of order, from round-off.
DISORDER = 1e-4

# In a design, no input's ranks are predicted from those before it with an R² over the first.
# Another output's are, with over the second, and the model gives such columns the third share.
INDEPENDENT, DETERMINED, LEANED_ON = 0.25, 0.7, 0.1
# A column that is this nearly a linear function of the others is a constraint, and not an output.
LINEAR = 0.999
# The rows for each column that these regressions need, and the most columns that they take.
ROWS_PER_COLUMN, MOST_COLUMNS = 4, 200

# What the names of one simulation's outputs share: a first word, or all but a last number.
_FAMILY = re.compile(r"(y|out(?:put)?|response|result|obj(?:ective)?)[_ .:].+|(.*\D)\d+", re.I)


def leaks(observed: Observed, importances: dict[str, float]) -> Iterator[Finding]:
    """Findings on the inputs that should perhaps not be inputs."""
    leading = sorted(importances, key=lambda name: -importances[name])[:SUSPECTS]
    copies = dict(_copies(observed, leading))
    for name, target in copies.items():
        message = (
            f"The input {quoted(name)} is a copy of the target {quoted(target)}, perhaps rounded "
            "or transformed, so the score will mean little. Unless it truly is the only cause, "
            "leave it out (--drop)."
        )
        yield Finding("leak", message, columns=(name,))
    for name, target, partners in computed_from_target(observed, [] if copies else leading):
        copies[name] = target
        message = (
            f"The input {quoted(name)} looks computed from the target {quoted(target)} and "
            f"{named(partners)}, so the score will mean little. Unless it is known before the "
            "target is, leave it out (--drop)."
        )
        yield Finding("leak", message, columns=(name,))
    suspects = {*_namesakes(observed), *_computed_columns(observed, importances)} - copies.keys()
    if names := tuple(name for name in importances if name in suspects):
        subject = "The input {} looks" if len(names) == 1 else "The inputs {} look"
        message = (
            f"{subject.format(named(names))} like further output of the same runs, with "
            f"{sum(importances[name] for name in names):.0%} of the importance. Is it known before "
            "a run? If not, name the true inputs (--inputs), or a study's space (--space)."
        )
        yield Finding("leak", message, columns=names)


def _copies(observed: Observed, leading: list[str]) -> Iterator[tuple[str, str]]:
    """The names of each copy and its target. A lone input is the cause, and no copy."""
    if len(leading) < 2:
        return
    values, Y = observed.values[observed.judged], observed.Y[observed.judged]
    orders = Y.argsort(axis=0)
    for column, span in observed.encoder.spans():
        if column.name not in leading:
            continue
        known = ~np.isnan(values[:, span.start])
        if observed.is_classification:
            if _same_classes(values[known, span], Y[known]):
                yield column.name, observed.target_names[0]
        elif not column.levels:
            for at in _smoothest(values[:, span.start], orders):
                if _is_function_of(values[known, span.start], Y[known, at]):
                    yield column.name, observed.target_names[at]


def _smoothest(x: Array, orders: Array) -> Array:
    """The few columns of `orders` (n, targets) in whose order of the rows x's rank moves least."""
    ranks = rankdata(x, nan_policy="omit")
    moves = np.nansum(np.abs(np.diff(ranks[orders], axis=0)), axis=0)
    return np.sort(np.argsort(moves, kind="stable")[:COMPARED_TARGETS])


def _is_function_of(x: Array, y: Array) -> bool:
    """Whether x rises or falls with y, or turns once, as a square does. Ties are allowed."""
    if len(x) < LEAST_ROWS or min(len(np.unique(x)), len(np.unique(y))) < LEAST_VALUES:
        return False
    ranks = rankdata(x)
    for signed in (ranks, -ranks):
        along = signed[np.lexsort((signed, y))]
        turn = along.argmin()
        ordered = np.r_[-np.sort(-along[:turn]), np.sort(along[turn:])]
        if np.square(along - ordered).mean() <= DISORDER * ranks.var():
            return True
    return False


def _same_classes(first: Array, second: Array) -> bool:
    """Whether the rows of two arrays fall into the same sets of equal rows."""
    kinds = [len(np.unique(rows, axis=0)) for rows in (first, second, np.c_[first, second])]
    return len(first) >= LEAST_ROWS and min(kinds) == max(kinds)


def _namesakes(observed: Observed) -> list[str]:
    """Inputs that are named like a target, where the other inputs are not."""

    def family(name: str) -> str | None:
        match = _FAMILY.fullmatch(name)
        return match and (match[1] or match[2]).lower()

    targets = set(map(family, observed.target_names)) - {None}
    names = [] if observed.encoder.numbered else observed.encoder.input_names
    alike = [name for name in names if family(name) in targets]
    return alike if len(alike) < len(names) - 1 else []


def _computed_columns(observed: Observed, importances: dict[str, float]) -> list[str]:
    """Columns that follow a design of independent inputs, and that those inputs determine."""
    columns = list(observed.numeric_inputs())
    if not 3 <= len(columns) <= min(len(observed.judged) / ROWS_PER_COLUMN, MOST_COLUMNS):
        return []
    X = observed.encoder.unlogged(observed.values[observed.judged])[:, [at for _, at in columns]]
    X = X[~np.isnan(X).any(axis=1)]
    if len(X) < ROWS_PER_COLUMN * len(columns):
        return []
    varies = np.ptp(X, axis=0) > 0
    X, names = X[:, varies], [c.name for (c, _), kept in zip(columns, varies, strict=True) if kept]
    explained = _explained_by_earlier(rankdata(X, axis=0))
    design = int(np.argmax(np.r_[explained, 1] > INDEPENDENT))
    computed = (explained > DETERMINED) & (_explained_by_earlier(X) < LINEAR)
    found = [name for name, is_computed in zip(names, computed, strict=True) if is_computed]
    leaned_on = sum(importances[name] for name in found) >= LEANED_ON
    return (
        found if design >= max(len(names) / 2, 2) and computed[design:].all() and leaned_on else []
    )


def _explained_by_earlier(X: Array) -> Array:
    """The adjusted R² of each column's linear regression on the columns before it."""
    n, d = X.shape
    X = X / np.abs(X).max(axis=0, initial=0)
    X -= X.mean(axis=0)
    left = np.square(np.diag(np.linalg.qr(X, mode="r"))) / np.square(X).sum(axis=0)
    return np.asarray(1 - left * (n - 1) / (n - 1 - np.arange(d)))
