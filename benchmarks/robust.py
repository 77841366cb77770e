"""Robust design: how good is the design, and does the range of its reliability hold the truth?

Each study asks for a reliability. The truth is the share of many simulated parts of its answer that
meet the limits. The problems are published ones.

- `two`: Youn and Choi (2004), "A new response surface methodology for reliability-based design
  optimization", Computers and Structures 82.
- `beam`: the cantilever of Wu, Shin, Sues and Cesare (2001), "Safety-factor based approach for
  probability-based design optimization", AIAA 2001-1522.
- `reducer`: Golinski's speed reducer, with the tolerances of Lee and Lee (2005), "Efficient
  evaluation of probabilistic constraints using an envelope function", Engineering Optimization 37.

The papers ask three standard deviations of each limit alone. Here all the limits must be met at
once, so the least costs are this script's own: from SLSQP on the true functions, and many parts.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import command_line, print_machine, print_table, side_by_side
from scipy.optimize import minimize
from scipy.special import ndtr
from scipy.stats import norm, qmc

from fewdim import Space, Study

RELIABILITY = float(ndtr(3))
TRUE_PARTS = 2**18  # which leave a failure rate of 0.135% known to a few parts in a hundred


class Problem(NamedTuple):
    """`function` takes columns, and gives the cost and then outputs that must not be negative."""

    function: Callable
    space: dict
    scatter: dict
    budget: int


def two(r):
    a, b = r["x1"], r["x2"]
    return (
        a + b,
        a**2 * b / 20 - 1,
        (a + b - 5) ** 2 / 30 + (a - b - 12) ** 2 / 120 - 1,
        80 / (a**2 + 8 * b + 5) - 1,
    )


def beam(r):
    w, t, across, down = r["w"], r["t"], r["across"], r["down"]
    stress = 600 * down / (w * t**2) + 600 * across / (w**2 * t)
    tip = 4e6 / (r["modulus"] * w * t) * np.hypot(down / t**2, across / w**2)
    return w * t, 1 - stress / r["strength"], 1 - tip / 2.2535


def reducer(r):
    b, m, z, l1, l2, d1, d2 = (r[f"x{k}"] for k in range(1, 8))
    weight = 0.7854 * b * m**2 * (3.3333 * z**2 + 14.9334 * z - 43.0934)
    weight += 7.477 * (d1**3 + d2**3) - 1.508 * b * (d1**2 + d2**2)
    return (
        weight + 0.7854 * (l1 * d1**2 + l2 * d2**2),
        1 - 27 / (b * m**2 * z),
        1 - 397.5 / (b * m**2 * z**2),
        1 - 1.93 * l1**3 / (m * z * d1**4),
        1 - 1.93 * l2**3 / (m * z * d2**4),
        1100 - np.sqrt((745 * l1 / (m * z)) ** 2 + 16.9e6) / (0.1 * d1**3),
        850 - np.sqrt((745 * l2 / (m * z)) ** 2 + 157.5e6) / (0.1 * d2**3),
        40 - m * z,
        b / m - 5,
        12 - b / m,
        1 - (1.5 * d1 + 1.9) / l1,
        1 - (1.1 * d2 + 1.9) / l2,
    )


GEARS = [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)]
LOADS = {"across": norm(500, 100), "down": norm(1000, 100)}
PROBLEMS = {
    "two": Problem(
        two, {"x1": (0, 10), "x2": (0, 10)}, {"x1": norm(0, 0.3), "x2": norm(0, 0.3)}, 40
    ),
    "beam": Problem(
        beam,
        {"w": (1, 4), "t": (1, 4)},
        LOADS | {"strength": norm(40_000, 2000), "modulus": norm(29e6, 1.45e6)},
        60,
    ),
    "reducer": Problem(
        reducer,
        {f"x{k}": ends for k, ends in enumerate(GEARS, 1)},
        {f"x{k}": norm(0, 0.005) for k in range(1, 8)},
        60,
    ),
}


def draws(problem, n):
    U = qmc.Sobol(len(problem.scatter), seed=0).random(n)
    return {name: law.ppf(u) for (name, law), u in zip(problem.scatter.items(), U.T, strict=True)}


def outputs(problem, design, drawn):
    """(outputs, parts)"""
    parts = design | {name: design.get(name, 0) + values for name, values in drawn.items()}
    return np.array(np.broadcast_arrays(*problem.function(parts)))


def truth(problem, design, n):
    """A design's mean cost, and the share of its parts that meet every limit."""
    Y = outputs(problem, design, draws(problem, n))
    return Y[0].mean(), (Y[1:] >= 0).all(axis=0).mean()


