"""The search can be changed through its config."""

from dataclasses import replace

import numpy as np
import pytest

from fewdim import datasets
from fewdim._fit.config import EFFORTS, Options
from fewdim._fit.fit import TrainingSet, fit_arrays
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
