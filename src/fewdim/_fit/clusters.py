"""Find rows that repeat one design: near copies, small steps, numbered replicates and sweeps.

These are one pattern. With up to two inputs ignored, the rows fall into tight clusters with empty
space between them. Single linkage shows it: the links that join all the rows are either short or
long, and few are in between. In a factorial design every input looks like that, so there a column
that numbers the replicates is known by its lack of effect.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import fdtrc

from fewdim._fit.dataset import DistinctRows
from fewdim._math.arrays import Array

# The rows and columns that are searched. Among K designs, m rows hold about m² / 2K pairs of one
# design, so clusters show in a table of any length unless there are some 20,000 or more.
SEARCHED_ROWS, SEARCHED_COLUMNS = 1000, 64
# The rows whose neighbours say which inputs are swept, and the most inputs that may be.
PROBES, MOST_SWEPT = 24, 2
# Equal values count as this far apart, over the number of values: a tie among few says little.
TIE = 0.01
# One more input counts as swept only if that divides the number of clusters by more than this.
COARSER = 1.5
# Differences under this many standard deviations are round-off.
ROUND_OFF = 1e-6
# A gap runs from a link's length to GAP times that. It may hold STRAY as many links as lie on its
# emptier side. Scattered rows in two dimensions put three times as many there as under it.
GAP, STRAY = 2.0, 0.15
# The cut is in the middle of the gap, but within this factor of its start, since the rows that were
# not searched may narrow it.
REACH = 4.0
# Fewer clusters than this leave too little to train on when one is held out.
FEWEST_CLUSTERS = 3.5
# The fewest short links that chance does not give, and the least share of the rows worth a finding.
FEWEST_LINKS, LEAST_SHARE = 8, 0.05
# The share of an input's variance that may lie within clusters: so much for each cluster, up to a
# limit. A few broad clusters are populations, and not copies.
LOOSENESS_EACH, LOOSEST = 0.002, 0.1
# If the swept input leaves under this share of the variance, the designs can flatter R² by no more.
# Holding them out would then only cost accuracy, by tuning the fit to designs that it has not seen.
HARMLESS = 0.05
# A grid with a few runs missing has up to this many cells for each row.
GRID_CELLS = 1.25
# An effect is real if luck gives it less often than the first, and a trend over few cells than the
# second.
LUCK, PLAIN = 1e-3, 1e-2
# A column with more values than this is tried for a trend, and not for an effect of each value.
MOST_LEVELS = 12


@dataclass(frozen=True)
class Clusters:
    """Rows that are to be held out together."""

    #: (n,) each table row's cluster, from 0. It is -1 for a row without weight.
    labels: Array
    #: The columns of X that vary freely within a cluster.
    swept: tuple[int, ...]


def find_clusters(
    X: Array,
    Y: Array,
    columns: Array | None,
    distinct: DistinctRows,
    classes: Array | None,
    owners: Array | None = None,
) -> Clusters | None:
    """The clusters of X (n, d), if any could flatter a score on Y (n, outputs).

    Only distinct inputs count, in their sorted order and with the columns in the order `columns`,
    so it does not matter how the table was given. `classes` gives each distinct row's class, and
    `owners` (d,) the input that each column encodes.
    """
    rows = distinct.rows[np.diff(distinct.same_inputs, prepend=-1) > 0]
    if len(rows) <= FEWEST_LINKS:
        return None
    owners = np.arange(X.shape[1]) if owners is None else owners
    found = _tight_clusters(X, Y, rows, columns) or _replicates(X, Y, rows, owners)
    if found is None:
        return None
    labels = found.labels[distinct.same_inputs]
    if classes is not None and are_classes(labels, classes):
        return None
    return Clusters(np.where(distinct.weights > 0, labels[distinct.number], -1), found.swept)


def _tight_clusters(X: Array, Y: Array, rows: Array, columns: Array | None) -> Clusters | None:
    """The clusters of `rows` that single linkage shows."""
    order = np.random.default_rng(0).permutation(len(rows))
    searched = evenly(X.shape[1], SEARCHED_COLUMNS)
    columns = searched if columns is None else columns[searched]
    sample = X[np.ix_(rows[order[:SEARCHED_ROWS]], columns)].astype(np.float64)
    varies = sample.max(axis=0) > sample.min(axis=0)
    columns, sample = columns[varies], sample[:, varies]
    if is_grid(sample, len(rows)):
        return None
    Z, mean, scale = standardized(sample)
    # A short link is in the sample only if both its rows are.
    fewest_links = max(FEWEST_LINKS, LEAST_SHARE * len(Z) ** 2 / len(rows))
    suspects, found = _most_varied_between_neighbours(Z), []
    for n_swept in range(min(MOST_SWEPT, max(len(columns) - 2, 0)) + 1):
        if cut := _cut(Z[:, np.sort(suspects[n_swept:])], fewest_links, n_swept > 0):
            found.append((cut[0] * COARSER**n_swept, n_swept, cut[1]))
    if not found:
        return None
    _, n_swept, radius = min(found)
    kept = np.sort(suspects[n_swept:])
    labels = np.empty(len(rows), dtype=np.intp)
    labels[order] = _joined(
        (X[np.ix_(rows[order], columns[kept])] - mean[kept]) / scale[kept], radius
    )
    swept, searched = tuple(columns[suspects[:n_swept]].tolist()), order[:SEARCHED_ROWS]
    at = rows[searched]
    if any(_left_to_designs(X[at, j], Y[at], labels[searched]) < HARMLESS for j in swept):
        return None
    return Clusters(labels, swept)


def _replicates(X: Array, Y: Array, rows: Array, owners: Array) -> Clusters | None:
    """The sets of `rows` that are equal but for inputs that only number them.

    Such an input holds whole numbers or categories. It is tried alone, and then with the inputs
    that have a number for every row, such as the order of the runs.
    """
    if X.shape[1] > SEARCHED_COLUMNS:
        return None
    sample = X[rows[evenly(len(rows), SEARCHED_ROWS)]]
    levels = n_levels(sample)
    is_whole = ((sample >= 0) & (sample % 1 == 0)).all(axis=0) & (levels > 1)
    if not is_whole.any():
        return None
    counts = (sample.min(axis=0) <= 1) & (np.ptp(sample, axis=0) == levels - 1) & is_whole
    is_serial, Y = is_whole & (levels == len(sample)), Y[rows][:, evenly(Y.shape[1], PROBES)]
    # A hash of each row, which is a sum over its columns, so that any of them can be taken out.
    hashes = [pd.util.hash_array(pd.util.hash_array(x[rows] + 0.0) + j) for j, x in enumerate(X.T)]
    key, labels = np.sum(hashes, axis=0), None
    swept = np.zeros(X.shape[1], dtype=bool)
    for also in (False, is_serial, False):
        for owner in np.unique(owners[is_whole])[::-1]:
            if not (tried := ((owners == owner) | also) & ~swept).any():
                continue
            rest = key - np.sum([hashes[j] for j in np.flatnonzero(tried)], axis=0)
            cells = pd.factorize(rest)[0]
            before = len(rows) if labels is None else labels.max() + 1
            if not FEWEST_CLUSTERS <= cells.max() + 1 <= before / COARSER:
                continue
            # The one input that counts 1, 2, 3 may number batches that differ a little.
            slack = HARMLESS * (set(owners[counts & ~is_serial]) == {owner})
            at = np.argsort(cells, kind="stable")[:SEARCHED_ROWS]
            part = X[rows[at]].astype(np.float64)
            numbers, others = part[:, tried], part[:, ~tried & ~swept]
            if _is_idle_factor(numbers, others, Y[at], cells[at]):
                continue
            if _only_numbers(numbers, others, Y[at], cells[at], slack):
                key, labels, swept = rest, cells, swept | tried
    return None if labels is None else Clusters(labels, tuple(np.flatnonzero(swept).tolist()))


def _is_idle_factor(numbers: Array, others: Array, Y: Array, cells: Array) -> bool:
    """Whether a column has the levels of another, in a design whose cells follow a plain trend.

    It is then one more factor of a grid, and the cells are not learned by heart.
    """
    if numbers.shape[1] > 1 or all({*x} != {*numbers[:, 0]} for x in others.T):
        return False
    means = pd.DataFrame(np.c_[others, Y]).groupby(cells).mean().to_numpy()
    Z, means = (
        standardized(A[:, np.ptp(A, axis=0) > 0])[0] for A in np.hsplit(means, [others.shape[1]])
    )
    first, second = np.triu_indices(Z.shape[1])
    for terms in (Z, np.c_[Z, Z[:, first] * Z[:, second]]):
        terms = terms - terms.mean(axis=0)
        slopes, _, rank, _ = np.linalg.lstsq(terms, means, rcond=ROUND_OFF)
        left = np.square(means - terms @ slopes).mean(axis=0) + ROUND_OFF
        if 0 < rank < len(Z) - 1:
            freedom = len(Z) - 1 - rank
            if (fdtrc(rank, freedom, (1 - left) / rank / (left / freedom)) < PLAIN).all():
                return True
    return False


def _only_numbers(numbers: Array, others: Array, Y: Array, cells: Array, slack: float) -> bool:
    """Whether the `cells` differ in Y, and within them `numbers` explain at most `slack` of it.

    Both are F tests. The second takes the effect of each number, and its products with `others`.
    """
    n, sizes = len(Y), np.bincount(cells)
    n_within, varies = n - len(sizes), Y.max(axis=0) > Y.min(axis=0)
    if not varies.any() or len(sizes) < 2 or not n_within:
        return False

    def within(A: Array) -> Array:
        return np.asarray(A - pd.DataFrame(A).groupby(cells).transform("mean").to_numpy())

    def is_real(explained: Array, terms: int, left: Array, freedom: int) -> Array:
        ratio = explained / terms / (np.maximum(left, ROUND_OFF**2) / freedom)
        return np.asarray(fdtrc(terms, freedom, ratio) < LUCK / len(left))

    deviations = within(standardized(Y[:, varies])[0]) / np.sqrt(n)
    inside = np.square(deviations).sum(axis=0)
    if not is_real(1 - inside, len(sizes) - 1, inside, n_within).any():
        return False
    Z, settings = (standardized(A[:, np.ptp(A, axis=0) > 0])[0] for A in (numbers, others))
    each = [x[:, None] == np.unique(x) for x in Z.T if len(np.unique(x)) <= MOST_LEVELS]
    products = (Z[:, :, None] * settings[:, None, :]).reshape(n, -1)
    for terms in (Z, np.hstack([Z, Z**2, *each]), np.c_[Z, products]):
        terms = within(terms)
        slopes, _, rank, _ = np.linalg.lstsq(terms, deviations, rcond=ROUND_OFF)
        explained = np.square(terms @ slopes).sum(axis=0)
        if 0 < rank < n_within:
            has_effect = is_real(explained, int(rank), inside - explained, n_within - int(rank))
            if (has_effect & (explained > max(slack, ROUND_OFF))).any():
                return False
    return True


def evenly(size: int, most: int) -> Array:
    """Up to `most` positions, spread over `size`."""
    return np.arange(min(size, most)) * size // max(min(size, most), 1)


def standardized(X: Array) -> tuple[Array, Array, Array]:
    """Z, mean and scale, with ``Z = (X - mean) / scale``. No column of X (n, d) may be constant."""
    unit = np.abs(X).max(axis=0)  # keeps the squares of huge values finite
    mean, scale = (X / unit).mean(axis=0) * unit, (X / unit).std(axis=0) * unit
    return (X - mean) / scale, mean, scale


def n_levels(X: Array) -> Array:
    """(d,) the number of distinct values in each column."""
    ordered = np.sort(X, axis=0)
    return np.asarray(1 + (ordered[1:] != ordered[:-1]).sum(axis=0))


def is_grid(X: Array, n_rows: int) -> bool:
    """Whether `n_rows` distinct rows hold about every combination of the values in X's columns."""
    levels = n_levels(X)
    return bool((levels > 1).sum() > 1 and np.log(levels).sum() <= np.log(GRID_CELLS * n_rows))