def least_cost(problem, n):
    """At which the mean of the parts' least margins, near their quantile, is 0."""
    drawn, (low, high) = draws(problem, n), np.array(list(problem.space.values())).T

    def at(u):
        return outputs(
            problem, dict(zip(problem.space, low + u * (high - low), strict=True)), drawn
        )

    start = np.full(len(low), 0.35)
    first, failures = at(start), round(n * (1 - RELIABILITY))

    def margin(u):
        least = (at(u)[1:] / first[1:].std(axis=1, keepdims=True)).min(axis=0)
        return np.sort(least)[failures - failures // 4 : failures + failures // 4 + 1].mean()

    found = minimize(
        lambda u: at(u)[0].mean() / first[0].mean(),
        start,
        method="SLSQP",
        bounds=[(0, 1)] * len(low),
        constraints={"type": "ineq", "fun": margin},
        options={"eps": 1e-5, "ftol": 1e-6},
    )
    return at(found.x)[0].mean() if found.success else np.nan


def study(name, seed, budget):
    problem, start = PROBLEMS[name], time.process_time()
    middle = {key: np.mean(ends) for key, ends in problem.space.items()}
    names = ["cost", *(f"g{k}" for k in range(1, len(outputs(problem, middle, draws(problem, 1)))))]
    best = (
        Study(
            Space(problem.space),
            minimize="cost",
            limits=dict.fromkeys(names[1:], (0, None)),
            scatter=Space(problem.scatter),
            reliability=RELIABILITY,
            budget=budget or problem.budget,
            random_state=seed,
        )
        .run(lambda run: dict(zip(names, problem.function(run), strict=True)))
        .best
    )
    seconds = time.process_time() - start
    cost, good = truth(problem, {key: best[key] for key in problem.space}, TRUE_PARTS)
    return {
        "cost": cost,
        "good": good,
        "holds": best["reliability_lower"] <= good <= best["reliability_upper"],
        "vouched": best["reliability_lower"] >= RELIABILITY,
        "seconds": seconds,
    }


def row(name, seeds, budget, jobs):
    found = pd.DataFrame(side_by_side(study, [(name, seed, budget) for seed in seeds], jobs))
    least = least_cost(PROBLEMS[name], TRUE_PARTS // 4)
    excess = 100 * (found["cost"] / least - 1)
    counts = (f"{found[column].sum()} of {len(found)}" for column in ("vouched", "holds"))
    bad = 100 * (1 - found["good"])
    figures = excess.median(), excess.max(), bad.median(), bad.max()
    return (
        name,
        budget or PROBLEMS[name].budget,
        least,
        *figures,
        *counts,
        found["seconds"].median(),
    )


def main():
    parser = command_line(__doc__, PROBLEMS)
    parser.add_argument("--seeds", type=int, default=20, help="how many studies of each problem")
    parser.add_argument("--first-seed", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    count, budget = (1, 16) if options.small else (options.seeds, None)
    seeds = range(options.first_seed, options.first_seed + count)
    print_machine()
    header = ["problem", "runs", "least cost", "% above it, median", "worst"]
    header += ["% bad parts, median", "worst", "vouched for", "range holds", "CPU seconds"]
    rows = (row(name, seeds, budget, options.jobs) for name in options.parts)
    print_table("Robust design", header, rows, f"{1 - RELIABILITY:.3%} of the parts may be bad.")


if __name__ == "__main__":
    main()
