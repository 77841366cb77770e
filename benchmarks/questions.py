"""Sobol indices, means, quantiles and calibration, against the truth from the simulators.

The parts `exact`, `noisy` and `searched` count how often the ranges hold the truth.

The peers' indices come from scipy's sampling, and are compared with the simulator's on the same
points, so that sampling costs them next to nothing. fewdim's are those of `sensitivity`.
"""

import warnings
from dataclasses import dataclass
from itertools import product

import methods
import numpy as np
import pandas as pd
from common import command_line, geometric_mean, print_machine, print_table, processor_timed
from joblib import Memory
from scipy.stats import qmc
from simulators import QUANTILE, ROWS, Simulator, sobol_indices

import fewdim
from fewdim._questions.answers import COLUMNS
from fewdim._questions.sensitivity import NoIndices

PEERS = ("Gaussian process", "polynomial chaos")
TRUE_ROWS, PEER_ROWS = 2**16, 2**11
INDICES = ("first", "total")
# Indices from this size up are also scored apart, since an input without effect has no error.
NOTABLE = 0.001
# The noise of the training runs in the part `noisy`, as a share of the output's spread.
RUN_NOISE = 0.2
# The chance of the limits that are asked about, on either side.
CHANCE = 0.03
# A search has this many batches of this many runs, in a box that holds this share of each input.
BATCHES, BATCH, SEARCHED = 15, 4, 0.98
# The space around its best run spans this share of that box in each input.
NEAR = 0.1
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
    return processor_timed(fewdim.MultiIndexRegressor(random_state=seed).fit, X, y)


@dataclass(frozen=True)
class Box(Simulator):
    """A simulator whose inputs are uniform between these ends."""

    lower: tuple
    upper: tuple

    @property
    def space(self):
        return fewdim.Space(
            dict(zip(self.laws, zip(self.lower, self.upper, strict=True), strict=True))
        )

    def inputs(self, U):
        return self.lower + U * np.subtract(self.upper, self.lower)


def search(name, seed):
    """A model of a search's table, and the ends of a small box around its best run."""
    simulator, sign = Simulator(name), (-1) ** (seed + list(ROWS).index(name))
    names = list(simulator.laws)
    low, high = simulator.inputs(np.tile([[1 - SEARCHED], [1 + SEARCHED]], len(names)) / 2)
    space = Box(name, tuple(low), tuple(high)).space
    study = fewdim.Study(space, minimize="y", budget=BATCHES * BATCH, random_state=seed)
    for _ in range(BATCHES):
        runs = study.ask(BATCH)
        study.tell(runs.assign(y=sign * simulator(runs[names].to_numpy())))
    X, y, half = study.table[names], study.table.y, NEAR * (high - low) / 2
    best = X.loc[y.idxmin()].to_numpy().clip(low + half, high - half)
    model = fewdim.MultiIndexRegressor(random_state=seed).fit(X, sign * y)
    return model, (tuple(best - half), tuple(best + half))


def simulator_of(name, ends):
    return Simulator(name) if ends is None else Box(name, *ends)


def truth(name, ends):
    """The indices, and a large sample of the output. A small box needs fewer points."""
    simulator, rows = simulator_of(name, ends), TRUE_ROWS if ends is None else TRUE_ROWS // 8
    first, total = sobol_indices(simulator, simulator, rows)
    points = qmc.Sobol(len(simulator.laws), seed=1).random(4 * rows)
    return {"first": first, "total": total, "y": simulator(simulator.inputs(points))}


def peer_error(peer, name, seed):
    """The largest error in a total index."""
    simulator = Simulator(name)
    X, y = simulator.runs(ROWS[name], seed)
    predict = methods.PREDICTORS[peer](X.to_numpy(), y, seed).predict
    found, true = (sobol_indices(f, simulator, PEER_ROWS)[1] for f in (predict, simulator))
    return abs(found - true).max()


def coverage(frame):
    """The count, the share of ranges that hold the truth, and the median width over the error's."""
    held = (frame.lower <= frame.truth) & (frame.truth <= frame.upper)
    width, error = (frame.upper - frame.lower), abs(frame.estimate - frame.truth)
    return len(frame), f"{held.mean():.0%}", width.median(), width.median() / error.median()


