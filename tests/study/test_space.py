"""Spaces, their files and their plans."""

import numpy as np
import pytest
from scipy import stats
from scipy.stats import qmc

from fewdim import Space

WING = {
    "span": (8.0, 12.0),
    "ribs": range(4, 14),
    "alloy": ["2024", "7075"],
    "flow": stats.loguniform(1e-3, 1e-1),
    "gust": stats.norm(10, 2),
    "g": 9.81,
}


def test_a_plan_has_one_run_in_each_stratum_of_every_input():
    plan = Space(WING).sample(20, random_state=0)
    assert list(plan) == list(WING) and (plan.g == 9.81).all()
    for u in ((plan.span - 8) / 4, WING["flow"].cdf(plan.flow), WING["gust"].cdf(plan.gust)):
        assert sorted(np.floor(20 * u)) == list(range(20))
    assert plan.ribs.dtype.kind == "i" and sorted(plan.ribs) == sorted([*range(4, 14)] * 2)
    assert plan.alloy.value_counts().to_dict() == {"2024": 10, "7075": 10}
    assert plan.equals(Space(WING).sample(20, random_state=0))
    assert not plan.equals(Space(WING).sample(20, random_state=1))


def test_a_plan_is_more_even_than_a_random_latin_hypercube():
    space = Space(dict.fromkeys("abcd", (0, 1)))
    ours = [qmc.discrepancy(space.sample(32, seed).to_numpy()) for seed in range(10)]
    plain = [qmc.discrepancy(qmc.LatinHypercube(4, seed=seed).random(32)) for seed in range(10)]
    assert np.mean(ours) < 0.8 * np.mean(plain)


def test_a_mixture_sums_to_one_and_is_uniform_on_its_simplex():
    plan = Space(dict.fromkeys("abcd", (0, 1)), ["a + b + c + d == 1"]).sample(100, 0)
    assert plan.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-9)
    for name in plan:
        assert stats.kstest(plan[name], stats.beta(1, 3).cdf).statistic < 0.1


def test_constraints_hold_with_whole_numbers_logarithms_and_fixed_values():
    rules = ["span - 0.5*ribs >= 4", "2 <= gust - 100*flow <= g"]
    plan = Space(WING, rules).sample(30, random_state=0)
    assert plan.ribs.dtype.kind == "i" and not plan.duplicated().any()
    assert (plan.span - 0.5 * plan.ribs >= 4 - 1e-9).all()
    assert (plan.gust - 100 * plan.flow).between(2 - 1e-9, 9.81 + 1e-9).all()


def test_a_small_space_gives_each_design_once_and_then_says_so():
    space = Space({"left arm": range(4), "b": range(0, 8, 2)}, ["left arm + b == 4"])
    assert sorted(space.sample(2, 0).to_numpy().tolist()) == [[0, 4], [2, 2]]
    with pytest.raises(ValueError, match="only 2 different runs"):
        space.sample(3)


@pytest.mark.parametrize(
    ("inputs", "rule", "message"),
    [
        ({}, None, "at least one input"),
        ({"a": (2, 1)}, None, "'a', 2, is above"),
        ({"a": (0, np.inf)}, None, "two finite numbers"),
        ({"a": (-1e308, 1e308)}, None, "too wide"),
        ({"a": ("tin", "lead")}, None, "choices as a list"),
        ({"a": range(3, 3)}, None, "no values"),
        ({"a": []}, None, "no choices"),
        ({"a": ["x", "x"]}, None, "twice"),
        ({"a": stats.norm(0, -1)}, None, "valid value"),
        (WING, "span + ribs <= 11", "No values within"),
        (WING, "2*ribs == 9", "No values within"),
        (WING, "spam <= 9", "no input 'spam'. The nearest: 'span'"),
        (WING, "span * ribs <= 31", "No values within"),
        (WING, "span <= ", "must compare"),
        (WING, "sqr(span) <= 3", "no function 'sqr'. The nearest: 'sqrt'"),
        (WING, "span / (g - 9.81) <= 3", "divides by zero"),
        (WING, "alloy <= 1", "is a choice"),
        (WING, "open('made', 'w') <= span", "no function 'open'"),
    ],
)
def test_a_bad_space_is_refused_in_one_line(inputs, rule, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message) as error:
        Space(inputs, rule and [rule])
    assert "\n" not in str(error.value) and not list(tmp_path.iterdir())


