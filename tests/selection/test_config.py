"""The search can be changed and observed through its config and its result."""

from dataclasses import replace

import numpy as np
import pytest

from fewdim import datasets
from fewdim._fit.config import EFFORTS
from fewdim._fit.fit import TrainingSet, fit_arrays
from fewdim._fit.options import Options
from fewdim._solvers.losses import Squared

X, y = datasets.planted(5, 2, random_state=0).sample(60, noise=0.05, random_state=0)


def fit(**changes):
    data = TrainingSet(X, y, np.ones(len(X)))
    options = Options(config=replace(EFFORTS["quick"], **changes))
    return fit_arrays(
        data, Squared(), 3, options, standardize=True, n_jobs=None, device="cpu", seed=0
    )


def predictions(**changes):
    model = fit(**changes).model
    return model.link.predict(model.indices(X))


@pytest.mark.parametrize(
    "change",
    [
        {"max_train_rows": 30},
        {"new_units": 0},
        {"first_alpha": 0.01},
        {"refit_starts": 0.1},
    ],
    ids=str,
)
def test_a_replaced_setting_reaches_the_fit(change):
    usual = predictions()
    assert np.array_equal(predictions(), usual)
    assert not np.array_equal(predictions(**change), usual)


def test_the_result_says_why_the_final_networks_stopped():
    assert set(fit(steps=1, constrained_steps=1).stop_reasons) == {"out of steps"}
    assert "out of steps" not in fit(steps=500, constrained_steps=500).stop_reasons
