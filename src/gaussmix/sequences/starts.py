"""Starts for a hidden Markov model: a state and a component for each frame."""

from collections.abc import Iterator
from itertools import chain, cycle, repeat

import numpy as np
from scipy.cluster.vq import vq
from scipy.ndimage import uniform_filter1d

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.view import View
from gaussmix.sequences.model import Shape

_CLUSTERED = 2000  # frames that k-means sees
_WINDOWS = (15, 5, 45)
_COMPARED, _WIDEST = 50_000, 200  # the most frames and columns in the test for correlation


def _counted_chain(path: Array, lengths: Array, allowed: Array) -> Array:
    """The chain that a path of states suggests, in which every allowed move is still possible."""
    states, before = allowed.shape[1], np.roll(path, 1)
    before[lengths.cumsum() - lengths] = states
    counts = np.bincount(before * states + path, minlength=allowed.size).reshape(allowed.shape)
    counts = allowed * (counts + 1 + 0.05 * counts.mean(axis=1, keepdims=True))
    return counts / counts.sum(axis=1, keepdims=True)


def _clusters(rows: Array, k: int, rng: np.random.Generator, extremes: int = 0) -> Array:
    """Labels from k-means on a sample of the rows, to which some of the farthest are added."""
    if k == 1 or not len(rows):
        return np.zeros(len(rows), np.intp)
    some = rows
    if len(rows) > _CLUSTERED:
        farthest = np.argsort(-(rows**2).sum(axis=1), kind="stable")[:extremes]
        some = rows[np.r_[rng.choice(len(rows), _CLUSTERED, replace=False), farthest]]
    labels = View(some, np.ones(len(some))).kmeans(k, rng, 10)
    if some is rows:
        return labels
    centres = np.array([some[labels == c].mean(axis=0) for c in np.unique(labels)])
    return vq(rows, centres, check_finite=False)[0].astype(np.intp)


def _standard(rows: Array) -> Array:
    widths = np.nanstd(rows, axis=0)
    scaled = (rows - np.nanmean(rows, axis=0)) / np.where(widths > 0, widths, 1.0)
    # Rounding keeps a change of units from breaking ties between distances differently.
    return np.nan_to_num(scaled).round(6)


def move_together(rows: Array, states: int) -> bool:
    """Whether BIC would pay for a matrix of correlations in each state.

    It looks at the steps from frame to frame, from which the states' levels mostly cancel.
    """
    if rows.shape[1] > _WIDEST or len(rows) < 5 * states * rows.shape[1]:
        return False
    later = np.arange(1, len(rows), -(-len(rows) // _COMPARED))
    steps = np.asarray(rows[later], float) - rows[later - 1]
    steps = steps[:, np.fmin.reduce(steps) < np.fmax.reduce(steps)]
    n, d = steps.shape
    if d < 2:
        return False
    gain = -n * np.linalg.slogdet(np.corrcoef(_standard(steps).T)).logabsdet
    return bool(gain > states * d * (d - 1) / 2 * np.log(n))


def _habits(rows: Array, k: int, rng: np.random.Generator) -> Array:
    """For each frame, which of k small clusters tend to come just before and after its own.

    The clusters of one state agree in this, however far apart they lie.
    """
    labels = _clusters(rows, k, rng)
    pairs = np.bincount(labels[:-1] * k + labels[1:], minlength=k * k).reshape(k, k)
    habits = np.hstack([pairs, pairs.T])
    return np.sqrt(habits / np.maximum(habits.sum(axis=1, keepdims=True), 1))[labels]


def _share_a_course(rows: Array, stretches: Array, sequences: int) -> bool:
    """Whether a frame's place in its sequence explains much of it, as in takes of one word.

    By chance it explains up to about 1 / sequences of the variance.
    """
    counts, centred = np.maximum(np.bincount(stretches), 1), rows - rows.mean(axis=0)
    explained = sum((np.bincount(stretches, column) ** 2 / counts).sum() for column in centred.T)
    return bool(explained > (0.05 + 2 / sequences) * (centred**2).sum())


def _free_paths(rows: Array, states: int, m: int, rng: np.random.Generator) -> Iterator[Array]:
    """Endless paths of states, which differ in level, in habits or in spread."""
    for window in cycle(_WINDOWS):
        yield _clusters(rows, states, rng, extremes=5)  # A sample alone could miss a rare state.
        if m > 1:
            yield _clusters(_habits(rows, 2 * states * m, rng), states, rng)
        sizes = uniform_filter1d(np.abs(rows).mean(axis=1, keepdims=True), window, axis=0)
        yield _clusters(_standard(sizes), states, rng)
        yield _clusters(_standard(uniform_filter1d(rows, window, axis=0)), states, rng)


def partitions(
    block: Block, lengths: Array, shape: Shape, rng: np.random.Generator, varied: bool
) -> Iterator[tuple[Array, Array]]:
    """Starts, each of which is a component for every frame and the chain that goes with them.

    They never run out, except that sequences which share a course get one start, from its stages,
    unless `varied` asks for more. A search there would recognise new sequences less well.
    """
    rows, allowed = _standard(np.asarray(block.rows, float)), shape.allowed_moves()
    states, m = shape.states, shape.n_mix
    places = np.arange(len(rows)) - np.repeat(lengths.cumsum() - lengths, lengths)
    stretches = np.minimum(places * states // np.repeat(lengths, lengths), places)
    paths: Iterator[Array] = repeat(stretches)
    if not varied and _share_a_course(rows, stretches, len(lengths)):
        paths = iter([stretches])
    elif allowed.all():
        paths = chain([stretches] * (len(lengths) > 1), _free_paths(rows, states, m, rng))
    for path in paths:
        labels = path * m
        for state in range(states):  # Clipping keeps a few far frames from taking a component.
            labels[path == state] += _clusters(rows[path == state].clip(-5, 5), m, rng)
        yield labels, _counted_chain(path, lengths, allowed)