FILE = """input,lower,upper,kind,mean,sd,choices
span,8,12.5,,,,
flow,0.001,10,log,,,
ribs,4,7,integer,,,
alloy,,,choice,,,2024 | tin
gust,,,normal,10,2,
load,,,lognormal,10,3,
gap,0,,normal,0,1,
g,9.81,9.81,,,,
"""


@pytest.mark.parametrize("text", [FILE, FILE.replace(",", ";").replace(".", ",")])
def test_a_space_file_gives_each_kind_its_distribution(tmp_path, text):
    (path := tmp_path / "space.csv").write_text(text)
    plan = Space.read(path).sample(2000, random_state=0)
    means = {"span": 10.25, "ribs": 5.5, "gust": 10, "load": 10, "gap": (2 / np.pi) ** 0.5}
    assert plan[list(means)].mean().to_dict() == pytest.approx(means, rel=0.01)
    assert plan[["gust", "load"]].std().tolist() == pytest.approx([2, 3], rel=0.02)
    assert plan.flow.median() == pytest.approx(0.1, rel=0.01)
    assert set(plan.alloy) == {"2024", "tin"} and set(plan.g) == {9.81}


@pytest.mark.parametrize("title", ["", "Wing, second try\n\n"])
@pytest.mark.parametrize("sep", ",;\t")
def test_a_space_file_may_have_short_rows_and_many_choices(tmp_path, title, sep):
    rows = "input,lower,upper,choices,mean,sd\na,1,2\nb,,,1|2|4|8|16|32\nc,,,,5,1\nd,,,,7,1\n"
    (path := tmp_path / "space.csv").write_text(title + rows.replace(",", sep))
    plan = Space.read(path).sample(60, random_state=0)
    assert set(plan.b) == {1, 2, 4, 8, 16, 32}
    assert plan[["a", "c", "d"]].median().tolist() == pytest.approx([1.5, 5, 7], abs=0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILE.replace("12.5", ""), "line 2: 'span' needs a number under 'upper'"),
        (FILE.replace("0.001", "0"), "line 3: .* must be positive"),
        (FILE.replace("4,7", "4,7.5"), "line 4: .* whole numbers"),
        (FILE.replace("integer", "intger"), "'intger', but must be one of"),
        (FILE.replace("gap", "span"), "line 8: 'span' has a row already"),
        (FILE.replace("2024 | tin", '"lead, tin"'), "line 5: .* must be separated by"),
        ("input,lower,upper,mean,std\na,1,9,3,1\n", "no column 'std'. The nearest: 'sd'"),
        ("input,lower,upper,mean\na,1,9,3\n", "'a' needs a number under 'sd'"),
        ("input,lower,uper\na,1,9\n", "no column 'uper'. The nearest: 'upper'"),
        ("input,lower,upper,correlation\na,1,9,0.5\nb,1,2,\n", "line 2: The correlation of"),
        ("input,lower,upper,step\na,1,9,0\n", "step of 'a' must be positive"),
        ("input,lower,upper,step\na,1,9,10\n", "wider than its range"),
        ("input,mean,sd,step\na,1,9,1\n", "'normal' does not take"),
        ("input,lower,upper\na,1,9\nb,2,3\nTotal,3,12\n", "line 4: It sums up"),
        (FILE.replace("kind", "type"), "Call that column 'kind'"),
    ],
)
def test_a_bad_space_file_is_refused_with_its_line(tmp_path, text, message):
    (path := tmp_path / "space.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        Space.read(path)
