"""Run `fewdim.suggest`'s minima through the true functions: python benchmarks/suggestions.py"""

import argparse
from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression

from fewdim import MultiIndexRegressor, suggest
from fewdim.datasets import planted, wing_weight

# The bowl's lowest point lies within this distance of the middle along each index, which is about
# half a standard deviation.
BOWL_SHIFT = 0.3


def wing(seed):
    """The problem, its sample, its true minimum, and what a gap to that is a share of."""
    problem = wing_weight()
    # The weight rises with every input but two: it falls with thickness, and is even in sweep.
    lightest = problem.bounds[:, 0].copy()
    lightest[problem.input_names.index("sweep")] = 0
    thickness = problem.input_names.index("thickness_ratio")
    lightest[thickness] = problem.bounds[thickness, 1]
    least = problem(lightest[None])[0]
    return problem, *problem.sample(100, random_state=seed), least, least


def bowl(seed):
    """The same for a rank-2 bowl in 20 inputs, whose gaps are shares of the best sample's."""
    bottom = np.random.default_rng([seed, 1]).uniform(-BOWL_SHIFT, BOWL_SHIFT, 2)
    problem = planted(20, 2, link=partial(squared_distance, bottom), random_state=seed)
    X, y = problem.sample(200, random_state=seed)
    return problem, X, y, 0.0, y.min()


def squared_distance(point, Z):
    return np.square(Z - point).sum(axis=1)


def measure(case, seed, jobs):
    """The gaps of the suggestion, a linear fit's corner and the best sample, and a hit or miss."""
    problem, X, y, least, unit = case(seed)
    model = MultiIndexRegressor(random_state=seed, n_jobs=jobs).fit(X, y)
    found = suggest(model, "min", bounds=problem.bounds, random_state=seed)
    corner = np.where(LinearRegression().fit(X, y).coef_ > 0, *problem.bounds.T)
    true, linear = problem(np.r_[found.X, [corner]])
    gaps = (np.array([true, linear, y.min()]) - least) / unit
    return *gaps, found.lower[0] <= true <= found.upper[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    print("| Problem | `suggest`, median | Worst | Linear fit | Best sample | In its interval |")
    print("|---|---|---|---|---|---|")
    for case in (wing, bowl):
        results = [measure(case, seed, arguments.jobs) for seed in range(arguments.seeds)]
        own, linear, sample, held = np.array(results).T
        gaps = np.median(own), own.max(), np.median(linear), np.median(sample)
        cells = " | ".join(f"{100 * float(f'{gap:.2g}'):,g}%" for gap in gaps)
        print(f"| {case.__name__} | {cells} | {held.sum():.0f} of {len(held)} |", flush=True)


if __name__ == "__main__":
    main()
