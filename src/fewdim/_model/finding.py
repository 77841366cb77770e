"""A finding, and the warning that carries it."""

from dataclasses import dataclass


class DataWarning(UserWarning):
    """Something in the training rows may mislead the fit. ``diagnostics_`` has the details."""


@dataclass(frozen=True)
class Finding:
    """One entry of an estimator's ``diagnostics_``.

    Attributes
    ----------
    code : str
        The kind of finding, such as ``"outliers"``.
    message : str
        What was found, and what to do about it.
    rows : tuple of int
        The positions of the training rows concerned, counted from 0.
    columns : tuple of str
        The names of the columns concerned.
    """

    code: str
    message: str
    rows: tuple[int, ...] = ()
    columns: tuple[str, ...] = ()
