"""`fit` on Dask frames and arrays. `tests/estimators/test_cluster.py` has a real cluster."""

import dask
import dask.array as da
import dask.dataframe as dd
import dask.sizeof
import numpy as np
import pandas as pd
import pytest

from fewdim import MultiIndexClassifier, MultiIndexRegressor
from fewdim._data.streaming.partitions import joined
from fewdim._estimators.base import fitted_model

pytestmark = pytest.mark.usefixtures("small_limits")
N, QUICK = 8000, {"effort": "quick", "random_state": 0}
random = np.random.default_rng(0)
X, NOISE = random.uniform(1, 3, (N, 4)), random.normal(size=N)


@pytest.fixture(autouse=True)
def one_thread_for_dask():
    with dask.config.set(scheduler="synchronous"):
        yield


def test_an_array_is_fitted_better_than_its_sample_allows():
    truth = X @ [1.0, -2, 0.5, 0]
    model = MultiIndexRegressor(**QUICK)
    model.fit(da.from_array(X, (2000, 2)), truth + NOISE)
    # Least squares leaves 5 / n, which is 0.0006 for the table and 0.012 for its sample.
    assert model.rank_ == 1 and np.square(model.predict(X) - truth).mean() < 0.003
    held = np.isfinite(model.cv_predictions_)
    assert len(held) == N and np.corrcoef(model.cv_predictions_[held], truth[held])[0, 1] > 0.95
    Z = model.transform(X)
    np.testing.assert_allclose(fitted_model(model).numeric.index_range, [Z.min(0), Z.max(0)])


def test_one_zero_outside_the_random_sample_rules_a_logarithm_out():
    y, table = X[:, 0] ** 2 / X[:, 1], da.from_array(X, (2000, 4))
    assert MultiIndexRegressor(**QUICK).fit(table, y).logarithms_[:3] == ["y", "0", "1"]
    y[4321] = 0
    assert "y" not in MultiIndexRegressor(**QUICK).fit(table, y).logarithms_


@pytest.mark.filterwarnings("ignore:Huber's loss left out")
@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_the_other_losses_gain_from_all_the_rows(loss):
    truth = np.exp(X @ [0.4, -0.4, 0, 0]) if loss == "poisson" else X @ [1.0, -2, 0.5, 0]
    y = np.where(np.arange(N) % 25, truth + NOISE, 999)
    y = np.random.default_rng(1).poisson(truth) if loss == "poisson" else y
    model = MultiIndexRegressor(loss=loss, **QUICK).fit(da.from_array(X, (4000, 4)), y)
    assert np.square(model.predict(X) - truth).mean() < 0.004


def test_a_frame_with_weights_groups_gaps_categories_and_logarithms():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(NOISE > 2.9, "rare", "p"))
    truth = frame.a**2 / frame.b * (1 + (frame.kind == "rare"))
    frame["w"], frame["site"] = np.arange(N) % 3, np.arange(N) // 50
    frame["y"] = truth * np.where(frame.w, np.exp(0.01 * random.normal(size=N)), 100)
    frame.loc[[1, 7001], "c"] = np.nan
    table, inputs = dd.from_pandas(frame, npartitions=3), [*"abcd", "kind"]
    model = MultiIndexRegressor(missing="impute", log_features=["a", "b"], log_target=True, **QUICK)
    model.fit(table[inputs], table.y, table.w, groups=table.site)
    assert {"kind=rare", "missing(c)"} <= set(fitted_model(model).encoder.encoded_names)
    assert fitted_model(model).numeric.given == ("weights", "groups")
    np.testing.assert_allclose(model.predict(table[inputs]), truth, rtol=0.03)


def test_a_rare_class_in_the_last_partition_is_learned():
    rows = X[np.argsort(X[:, 0])]
    labels = np.where(rows[:, 0] > 2.99, "rare", np.where(rows[:, 0] > 2, "high", "low"))
    model = MultiIndexClassifier(**QUICK).fit(da.from_array(rows, (2000, 4)), labels)
    shares = model.predict_proba(rows).mean(axis=0)
    assert list(model.classes_) == ["high", "low", "rare"] and model.score(rows, labels) > 0.98
    assert shares[2] == pytest.approx((labels == "rare").mean(), rel=0.5)


@pytest.mark.filterwarnings("ignore:With .* distinct rows")
@pytest.mark.filterwarnings("ignore:No direction")
def test_a_class_of_one_row_in_500_is_told_from_the_other():
    random = np.random.default_rng(0)
    rows = random.normal(size=(20_000, 3))
    chances = 1 / (1 + np.exp(10 - 3 * rows[:, 0]))
    labels = random.random(len(rows)) < chances
    table, errors = da.from_array(rows, (10_000, 3)), []
    for seed in range(3):
        model = MultiIndexClassifier(effort="quick", random_state=seed).fit(table, labels)
        errors.append(np.abs(model.predict_proba(rows)[:, 1] - chances).mean())
    assert np.median(errors) < 0.5 * chances.mean()  # a constant is wrong by 1.5 times the mean


def test_dask_is_told_how_much_it_would_cost_to_move_a_partition():
    (part,) = joined(da.from_array(X), {"y": NOISE}).parts
    assert dask.sizeof.sizeof(part.compute()) == pytest.approx(X.nbytes + NOISE.nbytes, rel=0.01)


def test_a_small_table_gives_the_model_that_it_gives_in_memory():
    rows, y = X[:60], X[:60, 0] + X[:60, 1]
    lazy = MultiIndexRegressor(**QUICK).fit(da.from_array(rows, 20), da.from_array(y, 25))
    np.testing.assert_array_equal(
        lazy.predict(X), MultiIndexRegressor(**QUICK).fit(rows, y).predict(X)
    )


def test_a_frame_is_predicted_a_partition_at_a_time_and_its_names_are_checked(monkeypatch):
    frame = pd.DataFrame(X[:60], columns=list("abcd"))
    model = MultiIndexRegressor(**QUICK).fit(frame, frame.a - frame.b)
    table = dd.from_pandas(frame, npartitions=3)
    np.testing.assert_allclose(model.predict_interval(table), model.predict_interval(frame))
    for method in (model.predict, model.predict_interval):
        with pytest.raises(ValueError, match="same order"):
            method(table[list("bacd")])
    monkeypatch.setattr(type(table), "compute", None)  # it must not be gathered
    rest = table[table.a.isin(frame.a[25:].tolist())]  # its first partition is empty
    np.testing.assert_allclose(model.predict(rest), model.predict(frame[25:]))
    with pytest.raises(ValueError, match=r"In partition 2: 'c' is NaN or infinite in row 5 "):
        model.predict(table.assign(c=table.c.mask(table.c == frame.c[45])))


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (NOISE[1:], None, "X has 8,000 rows, but y has 7,999"),
        (np.where(np.arange(N) == 5000, np.nan, NOISE), None, "y contains NaN"),
        (NOISE, np.where(np.arange(N) == 5000, -1, 1), "negative weight"),
        (dd.from_array(NOISE, 1999), None, "different partitions"),
    ],
)
def test_one_bad_row_is_refused(y, weights, message):
    with pytest.raises(ValueError, match=message):
        MultiIndexRegressor(**QUICK).fit(da.from_array(X, (2000, 4)), y, weights)
