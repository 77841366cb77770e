"""Answers describe what will be observed, and their ranges hold the truth."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.stats import qmc

import fewdim
from fewdim import DataWarning, Space, propagate, sensitivity
from fewdim._cli.main import main

CUBE = Space(dict.fromkeys("abc", (0, 1)))


def fitted(X, y, **arguments):
    return fewdim.MultiIndexRegressor(effort="quick", random_state=0, **arguments).fit(X, y)


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.random((n, 3)), columns=list("abc")), rng


def holds(answer, truth):
    return answer.lower <= truth <= answer.upper


def test_the_noise_is_included_unless_it_is_declined():
    X, rng = rows(1500)
    model = fitted(X, X.a + X.b + rng.normal(0, 0.5, len(X)), log_target=False)
    found = propagate(model, CUBE, random_state=0)
    true = stats.norm.sf(2, X.a + X.b, 0.5).mean()
    assert holds(found.exceedance(2), true)
    assert found.exceedance(2).estimate == pytest.approx(true, rel=0.2)
    # That of a mean of 1,500 errors is 3.29 * 0.5 / sqrt(1500) = 0.042.
    assert 0.035 < found.mean.upper - found.mean.lower < 0.08
    assert "with their noise" in repr(found)
    plain = propagate(model, CUBE, noise=False, random_state=0)
    assert plain.exceedance(2).estimate < 0.005 and plain.exceedance(2).upper < true / 2
    assert plain.std.estimate == pytest.approx(6**-0.5, rel=0.1)
    assert "noise-free" in repr(plain)


@pytest.mark.filterwarnings("ignore:No direction")
def test_skewed_noise_keeps_its_shape():
    X, rng = rows(1000)
    model = fitted(X, 0.1 * X.a + rng.exponential(1, len(X)), log_target=False)
    low, high = propagate(model, CUBE, random_state=0).quantile([0.05, 0.99]).estimate
    assert [low, high] == pytest.approx([0.1, 4.65], abs=0.15, rel=0.15)


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
@pytest.mark.parametrize("sign", [1, -1])
def test_values_that_were_set_aside_keep_their_chance_in_a_file(sign, tmp_path):
    X, rng = rows(300)
    y = X.a + rng.normal(0, 0.1, len(X)) + sign * (np.arange(300) < 6) * rng.uniform(15, 25, 300)
    fitted(X, y, loss="huber", log_target=False).save(tmp_path / "m.fewdim")
    found = propagate(fewdim.load(tmp_path / "m.fewdim"), CUBE, random_state=0)
    chance = abs(found.exceedance(10 * sign) - (sign < 0)).sort_values().to_list()
    # Jeffreys' interval for 6 of 300 is 1.0% to 3.7%.
    assert chance == pytest.approx([0.01, 0.02, 0.037], rel=0.3)
    assert "the 6 values that the fit set aside" in repr(found)


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_sparse_counts_are_whole_and_have_a_narrow_positive_mean():
    X, rng = rows(200)
    mu = np.exp(-5 + 5 * X.a) * 0.6
    found = propagate(fitted(X, rng.poisson(mu), loss="poisson"), CUBE, random_state=0)
    assert 0.04 < found.mean.lower < mu.mean() < found.mean.upper < 0.3
    assert holds(found.exceedance(0), 1 - np.exp(-mu).mean())
    assert (found.samples.y % 1 == 0).all()
    assert found.quantile([0.01, 0.5, 0.99]).min(axis=None) == 0


def test_a_logged_output_has_its_mean_and_its_tail():
    X, rng = rows(300)
    model = fitted(X, np.exp(1 + 3 * X.a + rng.normal(0, 1, len(X))), log_target=True)
    found = propagate(model, CUBE, random_state=0)
    mean = np.exp(1.5) * np.expm1(3) / 3
    assert mean / 2 < found.mean.lower < mean < found.mean.upper < 2 * mean
    assert holds(found.exceedance(100), stats.norm.sf(np.log(100), 1 + 3 * X.a).mean())
    assert found.quantile(0.01).lower > 0


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_draws_hold_what_the_model_failed_to_learn():
    def rough(X):
        return np.sin(X[:, 0] * X[:, 1] / 3) + abs(X[:, 2]) / 2 + 0.7 * (X[:, 3] > 0)

    new, covered = np.random.default_rng(0).uniform(-np.pi, np.pi, (300, 5)), []
    for seed in range(6):
        X = np.pi * (2 * qmc.LatinHypercube(5, seed=seed).random(80) - 1)
        lower, upper = np.quantile(fitted(X, rough(X)).sample_y(new, 200), [0.05, 0.95], axis=1)
        covered.append((lower <= rough(new)) & (rough(new) <= upper))
    assert 0.82 < np.mean(covered) < 0.96


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_near_the_end_of_a_search_an_input_that_never_varied_alone_may_matter():
    rng = np.random.default_rng(0)
    # The runs close in on a point along the diagonal, where only b has a slope.
    U = rng.uniform(-1, 1, (40, 3))
    path = np.geomspace(0.3, 1e-3, 30)[:, None] * [1, 1, 1] + rng.normal(0, 1e-4, (30, 3))
    X = pd.DataFrame(np.vstack([U, path]), columns=list("abc"))
    model = fitted(X, np.sin(9 * X.b) / 4 + 2 * X.a**3 + np.cos(4 * X.c))
    with pytest.warns(DataWarning, match="cannot tell well which inputs matter"):
        found = sensitivity(model, Space(dict.fromkeys("abc", (-0.02, 0.02))), random_state=0)
    assert found.total.upper["b"] > 0.9 > found.total.estimate["b"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ranges_hold_the_spread_and_the_indices_where_a_search_ends():
    def f(X):
        return np.sin(np.pi * X.a * X.b) + 2 * (X.c - 0.5) ** 2 + X.d * X.e + np.exp(X.f * X.a) / 4

    names, spreads, indices = list("abcdef"), [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, A, B = (pd.DataFrame(rng.random((n, 6)), columns=names) for n in (50, 20_000, 20_000))
        # The later half of the runs close in on a corner, where the small space lies.
        X[25:] *= np.geomspace(1, 1e-3, 25)[:, None]
        X, A, B, space = 1 - X, 1 - A / 10, 1 - B / 10, Space(dict.fromkeys(names, (0.9, 1)))
        model = fitted(X, f(X), log_target=False)
        spreads.append(holds(propagate(model, space, random_state=rng).std, f(A).std()))
        total = sensitivity(model, space, random_state=rng).total
        for name in names:
            true = np.square(f(A) - f(A.assign(**{name: B[name]}))).mean() / 2 / f(A).var()
            indices.append(holds(total.loc[name], true))
    assert np.mean(spreads) >= 0.85 and np.mean(indices) >= 0.85


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
@pytest.mark.parametrize("q", [0.002, 0.02, 0.98])
def test_a_quantile_and_the_chance_of_passing_it_agree(q):
    X, rng = rows(100)
    model = fitted(X, X.a + X.b**2 + rng.normal(0, 0.1, len(X)), log_target=False)
    found = propagate(model, CUBE, random_state=0)
    level = found.quantile(q)
    chances = found.exceedance(level.to_numpy())
    # At either end of the quantile's range, the chance's own range just reaches 1 - q.
    ends = np.array([chances.estimate.iloc[0], chances.lower.iloc[1], chances.upper.iloc[2]])
    ratios = (1 - ends) / q if q < 0.5 else ends / (1 - q)
    assert ratios[0] == pytest.approx(1, abs=0.02)
    assert ratios[1:] == pytest.approx(1, rel=0.2)


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_the_command_says_what_it_includes(tmp_path, capsys):
    X, rng = rows(300)
    fitted(X, X.a + rng.normal(0, 0.5, len(X)), log_target=False).save(tmp_path / "m.fewdim")
    (tmp_path / "s.csv").write_text("input,lower,upper\na,0,1\nb,0,1\nc,0,1\n", encoding="utf-8")
    command = ["analyze", str(tmp_path / "m.fewdim"), "--space", str(tmp_path / "s.csv")]
    assert main(command) == 0
    assert "with their noise" in capsys.readouterr().out
    assert main([*command, "--no-noise", "--json"]) == 0
    (output,) = json.loads(capsys.readouterr().out)["outputs"]
    assert "noise-free" in output["includes"]
    assert output["std"]["estimate"] == pytest.approx(12**-0.5, rel=0.25)
