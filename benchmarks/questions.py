"""Sobol indices, means, quantiles and calibration, against the truth from the simulators.

The peers' indices come from scipy's sampling, and are compared with the simulator's on the same
points, so that sampling costs them next to nothing. fewdim's are those of `sensitivity`.
"""

import time
import warnings
from itertools import product

import methods
import numpy as np
import pandas as pd
from common import command_line, geometric_mean, print_machine, print_table
from joblib import Memory
from simulators import QUANTILE, ROWS, Simulator, sobol_indices, true_answers

import fewdim

PEERS = ("Gaussian process", "polynomial chaos")
TRUE_ROWS, PEER_ROWS = 2**18, 2**11
INDICES = ("first", "total")
# Indices from this size up are also scored apart, since an input without effect has no error.
NOTABLE = 0.001
# The noise of the training runs in the part `noisy`, as a share of the output's spread.
RUN_NOISE = 0.2
# The borehole's radius and length are found from flows at this many settings of the other inputs.
UNKNOWN, MEASUREMENTS, TRIALS = ["x0", "x6"], 10, 50
# The noise, as a share of the flow's spread. The second is under the model's own error.
NOISES = (0.02, 0.001)
TIMED = ("OTLCircuit20D", "Welch20D")


def fit(name, seed, noise=0):
    """The default model, and the processor's seconds."""
    X, y = Simulator(name).runs(ROWS[name], seed)
    y = y + np.random.default_rng([seed, list(ROWS).index(name), 2]).normal(
        0, noise * y.std(), len(y)
    )
    return seconds(fewdim.MultiIndexRegressor(random_state=seed).fit, X, y)


def truth(name):
    return true_answers(Simulator(name), TRUE_ROWS)


def peer_error(peer, name, seed):
    """The largest error in a total index."""
    simulator = Simulator(name)
    X, y = simulator.runs(ROWS[name], seed)
    predict = methods.PREDICTORS[peer](X.to_numpy(), y, seed).predict
    found, true = (sobol_indices(f, simulator, PEER_ROWS)[1] for f in (predict, simulator))
    return abs(found - true).max()


def seconds(function, *arguments, **keywords):
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def coverage(frame):
    """The count, the share of ranges that hold the truth, and the median width over the error's."""
    held = (frame.lower <= frame.truth) & (frame.truth <= frame.upper)
    width, error = (frame.upper - frame.lower), abs(frame.estimate - frame.truth)
    return len(frame), f"{held.mean():.0%}", width.median() / error.median()


def answers(name, seed, noise, cached):
    """A row for each index, the mean and the quantile. The last two are over the true spread."""
    model, true = cached(fit)(name, seed, noise)[0], cached(truth)(name)
    space, rng = Simulator(name).space, np.random.default_rng([seed, list(ROWS).index(name)])
    shares = fewdim.sensitivity(model, space, random_state=rng)
    spread = fewdim.propagate(model, space, random_state=rng)
    frames = [getattr(shares, kind).assign(truth=true[kind], kind=kind) for kind in INDICES]
    for kind, answer in (("mean", spread.mean), ("quantile", spread.quantile(QUANTILE))):
        frame = pd.DataFrame([answer]).assign(truth=true[kind]) / true["std"]
        frames.append(frame.assign(kind=kind))
    return pd.concat(frames).assign(name=name, seed=seed)


def print_answers(options, seeds, noise, cached):
    cases = product(options.only, seeds)
    found = pd.concat([answers(*case, noise, cached) for case in cases], ignore_index=True)
    indices = found[found.kind.isin(INDICES)]
    large = indices[indices.truth >= NOTABLE]
    kinds = [*found.groupby("kind"), ("both indices", indices), (f"from {NOTABLE} up", large)]
    print_ranges(f"indices, means and {QUANTILE:.0%} quantiles, with {noise:.0%} noise", kinds)
    return found


def exact(options, cached):
    found, rows = print_answers(options, options.seeds, 0, cached), []
    for name, total in found[found.kind == "total"].groupby("name"):
        own = geometric_mean(abs(total.estimate - total.truth).groupby(total.seed).max())
        peers = [
            geometric_mean([cached(peer_error)(peer, name, seed) for seed in options.seeds])
            for peer in PEERS
        ]
        rows.append([name, own, *peers, own / min(peers)])
    rows.append(["geometric mean", *map(geometric_mean, np.array([row[1:] for row in rows]).T)])
    header = ["Simulator", "fewdim", *PEERS, "Over the better peer"]
    print_table("The largest error in a total index", header, rows)


def noisy(options, cached):
    print_answers(options, options.seeds, RUN_NOISE, cached)


def print_ranges(title, frames):
    header = ["", "Ranges", "Hold the truth", "Median width over median error"]
    print_table(f"90% ranges of {title}", header, [[kind, *coverage(f)] for kind, f in frames])


def trial(simulator, unknown, share, seed):
    """Noisy measurements, their noise, and the true values, which are drawn from the space."""
    rng = np.random.default_rng([seed, 1])
    X, y = simulator.runs(MEASUREMENTS, seed + 1000)
    true = simulator.space.sample(1, random_state=rng).iloc[0][unknown]
    noise = share * y.std()
    y = simulator(X.assign(**true).to_numpy()) + rng.normal(0, noise, len(X))
    return X.drop(columns=unknown).assign(y=y), noise, true


def calibration(options, cached):
    simulator, frames = Simulator("Borehole"), []
    for share in NOISES:
        found = []
        for at in range(3 if options.small else TRIALS):
            seed = options.seeds[at % len(options.seeds)]
            model = cached(fit)("Borehole", seed)[0]
            table, noise, true = trial(simulator, UNKNOWN, share, TRIALS * seed + at)
            result = fewdim.calibrate(model, simulator.space, table, noise, random_state=at)
            found.append(result.summary.assign(truth=true))
        frames += [(f"{x}, noise {share:.1%}", pd.concat(found).loc[x]) for x in UNKNOWN]
    print_ranges("two unknown inputs of the borehole", frames)


def speed(options, cached):
    def tail(model, space):
        return fewdim.propagate(model, space, random_state=0).quantile(1 - 1e-6)

    def row(name):
        simulator, (model, fitting) = Simulator(name), fit(name, options.seeds[0])
        space, names = simulator.space, list(simulator.laws)
        times = [seconds(fewdim.sensitivity, model, space, random_state=0)[1]]
        times.append(seconds(tail, model, space)[1])
        for unknown in (names[:2], names[:10]):
            table, noise, _ = trial(simulator, unknown, NOISES[0], 0)
            times.append(seconds(fewdim.calibrate, model, space, table, noise, random_state=0)[1])
        return [name, fitting, *(np.array(times) / fitting)]

    calls = ["sensitivity", "propagate and a chance of 1e-6", "calibrate 2 inputs", "calibrate 10"]
    print_table("Processor time, in default fits", ["", "A fit, s", *calls], map(row, TIMED))


PARTS = {part.__name__: part for part in (exact, noisy, calibration, speed)}


def main():
    parser = command_line(__doc__, PARTS)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[6, 7, 8], metavar="N")
    parser.add_argument("--cache", help="a folder that keeps the fits and the true answers")
    options = parser.parse_args()
    if options.small:
        options.only, options.seeds = options.only[:1], options.seeds[:1]
    print_machine("openturns", "uqtestfuns")
    with warnings.catch_warnings(action="ignore"):
        for part in options.parts:
            PARTS[part](options, Memory(options.cache, verbose=0).cache)


if __name__ == "__main__":
    main()
