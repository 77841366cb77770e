"""A study beside Optuna's samplers, CMA-ES, BoTorch and COBYQA.

Regret is the best allowed cost less the least, over the same for the median cost in the box. The
suite `botorch` has BoTorch's test functions, and `bbob` has the 24 functions of BBOB, from `ioh`.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import ioh
import numpy as np
import optuna
import torch
from botorch.acquisition.analytic import LogConstrainedExpectedImprovement, LogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.test_functions import synthetic
from common import command_line, measure_searches, print_machine, print_searches, processor_timed
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy.optimize import minimize
from scipy.stats import qmc

from fewdim import Space, Study

FLOOR = 1e-5  # of regret: the least costs are not known more exactly
FIRST_RUNS = 10  # BoTorch's first plan, as large as Optuna's
# The function, the inputs in which it is hidden, the noise over the cost's spread, and the budget.
PROBLEMS = {
    "Hartmann 3": (lambda: synthetic.Hartmann(3), 20, 0, 100),
    "Dixon-Price 3": (lambda: synthetic.DixonPrice(3), 12, 0, 70),
    "Three-hump camel, noisy": (synthetic.ThreeHumpCamel, 10, 0.01, 60),
    "Michalewicz 2": (synthetic.Michalewicz, 2, 0, 30),
    "Powell 4": (synthetic.Powell, 4, 0, 40),
    "Gramacy, 2 limits": (synthetic.ConstrainedGramacy, 2, 0, 30),
    "Hartmann 6, 1 limit": (lambda: synthetic.ConstrainedHartmann(6), 6, 0, 60),
}
BBOB_RUNS_PER_INPUT, BBOB_FLOOR = 12, 1e-8  # the latter is its own final target


class Problem(NamedTuple):
    d: int  #: inputs, each from 0 to 1
    budget: int
    outputs: Callable  #: (n, d) to (n, 1 + limits): the regret, then values to keep at most 0
    observe: Callable  #: the same with noise
    floor: float = FLOOR


def problem(name, seed, small):
    """The function of a few random directions, if it has fewer arguments than there are inputs."""
    make, d, noise, budget = PROBLEMS[name]
    f, random = make(), np.random.default_rng([seed, d])
    V = np.linalg.qr(random.standard_normal((d, f.dim)))[0] if f.dim < d else np.eye(d)
    # The shift keeps a least value from lying at the centre, where some searches start.
    shift = random.uniform(-0.2, 0.2, f.dim) * (f.dim < d or name.startswith("Powell"))
    low, high = f.bounds.numpy()

    def raw(U):
        X = torch.tensor(np.clip(low + (high - low) * ((U - 0.5) @ V + 0.5 + shift), low, high))
        limits = [-f.evaluate_slack_true(X)] if hasattr(f, "num_constraints") else []
        return np.column_stack([f.evaluate_true(X) - f.optimal_value, *limits])

    anywhere = raw(random.random((2000, d)))
    scale = np.r_[np.median(anywhere[:, 0]), np.ones(anywhere.shape[1] - 1)]

    def observe(U):
        return raw(U) / scale + noise * random.standard_normal((len(U), len(scale)))

    return Problem(d, FIRST_RUNS + 2 if small else budget, lambda U: raw(U) / scale, observe)


def bbob_problem(number, instance, d, small):
    f = ioh.get_problem(number, instance, d)

    def raw(U):
        return np.array([[f(10 * u - 5) - f.optimum.y] for u in U])

    scale = np.median(raw(np.random.default_rng(0).random((2000, d))))

    def outputs(U):
        return raw(U) / scale

    budget = FIRST_RUNS + 2 if small else BBOB_RUNS_PER_INPUT * d
    return Problem(d, budget, outputs, outputs, BBOB_FLOOR / scale)


def study(p, seed, batch=1):
    names = [f"x{j}" for j in range(p.d)]
    limits = [f"g{j}" for j in range(1, p.outputs(np.zeros((1, p.d))).shape[1])]
    search = Study(
        Space(dict.fromkeys(names, (0, 1))),
        minimize="cost",
        limits=dict.fromkeys(limits, (None, 0)),
        budget=p.budget,
        random_state=seed,
    )
    while left := p.budget - len(search.table):
        rows = search.ask(min(batch, left))
        rows[["cost", *limits]] = p.observe(rows.to_numpy())
        search.tell(rows)
    return search.table[names].to_numpy()


def with_optuna(sampler):
    def search(p, seed):
        def cost(trial):
            y = p.observe(np.array([[trial.suggest_float(f"x{j}", 0, 1) for j in range(p.d)]]))[0]
            for j, value in enumerate(y[1:]):
                trial.set_constraint(f"g{j}", value)
            return y[0]

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        run = optuna.create_study(sampler=sampler(seed=seed))
        run.optimize(cost, p.budget)
        return np.array([list(trial.params.values()) for trial in run.trials])

    return search


def with_botorch(p, seed):
    """Its default process and log expected improvement."""
    torch.manual_seed(seed)
    U = qmc.Sobol(p.d, seed=seed).random(FIRST_RUNS)
    Y = p.observe(U)
    while len(U) < p.budget:
        model = SingleTaskGP(torch.tensor(U), torch.tensor(Y))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        best = Y[(Y[:, 1:] <= 0).all(axis=1), 0].min(initial=Y[:, 0].max())
        if limits := dict.fromkeys(range(1, Y.shape[1]), (None, 0.0)):
            gain = LogConstrainedExpectedImprovement(model, best, 0, limits, maximize=False)
        else:
            gain = LogExpectedImprovement(model, best, maximize=False)
        box = torch.tensor([[0.0] * p.d, [1.0] * p.d], dtype=torch.double)
        u = optimize_acqf(gain, box, q=1, num_restarts=4, raw_samples=256)[0].numpy()
        U, Y = np.vstack([U, u]), np.vstack([Y, p.observe(u)])
    return U


def with_cobyqa(p, seed):
    """From the centre, and from a random start whenever it stops with runs to spare."""
    runs, random = {}, np.random.default_rng(seed)

    def observe(u):
        if (key := tuple(np.clip(u, 0, 1))) not in runs:
            if len(runs) == p.budget:
                raise TimeoutError
            runs[key] = p.observe(np.array([key]))[0]
        return runs[key]

    has_limits = p.outputs(np.zeros((1, p.d))).shape[1] > 1
    limits = [{"type": "ineq", "fun": lambda u: -observe(u)[1:]}] * has_limits
    with suppress(TimeoutError):
        while True:
            minimize(
                lambda u: observe(u)[0],
                random.random(p.d) if runs else np.full(p.d, 0.5),
                method="COBYQA",
                bounds=[(0, 1)] * p.d,
                constraints=limits,
                options={"initial_tr_radius": 0.25},
            )
    return np.array(list(runs))


METHODS = {
    "fewdim": study,
    "fewdim-in-fours": lambda p, seed: study(p, seed, batch=4),
    "Optuna-GP": with_optuna(optuna.samplers.GPSampler),
    "Optuna-TPE": with_optuna(optuna.samplers.TPESampler),
    "CMA-ES": with_optuna(optuna.samplers.CmaEsSampler),
    "BoTorch": with_botorch,
    "COBYQA": with_cobyqa,
}


def measure(method, name, seed, options):
    torch.set_num_threads(1)
    if options.suite == "bbob":
        p = bbob_problem(int(name[1:]), seed + 1, options.inputs, options.small)
    else:
        p = problem(name, seed, options.small)
    U, seconds = processor_timed(METHODS[method], p, seed)
    Y = p.outputs(U)
    regret = np.clip(Y[(Y[:, 1:] <= 0).all(axis=1), 0].min(initial=1), p.floor, 1)
    return {"method": method, "problem": name, "regret": regret, "seconds": seconds / p.budget}


def main():
    parser = command_line(__doc__, METHODS)
    parser.add_argument("--suite", choices=["botorch", "bbob"], default="botorch")
    parser.add_argument("--inputs", type=int, default=5, help="of BBOB's functions")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="instances less 1")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine("optuna", "botorch", "ioh")
    names = [f"f{k}" for k in range(1, 25)] if options.suite == "bbob" else list(PROBLEMS)
    seeds, methods = options.seeds[: 1 if options.small else None], options.parts
    cases = [(m, name, seed, options) for seed in seeds for name in names for m in methods]
    print_searches(measure_searches(measure, cases, options.jobs), "regret")


if __name__ == "__main__":
    main()
