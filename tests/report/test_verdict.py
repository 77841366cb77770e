"""The verdict that a report opens with."""

from types import SimpleNamespace

import numpy as np
import pytest

from fewdim import MultiIndexRegressor
from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._diagnostics.score import HeldOutScore, few_rows
from fewdim._estimators.base import with_fitted
from fewdim._model.fitted import FittedModel
from fewdim._report.verdict import Verdict
from fewdim._report.words import figure


def verdict(scores, linear, *, n=200, d=10, error=0.001, rank=None, classes_=None):
    """The opening for a model with these held-out scores, from rank 0 to the one that it kept."""
    rank = len(scores) - 1 if rank is None else rank
    numeric = SimpleNamespace(
        loadings=np.empty((rank, d)),
        rank_scores=np.array(scores),
        rank_scores_se=np.full(len(scores), error),
        output_scores=scores[rank : rank + 1],
        linear_score=linear,
        n_distinct_rows=n,
        loss_gain=0,
        loss_gain_se=0.1,
    )
    encoder = Encoder(tuple(Column(f"x{j}") for j in range(d)), (Column("y"),))
    findings = tuple(few_rows(HeldOutScore(numeric, classes_ is not None), d))
    fitted = FittedModel(encoder, numeric, classes_, np.empty(0), findings)
    model = with_fitted(MultiIndexRegressor(), fitted)
    verdict = Verdict(model)
    return "\n".join([verdict.headline(), *verdict.sentences(), *verdict.cautions()])


def test_a_high_rank_on_exact_data_leads_with_what_one_direction_does():
    text = verdict([0, 0.99, 0.995, 0.997, 0.998, 0.999, 0.9995, 0.9999], 0.96, error=1e-5)
    assert text.startswith("One direction explains 99.0% of the variation in y\n")
    assert "a held-out R² of 0.990, and two reach 0.9950" in text
    assert "keeps 7 directions in 10 inputs" in text
    assert "error is 20 times this model's" in text
    assert "structure" not in text


@pytest.mark.parametrize(
    ("scores", "linear", "others", "headline", "detail"),
    [
        ([0, 0.5, 0.95], 0.1, {}, "Two directions explain 95.0%", "One direction alone"),
        ([0, 0.9], 0.895, {}, "A linear model is as good", "simpler"),
        ([0, 1 - 1e-12], 1 - 1e-9, {"error": 0}, "A linear model is as good", "simpler"),
        ([-0.01], -0.02, {"error": 0.1}, "No low-dimensional structure", "may be noise"),
        ([-0.01, 0.1], 0, {"error": 0.1}, "No low-dimensional structure", "not clearly better"),
        ([0, 0.2, 0.4, 0.6, 0.8, 0.99], 0, {"d": 5}, "No low-dimensional", "5 of the 5"),
        ([-0.1], 0, {"n": 40, "d": 20, "error": 0.2}, "Too few rows", "Try 100 rows"),
        ([-0.1, 0.99], 0.5, {"n": 12, "d": 2}, "Too few rows", "too few to be sure"),
        ([0, 0.55], 0.1, {"error": 0.3}, "Too few rows", "too few to tell"),
        ([0, 0.7], 0.2, {"d": 100}, "One direction explains 70.0%", "too few to be sure"),
        ([0, 0.3], 0.1, {}, "One direction explains 30.0%", "The fit is weak"),
        ([0.5, 0.6, 0.9], 0.55, {"classes_": [0, 1]}, "Two directions predict y", "45.0% of"),
        ([0.95], 0.95, {"classes_": [0, 1]}, "No low-dimensional", "commonest class"),
    ],
)
def test_each_kind_of_result_is_called_by_its_name(scores, linear, others, headline, detail):
    text = verdict(scores, linear, **others)
    assert text.startswith(headline)
    assert detail in text


def test_a_strong_fit_on_many_inputs_is_not_doubted():
    assert "too few" not in verdict([0, 0.99], 0.5, n=600, d=400)


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [(0.012345678, None, "0.01235"), (123456.0, None, "123500"), (1000000.123, 0.5, "1000000.12")],
)
def test_a_figure_keeps_the_digits_that_its_spread_needs(value, spread, text):
    assert figure(value, spread) == text
