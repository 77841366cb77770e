"""A study of several goals beside Optuna's samplers.

The gap is the share of the whole front's hypervolume that the runs miss. `fewdim` is told the
reference point as limits on its goals. `fewdim-untold` infers one, as Optuna's samplers do, and
`fewdim-apart` is told it but fits each goal alone, so that they share no directions.
"""

from collections.abc import Callable
from typing import NamedTuple
from unittest.mock import patch

import moocore
import numpy as np
import optuna
from common import command_line, measure_searches, print_machine, print_searches, processor_timed

from fewdim import Space, Study

SMALL_BUDGET = 12  # two more than Optuna's first plan
LINE = np.linspace(0, 1, 20_001)[:, None]
SQUARE = np.dstack(np.meshgrid(*[np.linspace(0, 1, 401)] * 2)).reshape(-1, 2)


def zdt(Z, waves=0):
    f, g = Z[:, 0], 1 + 9 * Z[:, 1:].mean(axis=1)
    return np.c_[f, g - np.sqrt(f * g) - waves * f * np.sin(10 * np.pi * f)]


def dtlz2(Z):
    (a, b), radius = np.pi / 2 * Z.T[:2], 1 + np.sum((Z[:, 2:] - 0.35) ** 2, axis=1, keepdims=True)
    return radius * np.c_[np.cos(a) * np.cos(b), np.cos(a) * np.sin(b), np.sin(a)]


def binh_korn(Z):
    x, y = 5 * Z[:, 0], 3 * Z[:, 1]
    limits = (x - 5) ** 2 + y**2 - 25, 7.7 - (x - 8) ** 2 - (y + 3) ** 2
    return np.c_[4 * (x**2 + y**2), (x - 5) ** 2 + (y - 5) ** 2, *limits]


def fonseca_fleming(Z):
    squares = [np.sum((2 * Z - 0.8 - side / np.sqrt(3)) ** 2, axis=1) for side in (1, -1)]
    return 1 - np.exp(-np.column_stack(squares))


def three_towns(Z):
    return np.linalg.norm(Z[:, None] - [[0.1, 0.2], [0.5, 0.1], [0.3, 0.6]], axis=2)


def padded(Z, width, value):
    return np.c_[Z, np.full((len(Z), width - Z.shape[1]), value)]


# The outputs, a dense set of arguments that holds the front, the reference point, the inputs and
# the budget. With fewer arguments than inputs, the arguments are random directions.
PROBLEMS = {
    "Binh-Korn, 2 limits": (binh_korn, SQUARE, [140, 55], 2, 30),
    "ZDT1": (zdt, padded(LINE, 6, 0), [1.1, 1.1], 6, 40),
    "ZDT3": (lambda Z: zdt(Z, waves=1), padded(LINE, 4, 0), [1.1, 1.1], 4, 50),
    "DTLZ2": (dtlz2, padded(SQUARE, 5, 0.35), [1.1] * 3, 5, 50),
    "Fonseca-Fleming, hidden": (fonseca_fleming, np.tile(LINE, 3), [1, 1], 12, 60),
    "Three towns, hidden": (three_towns, SQUARE, [0.6] * 3, 16, 60),
}


class Problem(NamedTuple):
    d: int  #: inputs, each from 0 to 1
    budget: int
    outputs: Callable  #: (n, d) to (n, goals + limits): the costs, then values to keep at most 0
    reference: list
    whole: float  #: the true front's hypervolume


def volume(Y, reference):
    costs, limits = np.hsplit(Y, [len(reference)])
    allowed = costs[(limits <= 0).all(axis=1)]
    return moocore.hypervolume(allowed, ref=reference) if len(allowed) else 0


def problem(name, seed, small):
    function, dense, reference, d, budget = PROBLEMS[name]
    random, rank = np.random.default_rng([seed, d]), dense.shape[1]
    V = np.linalg.qr(random.standard_normal((d, rank)))[0] if rank < d else np.eye(d)

    def outputs(U):
        return function((U - 0.5) @ V + 0.5)

    whole = volume(function(dense), reference)
    return Problem(d, SMALL_BUDGET if small else budget, outputs, reference, whole)


def study(p, seed, batch=1, is_told=True):
    names, k = [f"x{j}" for j in range(p.d)], len(p.reference)
    outputs = [f"y{j}" for j in range(p.outputs(np.zeros((1, p.d))).shape[1])]
    highest = dict(zip(outputs[:k], p.reference, strict=True)) if is_told else {}
    highest |= dict.fromkeys(outputs[k:], 0)
    search = Study(
        Space(dict.fromkeys(names, (0, 1))),
        minimize=outputs[:k],
        limits={name: (None, value) for name, value in highest.items()},
        budget=p.budget,
        random_state=seed,
    )
    while left := p.budget - len(search.table):
        rows = search.ask(min(batch, left))
        rows[outputs] = p.outputs(rows.to_numpy())
        search.tell(rows)
    return search.table[names].to_numpy()


def study_apart(p, seed):
    def alone(fittings, evaluations):
        return [fitting.process(evaluations) for fitting in fittings]

    with patch("fewdim._design.optimiser.trade_offs.fit_together", alone):
        return study(p, seed)


def with_optuna(sampler):
    def search(p, seed):
        def costs(trial):
            y = p.outputs(np.array([[trial.suggest_float(f"x{j}", 0, 1) for j in range(p.d)]]))[0]
            for j, value in enumerate(y[k:]):
                trial.set_constraint(f"g{j}", value)
            return list(y[:k])

        k = len(p.reference)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        run = optuna.create_study(directions=["minimize"] * k, sampler=sampler(seed=seed))
        run.optimize(costs, p.budget)
        return np.array([list(trial.params.values()) for trial in run.trials])

    return search


METHODS = {
    "fewdim": study,
    "fewdim-untold": lambda p, seed: study(p, seed, is_told=False),
    "fewdim-apart": study_apart,
    "fewdim-in-fours": lambda p, seed: study(p, seed, batch=4),
    "Optuna-GP": with_optuna(optuna.samplers.GPSampler),
    "Optuna-TPE": with_optuna(optuna.samplers.TPESampler),
}


def measure(method, name, seed, small):
    p = problem(name, seed, small)
    U, seconds = processor_timed(METHODS[method], p, seed)
    gap = 1 - volume(p.outputs(U), p.reference) / p.whole
    return {"method": method, "problem": name, "gap": gap, "seconds": seconds / p.budget}


def main():
    parser = command_line(__doc__, METHODS)
    parser.add_argument("--only", nargs="+", metavar="WORD", help="problems with these words")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    print_machine("optuna", "moocore")
    names = [name for name in PROBLEMS if any(word in name for word in options.only or [""])]
    seeds, methods = options.seeds[: 1 if options.small else None], options.parts
    cases = [(m, name, seed, options.small) for seed in seeds for name in names for m in methods]
    print_searches(measure_searches(measure, cases, options.jobs), "gap")


if __name__ == "__main__":
    main()
