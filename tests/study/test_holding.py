"""A domain with some of its inputs held."""

import numpy as np
import pytest

from fewdim import Space
from fewdim._space.space import domain_of

INPUTS = {"a": (0.0, 1.0), "b": (0.0, 1.0), "ribs": range(4, 9), "alloy": ["tin", "lead"], "g": 9.8}
DOMAIN = domain_of(Space(INPUTS, ["a + b <= 1"]))


@pytest.mark.parametrize(("a", "ribs"), [(0.75, 12), ("0.75", "12")])
def test_held_inputs_keep_their_values_and_the_rules(a, ribs):
    held = DOMAIN.holding({"a": a, "ribs": ribs, "alloy": "Lead", "g": "1.6"})
    plan = held.from_unit(held.sample(8, np.random.default_rng(0)))
    assert held.names == ["b"] and plan.b.max() <= 0.25 and plan.ribs.dtype.kind == "i"
    assert plan.drop(columns="b").drop_duplicates().values.tolist() == [[0.75, 12, "lead", 1.6]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"rib": 5}, "no input 'rib'. The nearest: 'ribs'"),
        ({"alloy": "gold"}, "no choice 'gold'. It has 'tin'"),
        ({"a": "wide"}, "at a number"),
        ({"ribs": 4.5}, "whole number"),
        ({"a": 2}, r"Cannot hold a=2\. .*'a \+ b <= 1'"),
    ],
)
def test_a_value_that_cannot_be_held_is_refused(values, message):
    with pytest.raises(ValueError, match=message):
        DOMAIN.holding(values)