def _most_varied_between_neighbours(Z: Array) -> Array:
    """The columns, from the one in which neighbours differ most to the one in which least.

    A row's neighbour has the least product of differences from it, which rewards agreement in many
    columns and forgives a long way in one.
    """
    total, tie = np.zeros(Z.shape[1]), TIE / n_levels(Z)
    for probe in range(min(PROBES, len(Z))):
        differences = np.abs(Z - Z[probe])
        closeness = np.log(differences + tie).sum(axis=1)
        closeness[probe] = np.inf
        nearest = differences[closeness <= closeness.min() + ROUND_OFF].mean(axis=0)
        total += nearest / (nearest.sum() + ROUND_OFF)
    return np.argsort(-total.round(6), kind="stable")


def _cut(Z: Array, fewest_links: float, is_sweep: bool) -> tuple[int, float] | None:
    """The number of clusters at the coarsest gap that gives tight ones, and a radius in it."""
    tree = linkage(Z, "single")
    lengths = np.maximum(tree[:, 2], ROUND_OFF)
    gap = GAP if Z.shape[1] > 1 else GAP**2  # on a line, the same ratio of volumes as in a plane
    short = np.searchsorted(lengths, lengths * (1 + ROUND_OFF), side="right")
    long = len(lengths) - np.searchsorted(lengths, gap * lengths * (1 + ROUND_OFF), side="right")
    stray = (len(lengths) - short - long) / np.maximum(np.minimum(short, long), 1)
    at_gap = (short >= fewest_links) & (long > 0) & (stray <= STRAY)
    # Neighbouring links border the same gap. Each run of them is cut where the gap is emptiest.
    runs = np.flatnonzero(np.diff(at_gap, prepend=False, append=False)).reshape(-1, 2)
    for start, end in runs[::-1]:
        last = start + stray[start:end].argmin()
        radius = float(min(np.sqrt(lengths[last] * lengths[-long[last]]), REACH * lengths[last]))
        labels = fcluster(tree, radius, "distance") - 1
        within = _variance_within(Z, labels)
        # The closely spaced values of a single input are a sweep of it too.
        is_one_input = Z.shape[1] > 1 and (within > ROUND_OFF**2).sum() == 1
        if (
            _effective_number(labels) >= FEWEST_CLUSTERS
            and within.max() <= min(LOOSENESS_EACH * (labels.max() + 1), LOOSEST)
            and not ((is_sweep or is_one_input) and _are_crossed(Z, labels, radius))
        ):
            return int(labels.max()) + 1, radius
    return None


