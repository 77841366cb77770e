"""`fewdim.suggest`, judged by the true function and by brute force on the model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from fewdim import MultiIndexClassifier, MultiIndexRegressor, Space, suggest
from fewdim.datasets import planted

BOWL = planted(8, 2, link=lambda Z: np.square(Z - [0.2, -0.1]).sum(axis=1), random_state=0)


def quick(X, y, kind=MultiIndexRegressor, seed=0, **arguments):
    return kind(effort="quick", random_state=seed, **arguments).fit(X, y)


@pytest.fixture(scope="module")
def bowl():
    return quick(*BOWL.sample(100, random_state=0), rank=2)


@pytest.fixture(scope="module")
def slopes():
    """Two linear outputs of named inputs, one of which has a large offset."""
    X = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=["a", "b", "c"])
    return quick(X + np.array([1e6, 0, 0]), np.c_[X.a + X.b, X.c - X.a], rank=2)


def test_the_bottom_of_a_bowl_beats_the_best_sample(bowl):
    found = suggest(bowl, "min", random_state=0)
    assert BOWL(found.X)[0] < BOWL.sample(100, random_state=0)[1].min() / 5
    np.testing.assert_allclose(found.prediction, bowl.predict(found.X))
    np.testing.assert_allclose([found.lower, found.upper], bowl.predict_interval(found.X))


@pytest.mark.parametrize(("goal", "sign"), [("min", 1), ("max", -1)])
def test_no_corner_or_random_design_within_the_bounds_is_better(bowl, goal, sign):
    bounds = np.tile([0.1, 0.6], (8, 1))
    bounds[3] = 0.25
    found = suggest(bowl, goal, bounds=bounds, n=4, random_state=0)
    assert ((bounds[:, 0] <= found.X) & (bounds[:, 1] >= found.X)).all()
    U = np.random.default_rng(0).random((4000, 8))
    rivals = bounds[:, 0] + np.r_[U, U.round()] * np.ptp(bounds, axis=1)
    assert sign * found.prediction[0] <= (sign * bowl.predict(rivals)).min() + 1e-6


@pytest.mark.parametrize("goal", ["min", 0.7])
def test_several_designs_differ_only_along_the_inactive_directions(bowl, goal):
    found = suggest(bowl, goal, n=5, random_state=0)
    assert np.ptp(bowl.transform(found.X), axis=0).max() < 1e-5
    distances = np.linalg.norm(found.X[:, None] - found.X, axis=2)
    assert distances[np.triu_indices(5, 1)].min() > 0.5
    from_mean = np.linalg.norm(found.X - bowl.mean_, axis=1)
    assert from_mean.argmin() == 0
    np.testing.assert_array_equal(found.X, suggest(bowl, goal, n=5, random_state=0).X)


@pytest.mark.filterwarnings("ignore:.*such design")
def test_at_a_corner_the_others_give_up_little():
    spread = BOWL.sample(1000, random_state=1)[1].std()
    counts = []
    for seed in range(10):
        model = quick(*BOWL.sample(100, random_state=0), seed=seed, rank=2)
        found = suggest(model, "max", bounds=BOWL.bounds, n=3, random_state=seed)
        assert np.abs(found.X[0]).min() > 0.999
        assert len(np.unique(found.X, axis=0)) == len(found.X)
        loss = found.prediction[0] - found.prediction[1:]
        assert ((loss > 0) & (loss < 0.015 * spread)).all()
        counts.append(len(found.X))
    assert counts.count(3) >= 3  # the others get fewer designs, and a warning


def test_at_a_corner_the_input_that_matters_least_is_the_one_that_moves():
    X = np.random.default_rng(0).random((60, 3))
    model = quick(X, X @ [1, 1, 0.003] + (X[:, 0] - 1) * X[:, 1] / 2, rank=3)
    found = suggest(model, "min", bounds=[[0, 1]] * 3, n=3, random_state=0)
    moved = np.ptp(found.X, axis=0)
    assert moved[2] > 0.7
    assert moved[:2].max() < 0.02


def test_labelled_bounds_are_matched_by_name(slopes):
    frame = pd.DataFrame({"upper": [0.9, 0.3], "lower": [0.8, 0.2]}, index=["c", "b"])
    plain = [[None, None], [0.2, 0.3], [0.8, 0.9]]
    expected = suggest(slopes, "min", output=0, bounds=plain, random_state=0).X
    for bounds in (frame, frame.T):
        found = suggest(slopes, "min", output=0, bounds=bounds, random_state=0)
        pd.testing.assert_frame_equal(found.X, expected)
    for index, message in [(["c", "z"], "no column 'z'"), (["c", "c"], "'c' twice")]:
        with pytest.raises(ValueError, match=message):
            suggest(slopes, "min", output=0, bounds=frame.set_axis(index))


def test_a_value_just_out_of_reach_is_told_apart_from_the_limit(bowl):
    most = suggest(bowl, "max", random_state=0).prediction[0]
    with pytest.raises(ValueError, match="out of reach") as caught:
        suggest(bowl, most + 1e-7, random_state=0)
    words = str(caught.value).split()
    assert float(words[2]) > float(words[words.index("to") + 1])


def test_a_value_is_reached_even_with_no_inactive_direction(bowl):
    bounds = np.zeros((8, 2))
    bounds[:2] = -1, 1
    value = bowl.predict([[0.5, 0.5, 0, 0, 0, 0, 0, 0]])[0]
    found = suggest(bowl, value, bounds=bounds, n=3, random_state=0)
    np.testing.assert_allclose(found.prediction, value, atol=1e-6)
    assert np.ptp(found.X, axis=0).max() > 0.1


def test_an_unreachable_value_is_told_the_reachable_range(bowl):
    ends = [suggest(bowl, goal, random_state=0).prediction[0] for goal in ("min", "max")]
    with pytest.raises(ValueError, match="-5 is out of reach") as caught:
        suggest(bowl, -5, random_state=0)
    words = str(caught.value).split()
    told = float(words[words.index("from") + 1]), float(words[words.index("to") + 1])
    np.testing.assert_allclose(told, ends, atol=1e-4)


def test_one_of_several_outputs_is_steered_and_all_are_predicted(slopes):
    bounds = [[None, 1e6 + 0.5], [0.2, 0.8], [0.1, np.nan]]
    found = suggest(slopes, "min", output=1, bounds=bounds, random_state=0)
    np.testing.assert_allclose(found.X[["a", "c"]], [[1e6 + 0.5, 0.1]], rtol=0, atol=1e-4)
    np.testing.assert_allclose(found.prediction, slopes.predict(found.X))
    assert found.lower.shape == (1, 2)
    with pytest.raises(ValueError, match="several outputs"):
        suggest(slopes, "min")
    with pytest.raises(ValueError, match="no output 2"):
        suggest(slopes, "min", output=2)


def test_bounds_with_no_room_give_one_design_and_a_warning(bowl):
    with pytest.warns(UserWarning, match="only 1 such design"):
        found = suggest(bowl, "min", bounds=np.full((8, 2), 0.3), n=3)
    assert found.X.tolist() == [[0.3] * 8]


TUBES = {"wall": (1.0, 4.0), "supports": range(2, 10), "alloy": ["tin", "steel", "brass"]}


@pytest.fixture(scope="module")
def tubes():
    X = Space(TUBES).sample(60, random_state=0)
    mass = X.wall * X.supports**0.5 * X.alloy.map({"tin": 1, "steel": 2, "brass": 3})
    return quick(X, mass, log_features=["wall", "supports"], log_target=True)


@pytest.mark.parametrize("rules", [[], ["wall + 0.7*supports >= 5", "2*wall + supports <= 12.5"]])
@pytest.mark.parametrize(("goal", "sign"), [("min", 1), ("max", -1)])
def test_no_design_of_a_space_beats_the_suggestion(tubes, rules, goal, sign):
    space = Space(TUBES | {"alloy": ["steel", "brass"]}, rules)
    found = suggest(tubes, goal, bounds=space, random_state=0)
    assert found.X.supports.dtype.kind == "i" and found.X.alloy[0] != "tin"
    assert all(found.X.eval(f"{rule} + {'-' * ('>' in rule)}1e-9").all() for rule in rules)
    rivals = tubes.predict(space.sample(2000, random_state=0))
    assert sign * found.prediction[0] <= (sign * rivals).min() + 1e-9


def test_a_value_is_met_with_whole_numbers_unless_it_lies_between_them(tubes):
    found = suggest(
        tubes, 10.0, bounds=Space(TUBES | {"wall": stats.norm(2.5, 0.2)}), random_state=0
    )
    assert found.X.supports[0] in range(2, 10)
    np.testing.assert_allclose(tubes.predict(found.X), 10)
    with pytest.raises(ValueError, match="gaps between categories or whole numbers"):
        suggest(tubes, 10.0, bounds=Space(TUBES, ["wall + supports == 7.5"]), random_state=0)


def test_a_choice_that_the_model_has_not_seen_is_named(tubes):
    with pytest.raises(ValueError, match=r"'alloy' is 'gold' on design.* has not seen"):
        suggest(tubes, "min", bounds=Space({"alloy": ["tin", "gold"]}))


def test_several_designs_keep_a_spaces_rules_and_it_may_leave_inputs_out(slopes):
    space = Space({"c": (0.0, 1.0), "b": (0.0, 1.0)}, ["b + c <= 0.9"])
    found = suggest(slopes, 0.8, bounds=space, n=4, output=0, random_state=0)
    assert list(found.X) == ["a", "b", "c"] and len(found.X.drop_duplicates()) == 4
    assert (found.X.b + found.X.c <= 0.9 + 1e-9).all() and found.X.a.between(1e6, 1e6 + 1).all()
    np.testing.assert_allclose(found.prediction[:, 0], 0.8, atol=1e-6)


def test_a_dependence_between_logarithms_is_kept():
    X = Space({"w": (1.0, 9.0), "h": (1.0, 4.0)}).sample(60, random_state=0).eval("area = w * h")
    with pytest.warns(UserWarning, match="move together"):
        model = quick(X, X.area / X.h**2, log_features=list(X), log_target=True)
    for goal in ("max", 2.0):
        found = suggest(model, goal, random_state=0).X
        np.testing.assert_allclose(found.area, found.w * found.h, rtol=1e-6)


@pytest.mark.parametrize("edges", [[0], [-0.3, 0.3]])
def test_a_classifier_steers_the_probability_of_a_class(edges):
    X = np.random.default_rng(0).uniform(-1, 1, (60, 3))
    model = quick(
        X, np.array(["low", "mid", "top"])[np.digitize(X[:, 0], edges)], MultiIndexClassifier
    )
    best = suggest(model, "max", output="mid", random_state=0)
    assert best.prediction[0] >= model.predict_proba(X)[:, 1].max() - 1e-9
    assert np.isnan([best.lower, best.upper]).all()
    even = suggest(model, 0.4, output="low", n=2, random_state=0)
    np.testing.assert_allclose(model.predict_proba(even.X)[:, 0], 0.4, atol=1e-5)
    np.testing.assert_allclose(even.prediction, 0.4, atol=1e-5)
    with pytest.raises(ValueError, match="no class 'high'"):
        suggest(model, "max", output="high")
    with pytest.raises(ValueError, match="out of reach"):
        suggest(model, 1.5, output="low")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"goal": "least"}, "goal must be"),
        ({"goal": np.nan}, "goal must be"),
        ({"goal": True}, "goal must be"),
        ({"n": 0}, "n must be"),
        ({"n": 10**9}, "at most 1,000"),
        ({"bounds": np.zeros((2, 8))}, r"shape \(8, 2\)"),
        ({"bounds": [[1, 0]] * 8}, "above its upper"),
        ({"bounds": [[5, None]] * 8}, "give both"),
        ({"bounds": [[0, np.inf]] * 8}, "finite numbers"),
        ({"bounds": [[0, "one"]] * 8}, "finite numbers"),
    ],
)
def test_bad_arguments_are_named(bowl, arguments, message):
    with pytest.raises(ValueError, match=message):
        suggest(bowl, **{"goal": "min"} | arguments)


@pytest.mark.filterwarnings("ignore:With .* distinct rows")
def test_a_model_that_cannot_suggest_is_refused():
    with pytest.raises(NotFittedError):
        suggest(MultiIndexRegressor(), "min")
    with pytest.raises(ValueError, match="fewdim estimator"):
        suggest(Ridge(), "min")
    with pytest.raises(ValueError, match="no direction"):
        suggest(quick(*BOWL.sample(12, random_state=0), rank=0), "min")
