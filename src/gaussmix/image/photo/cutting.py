"""Cutting out what strokes or a box mark: a graph cut between each label's own mixture.

As in GrabCut (Rother, Kolmogorov and Blake 2004), the mixtures and the cut are improved in turn.
Here the graph is one of superpixels, and the marks also say how near each label is.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, dijkstra, maximum_flow
from scipy.sparse.linalg import splu
from scipy.special import entr, softmax

from gaussmix.checks import Array
from gaussmix.image.photo.codebook import information, log_weights
from gaussmix.image.photo.miniature import EDGE_UNITS
from gaussmix.image.photo.superpixels import Superpixels
from gaussmix.image.picture import Region

# Each is against the mean log density of a superpixel's colours.
_BORDER = 12.0  # to cut one side of a superpixel where there is no edge
_NEARNESS = 1.5
_SHARE = 0.3  # on the log of a label's share of the picture
_PIN = 1e3
_PRECISION = 200  # SciPy's flows are whole numbers
_ROUNDS = 2
_FAR_BETTER = 0.4  # the most of another cut's doubt about colours that the novel one may leave


class Graph:
    """Superpixels, bound to their neighbours unless an edge lies between."""

    def __init__(self, pieces: Superpixels) -> None:
        self.pieces, small = pieces, pieces.small
        means = pieces.means(small.colours) * EDGE_UNITS.ravel()
        steps = np.linalg.norm(means[pieces.first] - means[pieces.second], axis=1)
        self.contrasts = steps / np.sqrt(np.square(steps).sum() / max(len(steps), 1) + 1e-6)
        side = np.sqrt(pieces.labels.size / pieces.count)
        self.bonds = pieces.lengths / side * (np.exp(-3 * self.contrasts) + 0.01)

    def matrix(self, values: Array) -> csr_array:
        """Symmetric, with a value for each border."""
        ends, n = (self.pieces.first, self.pieces.second), self.pieces.count
        upper = csr_array((values, ends), shape=(n, n))
        return upper + upper.T

    def cut(self, gains: Array, bonds: Array) -> Array:
        """The set of superpixels with the greatest total gain, less the bonds that it breaks."""
        n, first, second = self.pieces.count, self.pieces.first, self.pieces.second
        source, sink, nodes = n, n + 1, np.arange(n)
        tails = np.r_[first, second, np.where(gains > 0, source, nodes)].astype(np.int32)
        heads = np.r_[second, first, np.where(gains > 0, nodes, sink)].astype(np.int32)
        capacities = np.rint(_PRECISION * np.r_[bonds, bonds, np.abs(gains).clip(0, _PIN)])
        network = csr_array((capacities.astype(np.int32), (tails, heads)), shape=(n + 2, n + 2))
        left = network - maximum_flow(network, source, sink).flow
        left.eliminate_zeros()
        return np.isin(nodes, breadth_first_order(left, source, return_predecessors=False))

    def best_labels(self, scores: Array) -> Array:
        """Labels with a high total of `scores` (n, K), less the bonds between unlike neighbours.

        For two labels that is the best total. For more, each label in turn takes what it gains by
        taking (alpha-expansion: Boykov, Veksler and Zabih 2001).
        """
        (n, k), bonds = scores.shape, _BORDER * self.bonds
        if k == 2:
            return self.cut(scores[:, 1] - scores[:, 0], bonds).astype(np.intp)
        labels, first, second = scores.argmax(axis=1), self.pieces.first, self.pieces.second
        for label in [*range(k)] * 2:
            # A border's cost if neither side changes, if only the second does, or only the first.
            neither = bonds * (labels[first] != labels[second])
            only_second, only_first = bonds * (labels[[first, second]] != label)
            gains = scores[:, label] - scores[np.arange(n), labels]
            gains += np.bincount(first, (neither + only_second - only_first) / 2, n)
            gains += np.bincount(second, (neither + only_first - only_second) / 2, n)
            labels[self.cut(gains, (only_first + only_second - neither) / 2)] = label
        return labels


def near_strokes(graph: Graph, pins: Array) -> Array:
    """Log odds (n, K) from where a random walk that edges hinder first meets a stroke."""
    bonds = graph.matrix(graph.bonds)
    laplacian = diags_array(bonds.sum(axis=1) + pins.sum(axis=1) + 1e-9) - bonds
    chances = splu(laplacian.tocsc(), "MMD_AT_PLUS_A", 0.0).solve(pins)
    return _NEARNESS * np.log(chances.clip(0) + 0.02)


def within_box(graph: Graph, box: Region, outside: Array) -> Array:
    """Log odds (n, 2): an object lies toward the middle of its box, behind edges on all sides."""
    pieces, small = graph.pieces, graph.pieces.small
    places = pieces.means(np.indices(small.shape).reshape(2, -1).T + 0.5) * small.size
    corner = [side.start for side in small.window]
    low, high = np.array([(side.start, side.stop) for side in box]).T - corner
    radii = np.square(2 * (places - low) / (high - low) - 1).sum(axis=1)
    odds = 2 * (0.7 - radii) + 0.5
    if 0 < outside.sum() < len(outside):
        barriers = graph.matrix(graph.contrasts**2 + 1e-3)
        depths = dijkstra(barriers, indices=np.flatnonzero(outside), min_only=True)
        odds += np.log(depths / depths[~outside].mean() + 0.1)
    return np.column_stack([0 * odds, odds])


def novel(counts: Array, outside: Array) -> Array:
    """The share of each colour in a box that is the object's, and not the backdrop's.

    The box holds some of the backdrop, whose colours are in the same proportions as around it.
    """
    around, within = (own / (own.sum() + 1e-9) for own in (outside @ counts, ~outside @ counts))
    if not around.any():
        return np.ones(len(around))
    ratios = within / (around + 1e-9)
    backdrop = np.quantile(ratios, 0.5, weights=around, method="inverted_cdf")
    # The power allows for a backdrop whose colours vary from place to place.
    return (1 - backdrop / (ratios + 1e-9)).clip(0.02) ** 4


def _anchored(graph: Graph, labels: Array, pins: Array) -> Array:
    """The labels without islands that touch no mark of their own.

    Those go to the largest label, which is the background, and which may show through holes.
    """
    pieces = graph.pieces
    joined = graph.matrix((labels[pieces.first] == labels[pieces.second]).astype(float))
    joined.eliminate_zeros()
    _, islands = connected_components(joined, directed=False)
    marked = np.bincount(islands, pins[np.arange(len(labels)), labels]) > 0
    return np.where(marked[islands], labels, np.bincount(labels, pieces.areas).argmax())


def cut_out(graph: Graph, counts: Array, pins: Array, nearness: Array, novelty: Any = 1.0) -> Array:
    """Each superpixel's label.

    `counts` (n, size) are its totals of the codebook's posteriors, and `pins` (n, K) the cells
    of it that each label's marks cover. At first, the last label has only the `novelty` of each
    colour.
    """
    areas, k = graph.pieces.areas[:, None] + 1e-9, pins.shape[1]
    pinned = pins.any(axis=1, keepdims=True)
    barred = _PIN * (pins < pins.max(axis=1, keepdims=True)) * pinned
    shares = softmax((nearness - barred) / _NEARNESS, axis=1)
    for _ in range(_ROUNDS):
        # At first, only the surest superpixels say what a label looks like.
        looks = shares.T**4 @ counts
        looks[-1] *= novelty
        novelty = 1.0
        scores = counts @ log_weights(looks).T / areas + nearness
        scores += _SHARE * np.log(areas.T @ shares / areas.sum() + 1e-3)
        labels = graph.best_labels(scores * (areas / areas.mean()) - barred)
        shares = np.eye(k)[labels]
    return _anchored(graph, labels, pins) if pins.any(axis=0).all() else labels


def _told_by_colour(counts: Array, labels: Array) -> float:
    """The share of the labels' entropy that a cell's colour removes."""
    joint = np.eye(2)[labels].T @ counts / counts.sum() + 1e-12
    return information(joint) / (entr(joint.sum(axis=1)).sum() + 1e-6)


def cut_box(graph: Graph, counts: Array, pins: Array, nearness: Array, outside: Array) -> Array:
    """An object mostly fills the middle of its box. A ring, or a thing in a loose box, does not.

    It has the colours that the backdrop lacks, and is known by their telling it far better.
    """
    cuts = [cut_out(graph, counts, pins, nearness, own) for own in (1.0, novel(counts, outside))]
    by_place, by_novelty = (_told_by_colour(counts, cut) for cut in cuts)
    return cuts[1] if 1 - by_novelty < _FAR_BETTER * (1 - by_place) else cuts[0]