def _effective_number(labels: Array) -> float:
    """``(Σ c_k)² / Σ c_k²``, for c_k rows beyond the first in cluster k.

    It is about 1 for an optimiser's history, whose only near copies are at its end.
    """
    copies = np.bincount(labels) - 1.0
    return float(copies.sum() ** 2 / (copies @ copies))


def _variance_within(Z: Array, labels: Array) -> Array:
    """(d,) each column's pooled variance about the means of the clusters."""
    sizes = np.bincount(labels)
    means = np.column_stack([np.bincount(labels, z) for z in Z.T]) / sizes[:, None]
    return np.asarray(np.square(Z - means[labels]).sum(axis=0) / (len(Z) - len(sizes)))


def _are_crossed(Z: Array, labels: Array, radius: float) -> bool:
    """Whether most clusters have another that differs from them in one input alone.

    Such a design varies its other inputs just as it does the swept one, as grids and Saltelli's
    designs do. Columns of two values count as one input, since they may spell a category.
    """
    _, first, sizes = np.unique(labels, return_index=True, return_counts=True)
    is_binary, designs, probes = n_levels(Z) == 2, Z[first], np.flatnonzero(sizes > 1)
    crossed = []
    for probe in probes[np.argsort(first[probes])][:PROBES]:
        differs = np.abs(designs - designs[probe]) > radius
        n_inputs = differs[:, ~is_binary].sum(axis=1) + differs[:, is_binary].any(axis=1)
        crossed.append((n_inputs == 1).any())
    return bool(np.mean(crossed) > 0.5)


