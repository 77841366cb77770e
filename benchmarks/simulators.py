"""The test functions of uqtestfuns with their spaces, and the true answers about them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import uqtestfuns
from problems import SIMULATORS
from scipy import stats
from scipy.stats import qmc

from fewdim import Space

# The training rows of each: ten for each input, or more for one that is hard to learn.
ROWS = {
    "Borehole": 80,
    "DampedOscillator": 140,
    "Dette8D": 120,
    "Flood": 80,
    "Friedman10D": 100,
    "Ishigami": 100,
    "OTLCircuit20D": 120,
    "Piston": 70,
    "RobotArm": 240,
    "SobolG": 160,
    "SobolLevitan": 120,
    "SolarCell": 50,
    "Welch20D": 160,
    "WingWeight": 100,
}
QUANTILE = 0.99
BISECTIONS = 30  # the greatest power is flat, so it is then exact to rounding


class Marginal(stats.rv_continuous):
    """A marginal of uqtestfuns as a scipy distribution."""

    def __init__(self, law, **keywords):
        super().__init__(**keywords)
        self.law = law

    def _updated_ctor_param(self):
        return super()._updated_ctor_param() | {"law": self.law}

    def _ppf(self, q):
        return self.law.icdf(q)

    def _cdf(self, x):
        return self.law.cdf(x)

    def _pdf(self, x):
        return self.law.pdf(x)


@dataclass(frozen=True)
class Simulator:
    name: str

    @cached_property
    def function(self):
        return getattr(uqtestfuns, self.name)(*SIMULATORS.get(self.name, ()))

    @cached_property
    def laws(self):
        """Each input's name, and its distribution."""
        return {
            f"x{at}": stats.uniform(law.lower, law.upper - law.lower)
            if law.distribution == "uniform"
            else Marginal(law, a=law.lower, b=law.upper)()
            for at, law in enumerate(self.function.prob_input.marginals)
        }

    @cached_property
    def space(self):
        return Space(self.laws)

    def inputs(self, U):
        """Points of the unit cube, carried to the inputs' own distributions."""
        marginals = self.function.prob_input.marginals
        return np.column_stack([law.icdf(u) for law, u in zip(marginals, U.T, strict=True)])

    def runs(self, n, seed):
        """A Latin hypercube as a frame, and its values."""
        design = qmc.LatinHypercube(len(self.laws), seed=np.random.default_rng([seed, n]))
        X = self.inputs(design.random(n))
        return pd.DataFrame(X, columns=list(self.laws)), self(X)

    def __call__(self, X):
        if self.name == "SolarCell":
            return solar_power(X, self.function.parameters["n_s"], self.function.parameters["v_th"])
        return self.function(X)


def solar_power(X, cells, thermal_voltage):
    """SolarCell for all rows at once, as uqtestfuns' own takes a hundredth of a second for each.

    Current and voltage are both explicit in the diode's voltage w, so the power's peak is a root.
    """
    short_circuit, log_saturation, ideality, series, parallel = X.T
    saturation, scale = np.exp(log_saturation), cells * ideality * thermal_voltage

    def leak(w):
        return saturation * np.expm1(w / scale) + w / parallel

    photo = short_circuit + leak(short_circuit * series)
    low, high = np.zeros(len(X)), scale * np.log1p(photo / saturation)
    for _ in range(BISECTIONS):
        w = (low + high) / 2
        current, slope = photo - leak(w), -saturation * np.exp(w / scale) / scale - 1 / parallel
        rising = current + slope * (w - 2 * series * current) > 0
        low, high = np.where(rising, w, low), np.where(rising, high, w)
    return current * (w - series * current)


def sobol_indices(f, simulator, rows):
    """First-order and total, by scipy. Every `f` gets the same points, and much the same error."""
    d = len(simulator.laws)
    points = qmc.Sobol(2 * d, seed=0).random(rows)
    A, B = simulator.inputs(points[:, :d]), simulator.inputs(points[:, d:])
    swapped = [f(np.where(np.arange(d) == i, B, A)) for i in range(d)]
    values = {"f_A": f(A)[None], "f_B": f(B)[None], "f_AB": np.array(swapped)[:, None]}
    values = {key: value - values["f_A"].mean() for key, value in values.items()}
    found = stats.sobol_indices(func=values, n=rows)
    return found.first_order, found.total_order
