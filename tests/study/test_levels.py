"""Steps, ordered levels, whole numbers on a logarithmic scale, and None as a choice."""

import numpy as np
import pytest
from scipy import stats

import fewdim
from fewdim import Space, Study
from fewdim._space.space import domain_of

FILE = """input,lower,upper,step,kind,choices,unit,note
heat,20,82,5,,,K,oven
salt,0,1,0.1,,,g,
cells,1,1000,,log-integer,,,
dose,0.1,100,0.1,log,,,
pitch,,,,,100|0.5|2|1,mm,
lot,,,,,007|12,,
"""


def read(tmp_path, text, rules=None):
    (path := tmp_path / "space.csv").write_text(text)
    return Space.read(path, rules)


@pytest.mark.parametrize("text", [FILE, FILE.replace(",", ";").replace(".", ",")])
def test_a_space_file_has_steps_and_levels(tmp_path, text):
    plan = read(tmp_path, text).sample(400, random_state=0)
    assert set(plan.heat) == set(range(20, 81, 5)) and plan.heat.dtype.kind == "i"
    assert set(plan.salt) == {k / 10 for k in range(11)}
    assert plan.cells.dtype.kind == "i" and plan.cells.min() == 1 and plan.cells.max() <= 1000
    assert plan.cells.median() == pytest.approx((0.5 * 1000.5) ** 0.5, abs=1)
    assert set(plan.dose) <= {k / 10 for k in range(1, 1001)} and 2 < plan.dose.median() < 2.5
    assert set(plan.pitch) == {0.5, 1, 2, 100} and set(plan.lot) == {"007", "12"}


def test_a_space_file_needs_no_bounds_that_it_does_not_use(tmp_path):
    plan = read(tmp_path, "input,choices\nalloy,tin|lead\nplies,2|4\n").sample(4, 0)
    assert set(map(tuple, plan.values)) == {("tin", 2), ("tin", 4), ("lead", 2), ("lead", 4)}


def test_levels_lose_the_round_off_of_their_arithmetic():
    plan = Space({"x": np.arange(-1, 1.05, 0.1)}).sample(21, 0)
    assert sorted(plan.x) == [k / 10 for k in range(-10, 11)]


def test_levels_are_in_order_and_other_numbers_lie_between_them():
    (item,) = domain_of(Space({"x": [100, 1, 5, 2]})).free
    u = item.unit(np.array([0, 1, 2, 3, 5, 100, 200]))
    assert (np.diff(u) > 0).all() and u[[1, 2, 4, 5]].tolist() == [0.125, 0.375, 0.625, 0.875]


@pytest.mark.parametrize("chances", [[0.25] * 4, [0.1, 0.2, 0.3, 0.4]])
def test_a_distribution_on_listed_values_has_those_designs(chances):
    values = [0.5, 0.8, 1, 1.2]
    space = Space({"t": stats.rv_discrete(values=(values, chances))})
    with pytest.warns(UserWarning, match="every design"):
        study = Study(space, minimize="y", budget=9, random_state=0).run(lambda run: run["t"])
    assert sorted(study.table.t) == values
    domain = domain_of(space)
    drawn = domain.values(domain.draw(1024, np.random.default_rng(0)))
    assert (drawn == values).mean(axis=0) == pytest.approx(chances, abs=0.01)


@pytest.mark.parametrize("choices", [[None, "balanced"], [None, 1, 2], [None, 0.5]])
def test_none_stays_none(choices):
    space = Space({"weights": choices, "t": (0, 1)})
    plan, domain = space.sample(6, 0), domain_of(space)
    assert set(plan.weights) == set(choices)
    assert np.array_equal(domain.to_unit(plan.fillna(np.nan)), domain.to_unit(plan))


def test_a_model_that_took_numbers_as_categories_still_answers():
    space = Space({"alloy": [2024, 7075, 6061], "t": (0, 1)})
    runs = space.sample(30, 0)
    model = fewdim.MultiIndexRegressor(
        categorical_features=["alloy"], effort="quick", random_state=0
    )
    model.fit(runs, runs.t + (runs.alloy != 6061))
    for bounds in (space, None):
        found = fewdim.suggest(model, "min", bounds=bounds, random_state=0)
        assert int(found.X.alloy[0]) == 6061


@pytest.mark.filterwarnings("ignore:'pitch' is 100")
def test_models_studies_and_questions_take_levels_as_numbers(tmp_path):
    space = read(tmp_path, "\n".join(FILE.splitlines()[at] for at in (0, 2, 3, 5)))

    def cost(run):
        return (run["salt"] - 0.3) ** 2 + np.log10(run["cells"]) / 3 + run["pitch"] / 100

    study = Study(space, minimize="y", budget=16, random_state=0).run(cost)
    assert study.best["y"] < 0.05
    runs = space.sample(50, 0)
    model = fewdim.MultiIndexRegressor(effort="quick", random_state=0)
    model.fit(runs, runs.salt + runs.cells / 1000 + runs.pitch / 100)
    found = fewdim.suggest(model, "min", bounds=space, random_state=0)
    assert found.X.iloc[0].tolist() == [0, 1, 0.5]
    assert fewdim.sensitivity(model, space, random_state=0).total.iloc[:, 0].idxmax() == "pitch"
