"""The search can be changed and observed through its config and its result."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import fewdim
from fewdim import datasets
from fewdim._fit.config import EFFORTS, SearchConfig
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
        {"initial_scale": 0.2},
        {"first_alpha": 0.01},
        {"forward_steps": 1},
        {"refit_starts": 0.1},
        {"prune_tolerance": 10.0},
    ],
    ids=str,
)
def test_a_replaced_setting_reaches_the_fit(change):
    usual = predictions()
    assert np.array_equal(predictions(), usual)
    assert not np.array_equal(predictions(**change), usual)


def test_every_setting_is_read():
    package = Path(fewdim.__file__).parent
    source = "".join(path.read_text() for path in package.glob("_s*/**/*.py"))
    names = [field.name for field in fields(SearchConfig)]
    assert len(names) > 40
    assert [n for n in names if f"config.{n}" not in source and f"self.{n}" not in source] == []


def test_the_result_says_why_the_final_networks_stopped():
    # With over twice `max_train_rows` rows, the refit takes `large_refit_steps` steps at most.
    assert set(fit(max_train_rows=25, large_refit_steps=1).stop_reasons) == {"out of steps"}
    assert "out of steps" not in fit(max_train_rows=25, large_refit_steps=1000).stop_reasons