def answers(name, seed, noise, cached, is_search):
    """A row for each index and each other answer. Means and quantiles are over the true spread."""
    model, ends = (
        cached(search)(name, seed) if is_search else (cached(fit)(name, seed, noise)[0], None)
    )
    true, space = cached(truth)(name, ends), simulator_of(name, ends).space
    rng = np.random.default_rng([seed, list(ROWS).index(name)])
    try:
        found = fewdim.sensitivity(model, space, random_state=rng)
        shares = {kind: getattr(found, kind) for kind in INDICES}
    except NoIndices:  # the model is flat there, and each of its indices counts as a miss
        shares = dict.fromkeys(INDICES, pd.DataFrame(np.nan, range(len(true["first"])), COLUMNS))
    frames = [shares[kind].assign(truth=true[kind], kind=kind) for kind in INDICES]

    spread, unit = fewdim.propagate(model, space, random_state=rng), true["y"].std()
    y = true["y"] + rng.normal(
        0, noise * Simulator(name).runs(ROWS[name], seed)[1].std(), len(true["y"])
    )
    tails, chances = np.array([1 - QUANTILE, QUANTILE]), np.array([CHANCE, 1 - CHANCE])
    others = {
        "means": pd.DataFrame([spread.mean]).assign(truth=y.mean()) / unit,
        "standard deviations": pd.DataFrame([spread.std]).assign(truth=y.std()) / unit,
        "1% and 99% quantiles": spread.quantile(tails).assign(truth=np.quantile(y, tails)) / unit,
        "chances": spread.exceedance(np.quantile(y, 1 - chances)).assign(truth=chances),
    }
    frames += [frame.assign(kind=kind) for kind, frame in others.items()]
    return pd.concat(frames).assign(name=name, seed=seed)


def print_answers(title, options, cached, noise=0, is_search=False):
    cases = product(options.only, options.seeds)
    found = pd.concat(
        [answers(*case, noise, cached, is_search) for case in cases], ignore_index=True
    )
    is_index = found.kind.isin(INDICES)
    large = found[is_index & (found.truth >= NOTABLE)]
    print_ranges(title, [*found[~is_index].groupby("kind"), (f"indices from {NOTABLE} up", large)])
    return found


def exact(options, cached):
    print_answers("answers without noise", options, cached)


def peers(options, cached):
    cases, rows = product(options.only, options.seeds), []
    found = pd.concat([answers(*case, 0, cached, False) for case in cases], ignore_index=True)
    for name, total in found[found.kind == "total"].groupby("name"):
        own = geometric_mean(abs(total.estimate - total.truth).groupby(total.seed).max())
        others = [
            geometric_mean([cached(peer_error)(peer, name, seed) for seed in options.seeds])
            for peer in PEERS
        ]
        rows.append([name, own, *others, own / min(others)])
    rows.append(["geometric mean", *map(geometric_mean, np.array([row[1:] for row in rows]).T)])
    header = ["Simulator", "fewdim", *PEERS, "Over the better peer"]
    print_table("The largest error in a total index", header, rows)


def noisy(options, cached):
    print_answers(f"answers with {RUN_NOISE:.0%} noise", options, cached, RUN_NOISE)


def searched(options, cached):
    print_answers("answers near the best run of a search", options, cached, is_search=True)


def print_ranges(title, frames):
    header = ["", "Ranges", "Hold the truth", "Median width", "Over median error"]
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
        times = [processor_timed(fewdim.sensitivity, model, space, random_state=0)[1]]
        times.append(processor_timed(tail, model, space)[1])
        for unknown in (names[:2], names[:10]):
            table, noise, _ = trial(simulator, unknown, NOISES[0], 0)
            times.append(
                processor_timed(fewdim.calibrate, model, space, table, noise, random_state=0)[1]
            )
        return [name, fitting, *(np.array(times) / fitting)]

    calls = ["sensitivity", "propagate and a chance of 1e-6", "calibrate 2 inputs", "calibrate 10"]
    print_table("Processor time, in default fits", ["", "A fit, s", *calls], map(row, TIMED))


PARTS = {part.__name__: part for part in (exact, noisy, searched, peers, calibration, speed)}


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
