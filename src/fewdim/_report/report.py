"""The report, from Python."""

from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from fewdim._data.encoding.frames import column_names
from fewdim._estimators.base import MultiIndexModel, fitted_model, of_table
from fewdim._estimators.inputs import input_values
from fewdim._estimators.outputs import checked_targets, class_numbers
from fewdim._report.page import write_page
from fewdim._report.rows import ReportRows


def report(
    model: MultiIndexModel,
    X: Any,
    y: ArrayLike,
    path: str | PathLike[str],
    *,
    title: str | None = None,
) -> None:
    """Write what a model found as one HTML page, which needs no network.

    Parameters
    ----------
    model : fitted MultiIndexRegressor or MultiIndexClassifier
    X, y
        The training rows, or new rows to test the model on, as `fit` takes them. The page says
        which they are. A series or a frame lends its names to the targets.
    path : str or path
        An earlier file there is replaced only once the page is complete.
    title : str, optional
        A heading for the page, above its verdict.
    """
    fitted = fitted_model(model)
    encoder = fitted.encoder
    values = checked_targets(model, y, len(input_values(model, encoder, X)))
    if fitted.classes is not None:
        values = fitted.classes[class_numbers(model, values, len(values))]
    names = [column.name for column in encoder.targets]
    given = column_names(y) or [getattr(y, "name", "")] * len(names)
    if not encoder.from_table:
        names = [
            new if new and isinstance(new, str) else old
            for new, old in zip(given, names, strict=True)
        ]
    rows = ReportRows(of_table(model, names), encoder.select(X), values, source="", title=title)
    write_page(Path(path), rows)
