"""The poster's three figures. The functions of two inputs in the first two are our examples."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._poster.objective import minimise_objective
from fewdim._poster.table import Trained

# Figure 2's order of mixed variation: the one that the cost at L = 4 bounds, 2 / (L - 1).
ORDER = 2 / 3
# Figure 3 draws smaller singular values at this height. It is under float32's round-off.
FLOOR = 1e-9
# Points along each side of a panel, which shows [-1, 1]^2.
GRID = 161
CONTOURS = 12

# Both figures turn their main direction by this angle, to show that it need not be an axis.
ANGLE = np.pi / 6
ROTATION = np.array([[np.cos(ANGLE), np.sin(ANGLE)], [-np.sin(ANGLE), np.cos(ANGLE)]])

DEPTHS = (2, 3, 4, 8)
# Small enough that a fit passes through the points, to the eye.
INTERPOLATING_ALPHA = 1e-5
# An illustration: this draw was picked for its well-spread points and its gradual change.
N_POINTS, POINTS_SEED = 10, 2170
WAVE_NUMBER = 5  # about one and a half waves cross the square

# How much each cone slopes across its main direction, from round to a ridge.
CONE_ASPECTS = (1.0, 0.45, 0.15, 0.0)
CONE_UNITS = 48  # enough for the level sets to look like ellipses


def interpolants_figure(X: Array, y: Array, networks: Mapping[int, Network]) -> Figure:
    """Figure 1: the points, and the network through them at each depth."""
    figure, panels = _panels(
        len(networks),
        "With more linear layers, the fit to the same points comes to vary in one direction only",
    )
    colours = Normalize(y.min() - np.ptp(y) / 4, y.max() + np.ptp(y) / 4)
    for axes, (depth, network) in zip(panels, networks.items(), strict=True):
        _draw_function(axes, network, colours)
        first, second = ActiveSubspace.from_network(network, _grid()).singular_values
        axes.scatter(X[:, 0], X[:, 1], s=70, c=y, norm=colours, ec="white", lw=1.8, zorder=3)
        axes.set_title(f"L = {depth}" + (" (no linear layer)" if depth == 2 else ""))
        axes.set_xlabel(rf"$\sigma_2 / \sigma_1$ = {second / first:.2f}", fontsize=12)
    figure.colorbar(panels[-1].collections[-1], ax=panels, label="value", shrink=0.8, pad=0.015)
    return figure


def variation_figure(networks: Sequence[Network]) -> Figure:
    """Figure 2: functions with their mixed variation, exact for a standard Gaussian."""
    figure, panels = _panels(
        len(networks), "At equal mean square slope, mixed variation falls as one direction fades"
    )
    for axes, network in zip(panels, networks, strict=True):
        values = network.predict(_grid())
        _draw_function(axes, network, Normalize(values.min(), values.max()))
        subspace = ActiveSubspace.from_gaussian(network, np.zeros(2), np.eye(2))
        first, second = subspace.singular_values
        axes.set_title(f"MV of order 2/3 = {subspace.mixed_variation(ORDER):.2f}")
        axes.set_xlabel(rf"$\sigma_1$ = {first:.2f},  $\sigma_2$ = {second:.2f}", fontsize=12)
    return figure


def spectra_figure(rows: Sequence[Trained]) -> Figure:
    """Figure 3: the singular values of the trained networks, one panel for each depth."""
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    figure.suptitle("Linear layers leave a trained network few directions", fontweight="bold")
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, depth, title in ((left, 2, "no linear layer"), (right, 4, "two linear layers")):
        for row, marker in zip((row for row in rows if row.depth == depth), "osD^", strict=False):
            sigma = np.maximum(row.subspace.singular_values, FLOOR)
            k, label = np.arange(1, len(sigma) + 1), f"true rank {row.rank}, n = {row.n_rows}"
            axes.semilogy(k, sigma, marker=marker, markersize=5, fillstyle="none", label=label)
        axes.set(title=f"L = {depth} ({title})", xlabel="direction k", xticks=[1, 2, 5, 10, 15, 20])
        axes.grid(alpha=0.3)
    ticks = {FLOOR * 100**i: f"$10^{{{np.log10(FLOOR) + 2 * i:.0f}}}$" for i in range(6)}
    left.set_yticks([*ticks], ["≤ " * (tick == FLOOR) + text for tick, text in ticks.items()])
    left.set(ylabel=r"singular value $\sigma_k$ (root mean square slope)", ylim=(FLOOR / 3, None))
    left.legend(loc="lower left")
    return figure


def _panels(count: int, title: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(3 * count, 3.8), layout="compressed")
    figure.suptitle(title, fontweight="bold")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _draw_function(axes: Axes, network: Network, colours: Normalize) -> None:
    values = network.predict(_grid()).reshape(GRID, GRID)
    side = np.linspace(-1, 1, GRID)
    axes.imshow(values, norm=colours, extent=(-1, 1, -1, 1), origin="lower")
    levels = colours.inverse(np.linspace(0, 1, CONTOURS + 2)[1:-1])
    axes.contour(side, side, values, levels, colors="black", linewidths=0.5, linestyles="solid")
    axes.set(xticks=[], yticks=[])


def _grid() -> Array:
    side = np.linspace(-1, 1, GRID)
    return np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)


def few_points() -> tuple[Array, Array]:
    """Points in the square, with values from a wave along one direction."""
    X = np.random.RandomState(POINTS_SEED).uniform(-0.9, 0.9, (N_POINTS, 2))
    return X, np.cos(WAVE_NUMBER * X @ ROTATION[0])


def interpolants(X: Array, y: Array) -> dict[int, Network]:
    """A network of low cost through the points, for each depth."""
    return {L: minimise_objective(X, y, depth=L, alpha=INTERPOLATING_ALPHA) for L in DEPTHS}


def cones() -> list[Network]:
    """Ever flatter cones, each of mean square slope 1 under a standard Gaussian."""
    angles = np.linspace(0, 2 * np.pi, CONE_UNITS, endpoint=False)
    b, a = np.zeros(CONE_UNITS), np.ones(CONE_UNITS)
    networks = []
    for aspect in CONE_ASPECTS:
        W = np.column_stack([np.cos(angles), aspect * np.sin(angles)]) @ ROTATION
        subspace = ActiveSubspace.from_gaussian(Network(W, b, a, 0), np.zeros(2), np.eye(2))
        networks.append(Network(W, b, a / subspace.mixed_variation(2), 0))
    return networks
