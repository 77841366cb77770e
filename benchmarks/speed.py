"""Time fewdim beside baselines in the same run: python benchmarks/speed.py

gaussian_process  a default fit against scikit-learn's Gaussian process, on one thread each
recipe            a default fit on each of the poster's settings, against its L = 4 recipe
cores             two threads against one, as the first call in a new process
quick             effort="quick" against the default
startup           `fewdim --help` against importing scikit-learn
"""

import math
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from itertools import islice

import common
import methods
import numpy as np
from problems import PROBLEMS

from fewdim import MultiIndexRegressor
from fewdim._poster.samples import SETTINGS, draw_sample

REPEATS = 3  # the median of three ignores one disturbed run
TIMED_STEPS, SMALL_STEPS = 500, 5  # all steps cost about the same, so these are scaled up
WARMING_STEPS = 3  # the first steps allocate Adam's state
DEPTH = 4  # the poster's L
STARTS_A_REPEAT = 3  # starting Python is brief, and varies more than a fit does
GENERATED_ROWS, TABLE_ROWS, SMALL_CASES = (50, 100, 200), 200, 2  # the sizes of a study's table
THREADED, THREADED_ROWS = ("wing weight", "kinks", "saddle"), 400  # smooth, sharp, and between


def fit(setting, **arguments):
    """The model and the seconds of one fit on one of the poster's samples."""
    sample = draw_sample(*setting)
    model = MultiIndexRegressor(random_state=0, **arguments)
    return common.timed(model.fit, sample.X_train, sample.y_train)


@cache
def typical(setting, repeats, effort="normal"):
    """The median seconds on one core, and the test MSE."""
    models, seconds = zip(*(fit(setting, effort=effort) for _ in range(repeats)), strict=True)
    sample = draw_sample(*setting)
    return np.median(seconds), np.square(models[0].predict(sample.X_test) - sample.y_test).mean()


