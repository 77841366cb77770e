"""Rules between inputs, and the digits of the designs that obey them."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

import fewdim
from fewdim import Space, Study
from fewdim._space.space import domain_of

UNIT, WIDE = (0.0, 1.0), stats.loguniform(1e-12, 1e-3)
TENTHS = np.linspace(0, 1, 11)
# Each rule is also written in Python, which judges it in plain floats.
CASES = {
    "a + b <= 1": ([UNIT, UNIT], lambda a, b: a + b <= 1),
    "0.1*a + 0.7*b <= 0.3": ([UNIT, (0, 3)], lambda a, b: 0.1 * a + 0.7 * b <= 0.3),
    "0 < a < b < c": ([UNIT, (0, 50), range(3)], lambda a, b, c: 0 < a < b < c),
    "a < b": ([range(9), range(9)], lambda a, b: a < b),
    "a + b <= 0.3": ([TENTHS, TENTHS], lambda a, b: a + b <= 0.3),
    "a >= 2*b": ([stats.loguniform(1e-15, 1)] * 2, lambda a, b: a >= 2 * b),
    "a/b >= 10": ([(2, 200), (0.5, 4)], lambda a, b: a / b >= 10),
    "a*b <= 1e-17": ([WIDE, WIDE], lambda a, b: a * b <= 1e-17),
    "0.9999 < a^2 + b**2 <= 1": ([(-2, 2)] * 2, lambda a, b: 0.9999 < a**2 + b**2 <= 1),
    "1 <= a + b <= 1.0000001": ([UNIT, UNIT], lambda a, b: 1 <= a + b <= 1.0000001),
    "50 <= a*b*c <= 50.1": (
        [range(99), [1, 2, 5, 100], UNIT],
        lambda a, b, c: 50 <= a * b * c <= 50.1,
    ),
    "sqrt(a) > max(b, 0.5)": ([(-1, 1), UNIT], lambda a, b: math.sqrt(a) > max(b, 0.5)),
    "a*b == 720": ([range(1, 999)] * 2, lambda a, b: a * b == 720),
    "a + b + c == 1": ([UNIT] * 3, lambda a, b, c: abs(a + b + c - 1) < 1e-15),
    "pi*a**2*b == 2": ([(0.1, 3), (1, 9)], lambda a, b: abs(math.pi * a**2 * b - 2) < 1e-11),
}


@pytest.mark.parametrize("rule", CASES)
def test_plans_and_repaired_designs_obey_a_rule_exactly(rule):
    entries, obeys = CASES[rule]
    space = Space(dict(zip("abc", entries, strict=False)), [rule])
    domain = domain_of(space)
    U = domain.repair(np.random.default_rng(0).uniform(-0.1, 1.1, (100, len(entries))))
    assert domain.allowed(U).all()
    designs = domain.designs(U)
    assert abs(domain.to_unit(designs) - U).max() < 1e-5
    for row in [*designs.values.tolist(), *space.sample(8, 0).values.tolist()]:
        assert obeys(*row), row


def test_a_mixture_with_further_rules_keeps_six_decimals():
    domain = domain_of(Space(dict.fromkeys("abc", UNIT), ["a + b + c == 1", "a <= 0.3*b"]))
    designs = domain.designs(domain.repair(np.random.default_rng(0).random((60, 3))))
    assert designs.equals(designs.round(6)) and (designs.a <= 0.3 * designs.b).all()
    assert (abs(designs.sum(axis=1) - 1) < 1e-15).all()


def test_values_are_short_and_bounds_are_exact():
    domain = domain_of(Space({"x": stats.loguniform(1, 9), "y": (-math.pi, math.pi)}))
    designs = domain.designs(np.array([[0.5, 0.75], [1, 1 - 1e-12], [0, 0]]))
    assert designs.values.tolist() == [[3, 1.570796], [9, math.pi], [1, -math.pi]]


def test_a_small_curved_region_is_filled_evenly():
    domain = domain_of(Space(dict.fromkeys("ab", (-9, 9)), ["hypot(a, b) <= 1"]))
    X = domain.values(domain.draw(1024, np.random.default_rng(0)))
    assert stats.kstest((X**2).sum(axis=1), "uniform").statistic < 0.06


def test_a_space_with_rules_can_be_pickled():
    space = Space(dict.fromkeys("ab", UNIT), ["a*b >= 0.5"])
    assert pickle.loads(pickle.dumps(space)).sample(3, 0).equals(space.sample(3, 0))


def test_only_the_rules_that_conflict_are_named():
    with pytest.raises(ValueError, match=r"meet 'a\*b >= 0.5'(,| and) 'a < 0.4' at once"):
        Space(dict.fromkeys("abc", UNIT), ["a*b >= 0.5", "b + c <= 1.5", "a < 0.4"])


def test_a_study_and_a_suggestion_end_on_a_curved_rule():
    space = Space({"gate w": (2.0, 200.0), "l": (0.5, 4.0)}, ["gate w/l >= 10"])

    def cost(run):
        return run["gate w"] / 10 + (run["l"] - 3) ** 2

    table = Study(space, minimize="y", budget=18, random_state=0).run(cost).table
    assert (table["gate w"] / table.l >= 10).all()
    assert table.y.min() == pytest.approx(2.75, abs=0.02)
    runs = space.sample(30, 0)
    model = fewdim.MultiIndexRegressor(effort="quick", random_state=0)
    model.fit(runs, runs["gate w"] - 20 * runs.l + 100)
    w, length = fewdim.suggest(model, "min", bounds=space, random_state=0).X.iloc[0]
    assert length == 4 and 40 <= w < 40.001
