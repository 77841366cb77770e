"""Cheap runs: does a fit gain from them as co-kriging does, and does it know how well it did?

The two tables of a pair share no row. The error is 1 - R² on new rows of the costly function. The
peer is SMT's recursive co-kriging, MFK, with its defaults.

- `currin`, `park`, `borehole`: the pairs of Xiong, Qian and Wu (2013), "Sequential design and
  analysis of high-accuracy and low-accuracy computer codes", Technometrics 55.
- `forrester`: Forrester, Sóbester and Keane (2007), "Multi-fidelity optimization via surrogate
  modelling", Proceedings of the Royal Society A 463.
- The others are planted in two directions. The cheap model follows the costly one's `value`, has
  only its `directions`, has `tilted` ones, or is `useless`.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import (
    TEST_ROWS,
    command_line,
    geometric_mean,
    print_machine,
    print_table,
    side_by_side,
    unexplained,
)
from scipy.stats import qmc

from fewdim import MultiIndexRegressor

COVERAGE = 0.8
FLOOR = 1e-4  # errors below this count as equal, since they differ tenfold between seeds


class Pair(NamedTuple):
    """Two functions of rows of the unit cube, and how many runs each has."""

    costly: Callable
    cheap: Callable
    d: int
    n: int
    n_cheap: int


def forrester(U):
    return (6 * U[:, 0] - 2) ** 2 * np.sin(12 * U[:, 0] - 4)


def currin(U):
    a, b = U[:, 0], np.maximum(U[:, 1], 1e-9)
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return -np.expm1(-0.5 / b) * ratio


def blurred_currin(U):
    return np.mean([currin(U + np.r_[a, b]) for a in (-0.05, 0.05) for b in (-0.05, 0.05)], axis=0)


def park(U):
    a, b, c, d = U.T
    return (np.sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * np.exp(1 + np.sin(c))


def rough_park(U):
    a, b, c, _ = U.T
    return (1 + np.sin(a) / 10) * park(U) - 2 * a + b**2 + c**2 + 0.5


def borehole(U, factor=2 * np.pi, offset=1.0):
    low = np.array([0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045])
    rw, r, Tu, Hu, Tl, Hl, L, Kw = (low + U * (high - low)).T
    log = np.log(r / rw)
    return factor * Tu * (Hu - Hl) / (log * (offset + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))


def wave(a, b):
    return np.sin(1.2 * a) + 0.6 * np.logaddexp(0, 2 * b - a)


def planted(link, tilt, d, n, n_cheap, seed):
    """`wave`, and a cheap `link` on directions that are moved by `tilt` times their length."""
    V, moves = np.random.default_rng([seed, d]).normal(size=(2, d, 2))
    V, W = (12**0.5 * np.linalg.qr(basis)[0] for basis in (V, V + tilt * moves))
    return Pair(
        lambda U: wave(*((U - 0.5) @ V).T), lambda U: link(*((U - 0.5) @ W).T), d, n, n_cheap
    )


PAIRS = {
    "forrester": lambda _: Pair(
        forrester, lambda U: forrester(U) / 2 + 10 * U[:, 0] - 10, 1, 8, 30
    ),
    "currin": lambda _: Pair(currin, blurred_currin, 2, 10, 50),
    "park": lambda _: Pair(park, rough_park, 4, 12, 80),
    "borehole": lambda _: Pair(borehole, lambda U: borehole(U, 5, 1.5), 8, 12, 100),
    "value": lambda s: planted(lambda a, b: np.tanh(wave(a, b) / 2) + b / 10, 0, 12, 20, 150, s),
    "directions": lambda s: planted(lambda a, b: a * b + a - b**2 / 2, 0, 16, 30, 150, s),
    "tilted": lambda s: planted(wave, 0.2, 12, 25, 150, s),
    "useless": lambda s: planted(wave, 100, 6, 40, 100, s),
}


def co_kriging(X, y, X_cheap, y_cheap, X_test):
    from smt.applications.mfk import MFK

    model = MFK(print_global=False)
    model.set_training_values(X_cheap, y_cheap, name=0)
    model.set_training_values(X, y)
    model.train()
    return model.predict_values(X_test)


def measure(name, seed, small):
    pair, random = PAIRS[name](seed), np.random.default_rng(seed)
    X, X_cheap = (qmc.LatinHypercube(pair.d, seed=random).random(n) for n in (pair.n, pair.n_cheap))
    X_test = random.random((TEST_ROWS, pair.d))
    y, y_cheap, y_test = pair.costly(X), pair.cheap(X_cheap), pair.costly(X_test)

    def fit(*rows, **cheap):
        start = time.process_time()
        model = MultiIndexRegressor(effort="quick" if small else "normal", random_state=seed)
        return model.fit(*rows, **cheap), time.process_time() - start

    alone, _ = fit(X, y)
    model, seconds = fit(X, y, low_fidelity=(X_cheap, y_cheap))
    lower, upper = model.predict_interval(X_test, coverage=COVERAGE)
    error = unexplained(y_test, model.predict(X_test))
    peer = np.nan if small else unexplained(y_test, co_kriging(X, y, X_cheap, y_cheap, X_test))
    return {
        "error": error,
        "alone": unexplained(y_test, alone.predict(X_test)),
        "peer": peer,
        "covered": np.mean((lower <= y_test) & (y_test <= upper)),
        "gap": model.cv_score_ - (1 - error),
        "time": seconds / fit(X_cheap, y_cheap)[1],
    }


def rows(names, seeds, small, jobs):
    """One for each pair, and then their means, in which each error is over the peer's."""
    each = []
    for name in names:
        found = pd.DataFrame(side_by_side(measure, [(name, seed, small) for seed in seeds], jobs))
        errors = found[["error", "alone", "peer"]].apply(geometric_mean)
        each.append([*errors, *found[["covered", "gap"]].mean(), geometric_mean(found["time"])])
        yield name, *PAIRS[name](0)[2:], *each[-1]
    errors, honesty, times = np.hsplit(np.array(each), [3, 5])
    ratios = errors.clip(FLOOR) / errors[:, 2:].clip(FLOOR)
    means = *map(geometric_mean, ratios.T), *honesty.mean(axis=0), geometric_mean(times)
    yield "all, with errors over co-kriging's", None, None, None, *means


def main():
    parser = command_line(__doc__, PAIRS)
    parser.add_argument("--seeds", type=int, default=3, help="how many fits of each pair")
    parser.add_argument("--first-seed", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (1 if options.small else options.seeds))
    print_machine("smt")
    header = ["pair", "inputs", "costly runs", "cheap runs", "fewdim", "without cheap runs"]
    header += ["co-kriging", f"{COVERAGE:.0%} intervals cover", "printed less true score"]
    header += ["CPU time over a fit of the cheap runs"]
    note = f"Errors and times are geometric means. In the last row, errors are at least {FLOOR:g}."
    print_table("Cheap runs", header, rows(options.parts, seeds, options.small, options.jobs), note)


if __name__ == "__main__":
    main()
