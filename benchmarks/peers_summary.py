"""The tables and the plot of the comparison with peers, from its records."""

import math

import numpy as np
from common import cell, geometric_mean, print_table
from matplotlib.figure import Figure
from methods import BASELINE, OURS, PREDICTORS

CASE = ["problem", "n", "seed"]
LARGEST_WIN = 10  # so that one problem that is solved exactly cannot carry a mean
FOUND = 0.2  # a subspace at a smaller distance, about 12 degrees, counts as found
PANELS_ACROSS, PANEL_INCHES = 4, (3.0, 2.6)  # legible at the width of a page
WORST_SHOWN = 3.0  # an error of 1 is no better than the mean, so far above it nothing is learnt
# Okabe and Ito's colours, which colour-blind readers can tell apart, in the order of PREDICTORS.
COLOURS = (
    "#000000",
    "#777777",
    "#000000",
    "#0072B2",
    "#F0E442",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#D55E00",
    "#56B4E9",
)
MARKERS = "oo*sp^Dvx+"


def by_case(results, column):
    """A column for each method, and a row for each problem, size and seed."""
    return results.pivot(index=CASE, columns="method", values=column)


def overall(results):
    """Each method's ratios, over the cases where both it and its baseline have a result."""
    errors, distances, seconds = (by_case(results, c) for c in ("error", "distance", "seconds"))
    for method, own in results.groupby("method", sort=False):
        ratios = (errors[method] / errors[BASELINE]).dropna()
        against = (errors["fewdim"] / errors[method]).dropna()
        both = seconds[method].notna() & seconds[BASELINE].notna()
        found = distances[method].dropna()
        yield [
            method,
            geometric_mean(ratios) if len(ratios) else None,
            f"{(against < 1).sum()} of {len(against)}"
            if len(against) and method != "fewdim"
            else None,
            found.median() if len(found) else None,
            seconds[method].sum(min_count=1),
            seconds[method][both].sum() / seconds[BASELINE][both].sum() if both.any() else None,
            f"{(own.failure != '').sum()} of {len(own)}",
        ]


def over_best_peer(results):
    """fewdim's error over the best peer's, for each problem and size.

    Errors are geometric means over the seeds, and a peer that failed on one does not compete.
    """
    errors = by_case(results, "error").groupby(["problem", "n"]).agg(geometric_mean)
    return errors["fewdim"] / errors.drop(columns=list(OURS), errors="ignore").min(axis=1)


def print_headline(results):
    ratios, own = over_best_peer(results), results[results.method == "fewdim"]
    rows = [
        [f"Geometric mean, no win counted as more than {LARGEST_WIN}-fold", capped_mean(ratios)],
        ["Median", ratios.median()],
        ["Wins", f"{(ratios < 1).sum()} of {len(ratios)}"],
        *([f"Worst: {name}, {n} rows", ratio] for (name, n), ratio in ratios.nlargest(3).items()),
    ]
    print_table("fewdim's error over the best peer's on each problem", ["", "Ratio"], rows)
    print(f"Its 90% intervals hold {own.coverage.mean():.1%} of the test values.\n")


def capped_mean(ratios):
    return geometric_mean(ratios.clip(lower=1 / LARGEST_WIN))


def each_problem(results, column, names):
    """A row for each problem and size, with the lowest figure in bold."""
    for (problem, n), rows in results.groupby(["problem", "n"], sort=False):
        own = [rows[rows.method == name] for name in names]
        means = [geometric_mean(records[column]) for records in own]
        best = min((mean for mean in means if not np.isnan(mean)), default=None)
        cells = [f"**{cell(mean)}**" if mean == best else mean for mean in means]
        failed = [(records.failure != "").any() for records in own]
        cells = ["failed" if bad else text for bad, text in zip(failed, cells, strict=True)]
        yield [problem, rows.d.iloc[0], n, *cells]


def print_summary(results):
    print_headline(results)
    print_table(
        "Overall",
        [
            "Method",
            "Error over the Gaussian process's",
            "Cases where fewdim's error is lower",
            "Median subspace distance",
            "Seconds in all",
            "Time over the Gaussian process's",
            "Failed",
        ],
        overall(results),
        "The error ratio is a geometric mean. All figures are over the cases that a method "
        "finished. "
        "Seconds are the processor's, and include each method's tuning.",
    )
    means = f"Geometric means over seeds 0 to {results.seed.max()}."
    planted = results[results.true_rank.notna()]
    predictors = [name for name in results.method.unique() if name in PREDICTORS]
    with_directions = list(planted.dropna(subset="distance").method.unique())
    for title, column, rows, names in (
        ("Error: 1 - R² on other rows", "error", results, predictors),
        ("Subspace distance, on the first r directions", "distance", planted, with_directions),
        ("Seconds", "seconds", results, list(results.method.unique())),
    ):
        if len(rows):
            header = ["Problem", "d", "n", *names]
            print_table(title, header, each_problem(rows, column, names), means)
    for method, distances in planted.groupby("method", sort=False).distance:
        if method in with_directions:
            print(
                f"{method} found the subspace in {(distances < FOUND).sum()} of {len(distances)}.\n"
            )
    for method, own in planted[planted.method.isin(OURS)].groupby("method"):
        right = (own["rank"] == own.true_rank).sum()
        print(f"{method} chose the true rank in {right} of {len(own)}.\n")
    failures = results[results.failure != ""]
    if len(failures):
        counts = failures.groupby(["method", "problem", "failure"]).size()
        rows = ([*key, count] for key, count in counts.items())
        print_table("Failures", ["Method", "Problem", "Message", "Times"], rows)


def plot_errors(results):
    """Error against the number of samples, with a panel for each problem."""
    problems = results.groupby("problem", sort=False)
    across = min(PANELS_ACROSS, len(problems))
    down = math.ceil(len(problems) / across)
    size = PANEL_INCHES[0] * max(across, 2), PANEL_INCHES[1] * down + 1
    figure = Figure(figsize=size, layout="constrained")
    for number, (problem, rows) in enumerate(problems, start=1):
        axes = figure.add_subplot(down, across, number, xscale="log", yscale="log")
        for method, colour, marker in zip(PREDICTORS, COLOURS, MARKERS, strict=True):
            if method not in rows.method.to_numpy():
                continue
            errors = rows[rows.method == method].groupby("n").error.agg(geometric_mean)
            style = {"linewidth": 2.2, "zorder": 3} if method in OURS else {"linewidth": 1.1}
            axes.plot(errors, color=colour, marker=marker, markersize=4, label=method, **style)
        sizes = sorted(rows.n.unique())
        axes.set_xticks(sizes, map(str, sizes))
        axes.set_xticks([], minor=True)
        if axes.get_ylim()[1] > WORST_SHOWN > 2 * rows.error.min():
            axes.set_ylim(rows.error.min() / 2, WORST_SHOWN)
        axes.set_title(f"{problem}, d = {rows.d.iloc[0]}", fontsize="medium")
        axes.grid(alpha=0.25)
    figure.supxlabel("Training samples")
    figure.supylabel("1 - R² on other rows")
    handles, labels = axes.get_legend_handles_labels()
    columns = math.ceil(len(labels) / 2) if across == PANELS_ACROSS else 3
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
    return figure
