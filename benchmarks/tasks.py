"""Several outputs, classes and gradients: python benchmarks/tasks.py --jobs 2

outputs    five outputs on one planted plane, jointly and separately
digits     the table pendigits at ranks 2, 3 and free, beside LDA with neighbours and an MLP
xor        the plane of a rotated XOR
gradients  the tables onera_m6_drag and naca0012_drag, with and without their gradients
"""

import common
import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fewdim import MultiIndexClassifier, MultiIndexRegressor
from fewdim.datasets import planted

INPUTS, PLANE = 20, 2  # the poster's number of inputs, and its higher rank
OUTPUTS, NOISE = 5, 0.05  # the noise is a share of each output's standard deviation
NEIGHBOURS = 15  # enough to smooth the overlap of classes in two or three dimensions
MLP_EPOCHS = 1000  # the default of 200 stops before it converges
GRADIENT_TABLES = ("onera_m6_drag", "naca0012_drag")

# Training rows and seeds. The rows are few enough that the problem is hard.
FULL = {
    "outputs": (80, 5),
    "digits": (2000, 1),
    "xor": (400, 10),
    "gradients": (100, 1),
}
SMALL = dict.fromkeys(FULL, (25, 1)) | {"digits": (100, 1)}


def joint_and_separate(X, Y, X_test, Y_test, seed):
    """For each way: its models, each output's error, and the seconds in all."""
    for targets in ([Y], Y.T):
        fits = [common.timed(MultiIndexRegressor(random_state=seed).fit, X, y) for y in targets]
        models, seconds = zip(*fits, strict=True)
        predicted = np.column_stack([model.predict(X_test) for model in models])
        yield models, common.unexplained(Y_test, predicted), sum(seconds)


def outputs_case(n, seed):
    problem = common.teacher(INPUTS, PLANE, seed, OUTPUTS)
    ways = list(joint_and_separate(*common.draw(problem, n, NOISE, seed), seed))
    joint, separate = (
        np.median([common.distance(model.components_.T, problem.basis) for model in models])
        for models, _, _ in ways
    )
    models, errors, seconds = zip(*ways, strict=True)
    distances = joint, separate, joint / separate
    return models[0][0].rank_, *distances, *np.mean(errors, axis=1), seconds[0] / seconds[1]


def outputs(options, n, seeds):
    rows = common.side_by_side(outputs_case, [(n, seed) for seed in range(seeds)], options.jobs)
    distances = ["Joint distance", "Median separate distance", "Ratio"]
    common.print_table(
        f"{OUTPUTS} outputs on one plane",
        ["Seed", "Joint rank", *distances, "Joint 1 - R²", "Separate", "Time, joint over separate"],
        with_median(rows),
        f"ReLU teachers with d = {INPUTS}, n = {n} and {NOISE:.0%} noise. Errors are means over "
        "the outputs, against their true values.",
    )


def digits_case(model, X, y, n):
    seconds = common.timed(model.fit, X[:n], y[:n])[1]
    return getattr(model, "rank_", None), model.score(X[n:], y[n:]), seconds


def digits(options, n, seeds):
    X, Y = common.read_table(options.tables, "pendigits")
    models = {
        f"fewdim, rank {rank}": MultiIndexClassifier(rank=rank, random_state=0)
        for rank in (2, 3, "auto")
    }
    for rank in (2, 3):
        models[f"LDA to rank {rank}, {NEIGHBOURS} neighbours"] = make_pipeline(
            LinearDiscriminantAnalysis(n_components=rank), KNeighborsClassifier(NEIGHBOURS)
        )
    models["MLP on all inputs"] = make_pipeline(
        StandardScaler(), MLPClassifier(max_iter=MLP_EPOCHS, random_state=0)
    )
    cases = [(model, X, Y["y"].to_numpy(), n) for model in models.values()]
    results = common.side_by_side(digits_case, cases, options.jobs)
    common.print_table(
        "Pen digits",
        ["Model", "Rank found", "Accuracy", "Seconds", "Over the MLP's"],
        (
            (name, rank, f"{accuracy:.1%}", seconds, seconds / results[-1][-1])
            for name, (rank, accuracy, seconds) in zip(models, results, strict=True)
        ),
        f"Trained on the first {n:,} rows, and tested on the other {len(X) - n:,}.",
    )


def xor_case(n, seed):
    problem = planted(INPUTS, PLANE, link=lambda Z: Z[:, 0] * Z[:, 1] > 0, random_state=seed)
    X, y, X_test, y_test = common.draw(problem, n, 0.0, seed)
    model = MultiIndexClassifier(random_state=seed).fit(X, y.astype(int))
    distance = common.distance(model.components_.T, problem.basis)
    return model.rank_, distance, 100 * model.score(X_test, y_test.astype(int))


def xor(options, n, seeds):
    rows = common.side_by_side(xor_case, [(n, seed) for seed in range(seeds)], options.jobs)
    header = ["Seed", "Rank", "Distance", "Accuracy, %"]
    common.print_table("Rotated XOR", header, with_median(rows), f"d = {INPUTS}, n = {n}.")


def gradients_case(folder, name, n):
    X, Y = common.read_table(folder, name)
    y, G = Y["y"].to_numpy(float), pd.read_csv(folder / f"{name}.grad.csv").to_numpy(float)
    errors, times = [], []
    for given in (G[:n], None):
        model = MultiIndexRegressor(random_state=0)
        times.append(common.timed(model.fit, X[:n], y[:n], gradients=given)[1])
        errors.append(common.unexplained(y[n:], model.predict(X[n:])))
    return name, *errors, errors[0] / errors[1], times[0], times[0] / times[1]


def gradients(options, n, seeds):
    cases = [(options.tables, name, n) for name in GRADIENT_TABLES]
    common.print_table(
        "Gradients",
        ["Table", "1 - R² with", "Without", "Ratio", "Seconds with", "Over those without"],
        common.side_by_side(gradients_case, cases, options.jobs),
        f"Trained on the first {n} rows, and tested on the others.",
    )


def with_median(rows):
    """Rows numbered by seed, then the median of each column."""
    return [*((seed, *row) for seed, row in enumerate(rows)), ("**median**", *np.median(rows, 0))]


def main():
    parts = {part.__name__: part for part in (outputs, digits, xor, gradients)}
    parser = common.command_line(__doc__, parts, tables=True)
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    options = parser.parse_args()
    common.print_machine()
    for part in options.parts:
        if part in ("outputs", "xor") or common.has_tables(options, part):
            parts[part](options, *(SMALL if options.small else FULL)[part])


if __name__ == "__main__":
    main()
