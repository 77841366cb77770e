"""Answers under correlated inputs, against the truth: python benchmarks/dependent_inputs.py

`amplifier` finds the share of the example amplifier's parts that break a limit, from 60 learning
runs, and compares it with brute force. It needs ngspice. `shapley` compares Shapley effects with
their closed form for a linear function of normal inputs.
"""

import re
import subprocess
import tempfile
import warnings
from itertools import combinations
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
from common import command_line, print_machine, print_table
from jinja2 import Template
from scipy.stats import norm, qmc

import fewdim

DECK = Path(__file__).parents[1] / "examples" / "amplifier" / "amplifier.cir"
# The deck's own numbers that scatter too, and what stands in for each.
PARAMETERS = {
    "bf=150": "bf={{ beta }}",
    "cjc=2p": "cjc={{ cjc }}p",
    "cje=8p": "cje={{ cje }}p",
    "0 20p": "0 {{ load }}p",
}
# Each input's mean, and its standard deviation as a share of that.
SCATTER = {
    "stage_current": (1.5, 0.06),
    "follower_current": (1.0, 0.06),
    "collector_drop": (2.0, 0.04),
    "emitter_drop": (0.2, 0.04),
    "beta": (150, 0.12),
    "cjc": (2, 0.07),
    "cje": (8, 0.07),
    "load": (20, 0.07),
}
CORRELATION = {
    ("stage_current", "follower_current"): 0.7,
    ("collector_drop", "emitter_drop"): 0.8,
    ("cjc", "cje"): 0.6,
    ("beta", "cjc"): -0.4,
}
LIMITS = {"gain": (18.2, None), "bandwidth": (29.0, None), "power": (None, 24.0)}
RUNS, BATCH, TRUE_ROWS = 60, 20, 4096
# The inputs of the linear functions, and the runs for each input.
SIZES, RUNS_PER_INPUT = (3, 8), 10


def simulate(runs):
    """The limited outputs at these rows, from one ngspice process."""
    text = DECK.read_text().replace("quit", "destroy all")
    for old, new in PARAMETERS.items():
        assert old in text, old
        text = text.replace(old, new)
    deck = Template(text)
    with tempfile.TemporaryDirectory() as folder:
        for at, row in enumerate(runs.to_dict("records")):
            Path(folder, f"{at}.cir").write_text(deck.render(row) + "\n")
        each = "".join(f"echo RUN\nsource {at}.cir\nremcirc\n" for at in range(len(runs)))
        Path(folder, "all.cir").write_text(f"*\n.control\n{each}quit\n.endc\n.end\n")
        command = ["ngspice", "-b", "all.cir"]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    found = [dict(re.findall(r"^(\w+)\s*=\s*(\S+)", x, re.M)) for x in log.split("RUN\n")[1:]]
    return pd.DataFrame(found, runs.index)[list(LIMITS)].astype(float)


def true_failures(correlation, rows):
    """The share of simulated parts that break a limit. They are drawn without fewdim."""
    R = pd.DataFrame(np.eye(len(SCATTER)), list(SCATTER), list(SCATTER))
    for (a, b), r in correlation.items():
        R.loc[a, b] = R.loc[b, a] = r
    mean, share = np.transpose(list(SCATTER.values()))
    Z = qmc.MultivariateNormalQMC(0 * mean, R.to_numpy(), seed=0).random(rows)
    parts = pd.DataFrame(mean * (1 + share * Z), columns=list(SCATTER))
    Y = pd.concat(simulate(parts[at : at + 256]) for at in range(0, rows, 256))
    lower, upper = np.array(list(LIMITS.values()), dtype=float).T
    return ((lower > Y) | (upper < Y)).any(axis=1).mean()


def found_failures(space, simulator, limits, runs, seed):
    """The estimate of that share and the ends of its range, from a study that learns the limits."""
    study = fewdim.Study(
        space, learn=next(iter(limits)), limits=limits, budget=runs, random_state=seed
    )
    for _ in range(runs // BATCH):
        rows = study.ask(BATCH)
        study.tell(rows.join(simulator(rows)))
    table = study.table
    model = fewdim.MultiIndexRegressor(random_state=seed).fit(
        table[rows.columns], table[list(limits)]
    )
    good = fewdim.reliability(model, space, limits, random_state=seed)
    return 1 - good[["estimate", "upper", "lower"]].to_numpy()


def amplifier(options):
    laws = {name: norm(mean, mean * share) for name, (mean, share) in SCATTER.items()}
    space = fewdim.Space(laws, correlation=CORRELATION)
    runs, true_rows = (BATCH, 256) if options.small else (RUNS, TRUE_ROWS)
    truth, rows = true_failures(CORRELATION, true_rows), []
    for seed in options.seeds:
        estimate, lower, upper = found = found_failures(space, simulate, LIMITS, runs, seed)
        held = "yes" if lower <= truth <= upper else "no"
        rows.append([seed, *(f"{x:.2%}" for x in found), f"{estimate / truth - 1:+.1%}", held])
    title = (
        f"The amplifier's failures: {truth:.2%} by brute force, and "
        f"{true_failures({}, true_rows // 4):.1%} without the correlation"
    )
    print_table(title, ["Seed", "Estimate", "Lower", "Upper", "Error", "In the range"], rows)


def linear_shapley(slopes, R):
    """From ``Var E[f | x_S] = c^T R_.S R_SS^-1 R_S. c``, over all the sets S."""
    d, covariances = len(R), R @ slopes

    def explained(S):
        return covariances[S] @ np.linalg.solve(R[np.ix_(S, S)], covariances[S]) if S else 0

    def effect(i):
        others = [j for j in range(d) if j != i]
        sets = [list(S) for size in range(d) for S in combinations(others, size)]
        return sum((explained([*S, i]) - explained(S)) / comb(d - 1, len(S)) for S in sets) / d

    return np.array([effect(i) for i in range(d)]) / (slopes @ covariances)


def linear_case(d, seed):
    """The effects that fewdim finds for random slopes and correlations, beside the true ones."""
    rng, names = np.random.default_rng([seed, d]), [f"x{at}" for at in range(d)]
    slopes, R = rng.normal(size=d), np.corrcoef(rng.normal(size=(d, d + 3)))
    space = fewdim.Space(dict.fromkeys(names, norm()), correlation=pd.DataFrame(R, names, names))
    X = space.sample(RUNS_PER_INPUT * d, random_state=seed)
    model = fewdim.MultiIndexRegressor(random_state=seed).fit(X, X @ slopes)
    found = fewdim.sensitivity(model, space, random_state=seed).shapley
    return found.assign(truth=linear_shapley(slopes, R))


def shapley(options):
    rows = []
    for d in SIZES[: 1 if options.small else None]:
        found = pd.concat(linear_case(d, seed) for seed in options.seeds)
        held = found.truth.between(found.lower, found.upper)
        error, width = abs(found.estimate - found.truth).max(), (found.upper - found.lower).median()
        rows.append([d, error, width, f"{held.sum()} of {len(held)}"])
    print_table(
        "Shapley effects", ["Inputs", "Largest error", "Median width", "In the range"], rows
    )


PARTS = {part.__name__: part for part in (amplifier, shapley)}


def main():
    parser = command_line(__doc__, PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="N")
    options = parser.parse_args()
    options.seeds = options.seeds[: 1 if options.small else None]
    print_machine()
    with warnings.catch_warnings(action="ignore"):
        for part in options.parts:
            PARTS[part](options)


if __name__ == "__main__":
    main()