def seconds_a_step(sample, published, steps):
    """Literal layers, autograd and plain Adam, on PyTorch's default threads."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    X, y = (torch.tensor(v, dtype=torch.float32) for v in (sample.X_train, sample.y_train))
    sizes = [X.shape[1]] + [published.width] * (DEPTH - 1)
    layers = [nn.Linear(*sizes[k : k + 2], bias=k == DEPTH - 2) for k in range(DEPTH - 1)]
    model = nn.Sequential(*layers, nn.ReLU(), nn.Linear(published.width, 1))
    _, rate, decay = published.phases[0]
    weights, biases = ([p for p in model.parameters() if p.ndim == ndim] for ndim in (2, 1))
    groups = [{"params": weights, "weight_decay": decay}, {"params": biases}]
    optimiser = torch.optim.Adam(groups, lr=rate)

    def train(count):
        for _ in range(count):
            batch = torch.randperm(len(X))[: published.batch_size]
            optimiser.zero_grad()
            nn.functional.mse_loss(model(X[batch])[:, 0], y[batch]).backward()
            optimiser.step()

    train(WARMING_STEPS)
    return common.timed(train, steps)[1] / steps


def recipe(options):
    import torch

    from fewdim._poster.exact import Recipe

    published, timed_steps = Recipe(), SMALL_STEPS if options.small else TIMED_STEPS

    def row(setting):
        own, error = typical(setting, options.repeats)
        steps = len(published.schedule()) * math.ceil(setting[1] / published.batch_size)
        step = seconds_a_step(draw_sample(*setting), published, timed_steps)
        return *setting, own, error, 1000 * step, steps, step * steps, step * steps / own

    common.print_table(
        "Against the published recipe",
        ["r", "n", "fewdim, s", "Its test MSE", "Recipe, ms a step", "Steps", "Recipe, s", "Ratio"],
        map(row, options.settings),
        f"Threads: 1 for fewdim, {torch.get_num_threads()} for PyTorch. The recipe's time is "
        f"scaled up from {timed_steps} steps, for one weight decay.",
    )


def gaussian_process(options):
    def row(name, data):
        # The two take turns, so that a busy spell on the machine slows both.
        turns = [(method, *data[:2], 0) for method in (methods.fewdim, baseline)] * options.repeats
        fits, seconds = zip(*common.side_by_side(common.timed, turns, jobs=1), strict=True)
        own, other = np.median(seconds[::2]), np.median(seconds[1::2])
        errors = [common.unexplained(data[3], fit.predict(data[2])) for fit in fits[:2]]
        return name, *data[0].shape, own, other, own / other, errors[0] / errors[1]

    def rows(cases):
        done = []
        for case in islice(cases, SMALL_CASES if options.small else None):
            done.append(row(*case))
            yield done[-1]
        own, other, ratios, errors = np.array([entry[3:] for entry in done]).T
        yield "In total", None, None, own.sum(), other.sum(), own.sum() / other.sum(), None
        yield "Geometric mean", *[None] * 4, *map(common.geometric_mean, (ratios, errors))

    baseline = methods.PREDICTORS[methods.BASELINE]
    header = ["Problem", "n", "d", "fewdim, s", "Gaussian process, s", "Ratio", "Ratio of errors"]
    generated = (
        (name, common.draw(make(0), n, noise, 0))
        for n in GENERATED_ROWS
        for name, (make, noise) in PROBLEMS.items()
    )
    common.print_table("Against a Gaussian process: generated problems", header, rows(generated))
    if common.has_tables(options, "gaussian_process"):
        n = GENERATED_ROWS[0] if options.small else TABLE_ROWS
        found = list(common.regression_tables(options.tables))
        tables = ((name, common.split(X, y, n, 0)) for name, X, y in found)
        common.print_table("Against a Gaussian process: tables", header, rows(tables))


def first_fit(name, n, n_jobs):
    make, noise = PROBLEMS[name]
    X, y, *_ = common.draw(make(0), n, noise, 0)
    return common.timed(MultiIndexRegressor(n_jobs=n_jobs, random_state=0).fit, X, y)[1]


def cores(options):
    n, names = (GENERATED_ROWS[0], THREADED[:1]) if options.small else (THREADED_ROWS, THREADED)

    def row(name):
        seconds = [
            [common.in_new_process(first_fit, name, n, n_jobs) for n_jobs in (1, 2)]
            for _ in range(options.repeats)
        ]
        one, two = np.median(seconds, axis=0)
        return name, n, one, two, one / two

    common.print_table(
        "Two cores against one",
        ["Problem", "n", "One, s", "Two, s", "Speed-up"],
        map(row, names),
        "Each fit is the first in its process. Importing is not timed.",
    )


def quick(options):
    def row(setting):
        slow, error = typical(setting, options.repeats)
        fast, quick_error = typical(setting, options.repeats, "quick")
        return *setting, slow, fast, slow / fast, error, quick_error

    common.print_table(
        "Quick against the default",
        ["r", "n", "Default, s", "Quick, s", "Speed-up", "Default's test MSE", "Quick's"],
        map(row, options.settings),
    )


def startup(options):
    program = shutil.which("fewdim", path=sysconfig.get_path("scripts")) or "fewdim"
    commands = [program, "--help"], [sys.executable, "-c", "import sklearn"]
    seconds = [
        [common.timed(subprocess.run, c, check=True, capture_output=True)[1] for c in commands]
        for _ in range(STARTS_A_REPEAT * options.repeats)
    ]
    own, baseline = np.median(seconds, axis=0)
    header = ["`fewdim --help`, s", "`import sklearn`, s", "Ratio"]
    common.print_table("Starting", header, [(own, baseline, own / baseline)])


def main():
    parts = {part.__name__: part for part in (gaussian_process, recipe, cores, quick, startup)}
    options = common.command_line(__doc__, parts, tables=True).parse_args()
    options.settings, options.repeats = (SETTINGS[:1], 1) if options.small else (SETTINGS, REPEATS)
    common.print_machine("torch")
    print(f"Times are medians, with {options.repeats} runs of each fit.\n")
    fit(SETTINGS[0], effort="quick")  # a first fit also pays for imports
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
