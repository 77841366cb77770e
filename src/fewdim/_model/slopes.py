"""The average slopes that a model keeps, and their table."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fewdim._data.encoding.encoder import Encoder
from fewdim._math.arrays import Array
from fewdim._text.wording import named

# That of every range which the library gives unasked.
COVERAGE = 0.9


def term_names(encoder: Encoder) -> list[str]:
    """A name for each number, and for each level of a category but its first."""
    names: list[str] = []
    for column in encoder.inputs:
        if column.levels and not column.is_boolean:
            names += [f"{column.name}={label}" for label in column.labels[1:]]
        else:
            names.append(column.name)
    return names


@dataclass(frozen=True)
class Slopes:
    """Each has shape (outputs, terms). Where the rows cannot give an error, it is NaN."""

    estimates: Array
    standard_errors: Array
    #: Those of Student's t.
    degrees_of_freedom: Array

    def table(self, encoder: Encoder) -> pd.DataFrame:
        """A row for each term, under each output if there are several."""
        terms = pd.Index(term_names(encoder), name="input")
        if (unknown := np.isnan(self.standard_errors).any(axis=0)).any():
            warnings.warn(
                f"The rows cannot tell the slope of {named(terms[unknown])} from those of the "
                "other inputs, so there is no standard error. That needs more rows than inputs, "
                "and no input that is constant or follows from the others.",
                stacklevel=4,
            )
        outputs = [column.name for column in encoder.targets]
        nested = pd.MultiIndex.from_product([outputs, terms], names=["output", "input"])
        estimate, error = self.estimates.ravel(), self.standard_errors.ravel()
        degrees = self.degrees_of_freedom.ravel()
        half = stdtrit(degrees, (1 + COVERAGE) / 2) * error
        with np.errstate(divide="ignore", over="ignore"):
            t = np.abs(estimate) / np.where((estimate == 0) & (error == 0), 1, error)
        columns = {
            "estimate": estimate,
            "std_error": error,
            "lower": estimate - half,
            "upper": estimate + half,
            "p_value": 2 * stdtr(degrees, -t),
        }
        return pd.DataFrame(columns, index=nested if len(outputs) > 1 else terms)
