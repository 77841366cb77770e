"""Correlated inputs: plans, draws under rules, the space file, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fewdim import Space
from fewdim._space.space import domain_of

INPUTS = {"a": stats.norm(1, 2), "b": stats.lognorm(0.5), "c": (0.0, 1.0), "d": (0.0, 1.0)}
PAIRS = {("a", "b"): 0.7, ("c", "b"): -0.5}
MATRIX = pd.DataFrame(
    [[1, 0.7, 0, 0], [0.7, 1, -0.5, 0], [0, -0.5, 1, 0], [0, 0, 0, 1]], list("abcd"), list("abcd")
)


def test_a_plan_has_the_correlation_and_stays_a_latin_hypercube():
    space = Space(INPUTS, correlation=PAIRS)
    U = domain_of(space).to_unit(space.sample(100, random_state=0))
    np.testing.assert_allclose(np.corrcoef(stats.norm.ppf(U).T), MATRIX, atol=0.06)
    assert (np.sort(np.floor(100 * U), axis=0) == np.arange(100)[:, None]).all()


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_a_plan_may_have_fewer_runs_than_inputs(n):
    assert Space(INPUTS, correlation=PAIRS).sample(n, random_state=0).notna().sum().eq(n).all()


@pytest.mark.parametrize(
    "frame",
    [
        MATRIX,
        MATRIX.iloc[::-1],
        MATRIX.reset_index(drop=True),
        MATRIX.where(np.tri(4, dtype=bool)),
    ],
    ids=["whole", "rows in another order", "no index", "one triangle"],
)
def test_a_frame_is_the_same_as_its_pairs(frame):
    expected = Space(INPUTS, correlation=PAIRS).sample(9, random_state=0)
    assert Space(INPUTS, correlation=frame).sample(9, random_state=0).equals(expected)


def test_normal_scores_map_to_the_space_and_back():
    domain = domain_of(Space(INPUTS, correlation=PAIRS))
    E = np.random.default_rng(0).normal(size=(20_000, 4))
    U = domain.from_normal(E)
    np.testing.assert_allclose(np.cov(stats.norm.ppf(U).T), MATRIX, atol=0.03)
    np.testing.assert_allclose(domain.to_normal(U), E, atol=1e-8)


@pytest.mark.parametrize(
    ("a", "b", "rule"),
    [
        ((0.0, 1.0), (0.0, 1.0), "a + b > 1"),
        ((0.0, 1.0), (0.0, 1.0), "a - b > 0.45"),
        ((0.0, 1.0), (0.0, 1.0), "a*a - b > 0.3"),
        (range(4), range(6), "a - b >= 1"),
    ],
)
def test_rules_cut_the_correlated_distribution(a, b, rule):
    inputs, pairs = {"a": a, "b": b, "c": (0.0, 1.0)}, {("a", "b"): 0.7, ("a", "c"): 0.6}
    whole, cut = (domain_of(Space(inputs, rules, pairs)) for rules in ([], [rule]))
    rng = np.random.default_rng(0)
    U = whole.draw(2**17, rng)
    kept, drawn = U[cut.meets_constraints(U)], cut.draw(2048, rng)
    assert cut.allowed(drawn).all()
    np.testing.assert_allclose(drawn.mean(axis=0), kept.mean(axis=0), atol=0.015)
    np.testing.assert_allclose(drawn.std(axis=0), kept.std(axis=0), atol=0.015)


def test_a_held_input_leaves_the_others_as_they_were():
    domain = domain_of(Space(INPUTS, correlation=PAIRS)).holding({"a": 6.0})
    Z = stats.norm.ppf(domain.draw(4096, np.random.default_rng(0)))
    np.testing.assert_allclose(Z.T @ Z / len(Z), MATRIX.iloc[1:, 1:], atol=0.01)


@pytest.mark.parametrize(
    ("correlation", "message"),
    [
        ({("a", "b"): 1.2}, "'a' and 'b' must be above -1 and below 1, but is 1.2"),
        ({("a", "b"): -1}, "'a' and 'b' must be above -1"),
        ({("a", "b"): "high"}, "'a' and 'b' must be a number"),
        ({("a", "b"): np.nan}, "'a' and 'b' must be a number"),
        ({("a", "b"): 0.7, ("b", "a"): 0.6}, "'a' and 'b' is given as both 0.7 and 0.6"),
        (MATRIX.assign(b=[0.1, 1, -0.5, 0]), "'a' and 'b' is given as both 0.1 and 0.7"),
        (MATRIX / 2, "'a' with itself is 1, not 0.5"),
        ({("a", "z"): 0.5}, "has no input 'z'"),
        ({("a", "alloy"): 0.5}, "'alloy' is a choice"),
        (
            {("a", "b"): 0.1, ("b", "c"): 0.9, ("b", "d"): 0.9, ("c", "d"): -0.9},
            r"among 'b', 'c' and 'd' cannot all hold.*definite\.$",
        ),
        ({("a", "b"): 0.9, ("b", "c"): 0.9}, "'a', 'b' and 'c' cannot.*not given has the corr"),
        (np.eye(4), "a dict of pairs"),
        ({"a": 0.5}, "a dict of pairs"),
    ],
)
def test_what_is_no_correlation_matrix_is_refused(correlation, message):
    with pytest.raises(ValueError, match=message):
        Space(INPUTS | {"alloy": ["tin", "lead"]}, correlation=correlation)


@pytest.mark.parametrize(
    "text",
    [
        "input,lower,upper,correlation\na,0,1,\nb,0,1,a:0.7|c:-0.5\nc,0,1,\n",
        "input,lower,upper,correlation\na,0,1,b:.7\nb,0,1, A : 0.7 |\nc,0,1,b:-0.5\n",
        "input;lower;upper;correlation\na;0;1,0;b:0,7\nb;0;1;c:-0,5\nc;0;1;\n",
    ],
)
def test_the_space_file_gives_correlations(tmp_path, text):
    (path := tmp_path / "space.csv").write_text(text)
    expected = Space(dict.fromkeys("abc", (0, 1)), correlation=PAIRS).sample(9, random_state=0)
    assert Space.read(path).sample(9, random_state=0).equals(expected)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("0.7", "line 2: The correlation of 'a' must give other inputs"),
        ("b:high", "line 2.*but has 'b:high'"),
        ("b:0.7|b:0.6", "line 2.*gives 'b' twice"),
        ("b:0.7", "space.csv: The correlation of 'a' and 'b' is given as both 0.7 and 0.5"),
        ("z:0.7", "has no input 'z'"),
    ],
)
def test_a_bad_cell_of_correlations_is_refused(tmp_path, cell, message):
    path = tmp_path / "space.csv"
    path.write_text(f"input,lower,upper,correlation\na,0,1,{cell}\nb,0,1,a:0.5\n")
    with pytest.raises(ValueError, match=message):
        Space.read(path)
