"""A link's search as one stage of training, from a network or from nothing, to a network."""

from dataclasses import dataclass
from math import ceil, comb

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._solvers.constants import KINK_SOFTNESS
from fewdim._solvers.layers import Layers, shallow_layers
from fewdim._solvers.links.descent import Link, Rows, most_probable
from fewdim._solvers.links.families import Family, Shape
from fewdim._solvers.links.imitation import imitation, spread_out
from fewdim._solvers.links.search import SEARCH_NOISE, SEARCHED, LinkSearch
from fewdim._solvers.problem import ANY_RANK, Sample

# The search sees this many rows at most. Its result is then fitted to them all.
SEARCH_ROWS = 400
# A network's directions are those that hold this share of its squared gradients.
GRADIENT_SHARE = 0.995
# Along a direction in which the rows spread less than this, an index is not stretched further.
LEAST_SPREAD = 0.07
# The kinks of a network that imitates a link of one index. In two, it has this many directions too.
KINKS_OF_A_CURVE, KINKS_OF_A_SURFACE = 48, 14
# A polynomial takes this many kinks more than its degree, along this many times the fewest
# directions.
SPARE_KINKS, SPARE_DIRECTIONS = 5, 1.3


@dataclass(frozen=True)
class LinkPlan:
    """What to search. Without a `family`, the evidence chooses among them all."""

    #: In operations, as `LinkSearch.hop` spends them.
    budget: float = 0.0
    #: The share of the variance that the best model so far leaves on held-out rows.
    doubt: float = 1.0
    family: Family | None = None
    #: The highest rank to try.
    rank: int = ANY_RANK
    #: For a link of infinitely many kinks, the hops of its own.
    hops: int = 0


@dataclass(frozen=True)
class LinkLayers(Layers):
    """A link as a network of depth 2."""

    link: Link


def fit_link(
    sample: Sample, start: Layers | None, plan: LinkPlan, rng: np.random.Generator
) -> Layers:
    """The link of greatest evidence, or a constant if the rows are too few for any."""
    rows, part = Rows.of(sample), sample.subsample(SEARCH_ROWS)
    search = LinkSearch(rows if part is sample else Rows.of(part), rng, plan.rank)
    if isinstance(start, LinkLayers):
        search.try_from(start.link.family, start.link.V, start.link.noise)
    elif start is not None:
        V, rank = _directions(start, part, search.rows)
        search.try_from(plan.family or search.first_family(rank), V)
    if plan.family is None:
        search.climb()
        families = search.searched()
    else:  # a family that is too rich to start at random needs the help of the others
        helpers = [] if plan.family in SEARCHED else search.searched(plan.family.rank)
        families = [plan.family, *helpers]
    search.hop(families, plan.budget, plan.doubt)
    if (link := search.best) is None:
        return shallow_layers(Network(np.zeros((1, sample.X.shape[1])), [0], [0], rows.mean))
    if plan.family:
        search.try_as(plan.family, link)
    else:
        search.climb()
    link = search.safest() or link
    if part is not sample:
        link = most_probable(link.family, link.V, rows, min(link.noise, SEARCH_NOISE))
    network = _network(link, link.V @ rows.X, rng)
    W = np.zeros((link.family.rank, sample.X.shape[1]))
    W[:, sample.dataset.varies], shifts = link.V[:, :-1], link.V[:, -1] * rows.X[-1, 0]
    whole = Network(network.W @ W, network.b + network.W @ shifts, network.a, network.c, softness=1)
    return LinkLayers(**vars(shallow_layers(whole, link.family.rank)), link=link)


def _directions(layers: Layers, sample: Sample, rows: Rows) -> tuple[Array, int]:
    """A network's directions (any rank, d), each of variance 1, and how many of them matter."""
    G = layers.network().gradient(sample.X)[:, 0, sample.dataset.varies]
    squares, V = np.linalg.eigh(G.T @ G)
    squares, V = squares[::-1], np.c_[V.T[::-1], np.zeros(len(V))]
    rank = 1 + int((squares.cumsum() < GRADIENT_SHARE * squares.sum()).sum())
    return V / np.maximum((V @ rows.X).std(axis=1, keepdims=True), LEAST_SPREAD), rank


def _network(link: Link, Z: Array, rng: np.random.Generator) -> Network:
    """The link as a network of softness 1 on its indices, of which Z (rank, n) holds the rows'."""
    shape, r, p = link.family.shape, link.family.rank, link.family.degree
    if shape is Shape.KINKS:  # z and its rounded size are the difference and the sum of two units
        constant, slopes, bends = np.split(link.c, [1, 1 + r])
        W, a = np.r_[np.eye(r), -np.eye(r)], np.r_[bends + slopes, bends - slopes]
        c = link.mean + constant[0]
        return Network(W / KINK_SOFTNESS, np.zeros(2 * r), a * KINK_SOFTNESS, c, softness=1)
    if r == 1 or shape is Shape.WAVE:  # a product of two waves is a sum of two on the diagonals
        along = np.eye(1) if r == 1 else np.array([[1, 0], [0, 1], [1, 1], [1, -1]])
        return imitation(link.predict, Z, along, KINKS_OF_A_CURVE, rng)
    if shape is Shape.POLYNOMIAL:
        count, kinks = ceil(SPARE_DIRECTIONS * comb(r + p - 1, p)), p + SPARE_KINKS
    else:
        count = kinks = KINKS_OF_A_SURFACE
    return imitation(link.predict, Z, spread_out(count, Z, rng), kinks, rng)