def _joined(Z: Array, radius: float) -> Array:
    """(n,) the connected components of rows within `radius` of each other. Z is in random order.

    A batch of rows is linked pair by pair, and each later row to the nearest of the batch. What is
    out of reach goes on to a batch twice as large, so a large cluster never lists all its pairs.
    """
    left, size, links = np.arange(len(Z)), SEARCHED_ROWS, []
    while len(left):
        batch, left = left[:size], left[size:]
        tree = KDTree(Z[batch])
        nearest = tree.query(Z[left], distance_upper_bound=radius)[1]
        reached = nearest < len(batch)
        links.append(batch[tree.query_pairs(radius, output_type="ndarray")])
        links.append(np.c_[left[reached], batch[nearest[reached]]])
        left, size = left[~reached], 2 * size
    ends = np.concatenate(links).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(Z), len(Z)))
    return np.asarray(connected_components(graph, directed=False)[1])


def _left_to_designs(x: Array, Y: Array, labels: Array) -> float:
    """The greatest share of an output's variance that the swept input x does not explain.

    It is half the mean squared difference of rows that are next in x and of different clusters.
    """
    order = np.argsort(x, kind="stable")
    Z = standardized(Y[order][:, Y.max(axis=0) > Y.min(axis=0)])[0]
    differences = np.diff(Z, axis=0)[np.diff(labels[order]) != 0]
    return float(np.square(differences).mean(axis=0).max(initial=0) / 2)


def are_classes(labels: Array, classes: Array) -> bool:
    """Whether most rows' class lies in one cluster, and so could not be learned without it."""
    n_clusters = int(labels.max()) + 1
    clusters_of_class = np.bincount(np.unique(classes * n_clusters + labels) // n_clusters)
    return bool(np.mean(clusters_of_class[classes] == 1) > 0.5)
