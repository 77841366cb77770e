"""What `Study(learn=...)` gains over a Latin hypercube: python benchmarks/learning.py

`planted` and `simulators` compare the errors of like fits to the two designs. `limits` compares
the chance of failure that `propagate` finds from 100 runs with the true one. The last two need
uqtestfuns.
"""

import numpy as np
from common import (
    TEST_ROWS,
    command_line,
    geometric_mean,
    print_machine,
    print_table,
    side_by_side,
    unexplained,
)
from problems import PROBLEMS
from scipy import stats
from scipy.special import ndtr
from scipy.stats import qmc

from fewdim import MultiIndexRegressor, Space, Study, propagate

# Each design is made in this many batches.
BATCHES = 8
# That of `Study.model`, and the default.
EFFORTS = ("thorough", "normal")
# The runs of each problem.
PLANTED = {"wave": 120, "kinks": 160, "saddle": 240, "bumps": 120, "steps": 120}
SIMULATORS = {"Borehole": 80, "DampedOscillator": 140, "Ishigami": 100, "Piston": 70}
# By their names in uqtestfuns, with that of the inputs' distributions. Each fails below 0.
LIMIT_STATES = (
    ("RSDampedOscillator", "DerKiureghian1990a"),
    ("FourBranch", None),
    ("RSSpeedReducerShaft", None),
    ("RSDampedOscillator", "DerKiureghian1990b"),
    ("GaytonHat", None),
)
LIMIT_RUNS, LIMIT_BATCH = 100, 10
# The true chance rests on two to this power points, from normal densities of these widths.
TRUTH_POWER, WIDE, NARROW = 19, 1.7, 1.1


def laws_of(function):
    """The inputs of a function of uqtestfuns, as scipy's distributions."""
    families = {
        "uniform": lambda low, high: stats.uniform(low, high - low),
        "normal": stats.norm,
        "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
        "gumbel": stats.gumbel_r,
    }
    return [families[m.distribution](*m.parameters) for m in function.prob_input.marginals]


def inputs_at(laws, U):
    return np.column_stack([law.ppf(u) for law, u in zip(laws, U.T, strict=True)])


def learned(function, laws, runs, batch, seed, limits=None):
    """The space, and a study of `function` on it that has spent its runs."""
    space = Space({f"x{at}": law for at, law in enumerate(laws)})
    study = Study(space, learn="y", limits=limits, budget=runs, random_state=seed)
    for done in range(0, runs, batch):
        rows = study.ask(min(batch, runs - done))
        study.tell(rows.assign(y=function(rows.to_numpy())))
    return space, study


def error_ratio(function, laws, noise, runs, seed):
    """For each effort, the error of a fit to the chosen runs over that of one to a hypercube."""
    random = np.random.default_rng([seed, runs])
    X_test = inputs_at(laws, random.random((TEST_ROWS, len(laws))))
    y_test = function(X_test)

    def observed(X):
        return function(X) + noise * y_test.std() * random.standard_normal(len(X))

    def error(X, y):
        models = (MultiIndexRegressor(effort=effort, random_state=seed) for effort in EFFORTS)
        return np.array([unexplained(y_test, model.fit(X, y).predict(X_test)) for model in models])

    table = learned(observed, laws, runs, -(-runs // BATCHES), seed)[1].table
    X = inputs_at(laws, qmc.LatinHypercube(len(laws), seed=random).random(runs))
    return error(table.iloc[:, : len(laws)].to_numpy(), table["y"]) / error(X, observed(X))


def planted_ratio(name, runs, seed):
    make, noise = PROBLEMS[name]
    problem = make(seed)
    laws = [stats.uniform(low, high - low) for low, high in problem.bounds]
    return error_ratio(problem, laws, noise, runs, seed)


def simulator_ratio(name, runs, seed):
    import uqtestfuns

    function = getattr(uqtestfuns, name)()
    return error_ratio(function, laws_of(function), 0, runs, seed)


def true_chance(function, laws, power=TRUTH_POWER):
    """That of a negative value, by importance sampling of the inputs' normal scores.

    Half of the points are spread widely, and half lie around the failures among those.
    """
    d = len(laws)
    E = stats.norm.ppf(qmc.Sobol(d, seed=0).random_base2(power).clip(1e-12)).reshape(2, -1, d)

    def failing(Z):
        return Z[function(inputs_at(laws, ndtr(Z.clip(-8, 8)))) < 0]

    def density(Z, centre=0, width=1):
        return np.exp(stats.norm.logpdf(Z, centre, width).sum(axis=1))

    Z = failing(WIDE * E[0])
    centre = np.average(Z, axis=0, weights=density(Z) / density(Z, 0, WIDE))
    Z = np.vstack([Z, failing(centre + NARROW * E[1])])
    return np.sum(density(Z) / (density(Z, 0, WIDE) + density(Z, centre, NARROW))) / E.shape[1]


def found_chance(function, runs, seed):
    """The estimate of the chance of failure, and the ends of its range."""
    space, study = learned(function, laws_of(function), runs, LIMIT_BATCH, seed, {"y": (0, None)})
    over = propagate(study.model, space, random_state=seed).exceedance(0)
    return 1 - over[["estimate", "upper", "lower"]].to_numpy()


def limit_row(name, inputs, runs, seeds, jobs):
    import uqtestfuns

    function = getattr(uqtestfuns, name)(input_id=inputs)
    laws = laws_of(function)
    truth = true_chance(function, laws)
    found = side_by_side(found_chance, [(function, runs, seed) for seed in seeds], jobs)
    estimate, lower, upper = np.transpose(found) / truth
    inside = np.sum((lower <= 1) & (upper >= 1))
    return name, len(laws), truth, f"{abs(estimate - 1).max():.1%}", f"{inside} of {len(seeds)}"


def ratio_rows(measure, sizes, seeds, jobs):
    means = []
    for name, runs in sizes.items():
        ratios = side_by_side(measure, [(name, runs, seed) for seed in seeds], jobs)
        means.append([geometric_mean(column) for column in np.transpose(ratios)])
        yield name, runs, *means[-1], *np.max(ratios, axis=0)
    yield "All", None, *map(geometric_mean, np.transpose(means)), *[None] * len(EFFORTS)


def main():
    parser = command_line(__doc__, ("planted", "simulators", "limits"))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(12, 18)))
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    seeds, jobs = options.seeds[: 1 if options.small else None], options.jobs
    print_machine("uqtestfuns")
    for part, measure, sizes in (
        ("planted", planted_ratio, PLANTED),
        ("simulators", simulator_ratio, SIMULATORS),
    ):
        if part in options.parts:
            sizes = {next(iter(sizes)): 24} if options.small else sizes
            header = ("Problem", "Runs", *EFFORTS, *(f"{effort}, worst seed" for effort in EFFORTS))
            print_table(part.capitalize(), header, ratio_rows(measure, sizes, seeds, jobs))
    if "limits" in options.parts:
        cases, runs = (LIMIT_STATES[:1], 30) if options.small else (LIMIT_STATES, LIMIT_RUNS)
        header = ("Problem", "Inputs", "True chance", "Worst error", "Inside the range")
        print_table("Limits", header, (limit_row(*case, runs, seeds, jobs) for case in cases))


if __name__ == "__main__":
    main()
