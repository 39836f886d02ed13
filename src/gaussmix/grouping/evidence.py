"""All that is worked out from a sample of the rows before any group is formed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.dataset import Dataset
from gaussmix.grouping.dips import Dips
from gaussmix.grouping.one_group import is_one_hump
from gaussmix.grouping.panel import Family, Panel
from gaussmix.grouping.ridges import CLEAR_DIP, find_dips
from gaussmix.kernels.levels import CATEGORY
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.transforms.by_kind import ByKind

_FEW_COLUMNS, _LOST = 3, 0.6
_RIDGE_COLUMNS = 10  # past these, the density is that of the principal components
_PANEL_ROWS, _ROWS_EACH = 1200, 60  # that the panel is fitted to: in all, or for each hill
_USUAL_COUNTS = 9
_CONCENTRIC = 0.7  # the distance between two means, in the wider component's spreads

ModelFor = Callable[
    [Dataset], Callable[[int, str], Model[Any]]
]  # then from K and a covariance type


class Wide(NamedTuple):
    """The rows of a table with many columns."""

    axes: Array  # as `projecting.comparable` gives them
    places: Array  # on a neighbour map


@dataclass(frozen=True)
class Evidence:
    weights: Array
    points: Array  # the rows as `ByKind.coordinates`, centred, and with no cell missing
    n_continuous: int  # they come first
    columns: Array  # the table's column that each coordinate comes from
    dips: Dips | None
    nodes: Array  # each row's point among the dips'
    panel: Panel
    n_hills: int  # that clear dips part
    one_group: bool  # whether one hump explains the rows better than any of the panel's models
    mapped: bool  # whether the dips are those of a wide table's map

    @property
    def n_discrete(self) -> int:
        return self.points.shape[1] - self.n_continuous

    @cached_property
    def flat(self) -> bool:
        """Whether the columns are so few that the ridges know the density better than the panel.

        With a few more, that still holds if the panel cannot find the hills at all.
        """
        if self.n_discrete or self.n_continuous > 2 * _FEW_COLUMNS:
            return False
        if self.n_continuous <= _FEW_COLUMNS:
            return True
        return self.n_hills > 1 and self.panel.agreement(self.hills(self.n_hills)) < _LOST

    @cached_property
    def n_halos(self) -> int:
        """How many components of the panel's best model only give another one heavy tails."""
        shares, found = self.panel.likeliest.resp.T * self.weights + 1e-12, 0
        means = shares @ self.points / shares.sum(axis=1, keepdims=True)
        spreads = (
            np.array(
                [np.diag(np.atleast_2d(np.cov(self.points.T, aweights=s, ddof=0))) for s in shares]
            )
            ** 0.5
        )
        for mean, spread in zip(means, spreads, strict=True):
            inside = np.linalg.norm((means - mean) / (spread + 1e-12), axis=1) < _CONCENTRIC
            found += bool((inside & (spreads.prod(axis=1) < spread.prod())).any())
        return found

    def hills(self, count: int) -> Array:
        return (
            self.dips.hills(count)[self.nodes] if self.dips else np.zeros(len(self.nodes), np.intp)
        )


def _standard(columns: Array, weights: Array) -> Array:
    cells = np.ma.masked_invalid(columns)
    cells = cells - np.ma.average(cells, axis=0, weights=weights)
    spreads = np.sqrt(np.ma.filled(np.ma.average(cells**2, axis=0, weights=weights), 0.0))
    return (cells / np.where(spreads > 0, spreads, 1.0)).filled(np.nan)


def _ridges(
    columns: Array, unseen: int, weights: Array, seed: int, workers: int
) -> tuple[Dips | None, int, Array]:
    """The dips and hills of the complete rows, and each row's nearest among those."""
    holes, nodes = np.isnan(columns), np.zeros(len(columns), np.intp)
    used = np.ones(columns.shape[1], bool)
    while (~holes[:, used].any(axis=1)).mean() < 0.5:
        used[(holes.sum(axis=0) * used).argmax()] = False
    points, holes = _standard(columns[:, used], weights).round(6), holes[:, used]
    whole = ~holes.any(axis=1)
    distinct, nodes[whole] = np.unique(points[whole], axis=0, return_inverse=True)
    if not used.any() or len(distinct) < 10:
        return None, 1, nodes
    for pattern in np.unique(holes[~whole & ~holes.all(axis=1)], axis=0):
        own = (holes == pattern).all(axis=1)
        nodes[own] = KDTree(distinct[:, ~pattern]).query(points[own][:, ~pattern])[1]
    sizes = np.bincount(nodes[whole], weights[whole])
    if distinct.shape[1] > _RIDGE_COLUMNS:
        axes = np.linalg.svd(distinct * np.sqrt(sizes)[:, None], full_matrices=False)[2]
        distinct = distinct @ axes[:_RIDGE_COLUMNS].T
    return *find_dips(distinct, sizes, seed, workers, unseen=unseen), nodes


def _symmetric(columns: Array) -> Array:
    """Each column on the scale of Yeo and Johnson (2000) that makes it least skewed."""
    powers = np.linspace(-2, 4, 25)
    found = []
    for column in columns.T:
        seen = column[~np.isnan(column)][:: 1 + len(column) // 500]
        each = np.array([stats.yeojohnson(seen, power) for power in powers])
        slope = (np.sign(seen) * np.log1p(np.abs(seen))).mean()
        best = powers[((powers - 1) * slope - np.log(each.var(axis=1) + 1e-300) / 2).argmax()]
        found.append(
            np.where(np.isnan(column), np.nan, stats.yeojohnson(np.nan_to_num(column), best))
        )
    return np.transpose(found)


def _dataset(block: Block, most: int, seed: int) -> Dataset:
    return Dataset(block, block.rows.shape[1], block.total, most, seed, gaps=block.gaps)


def _of_type(models: Callable[[int, str], Model[Any]], code: str, k: int) -> Model[Any]:
    return models(k, code)


def _gaussians(data: Dataset, code: str, least: float, k: int) -> Model[Any]:
    return Model(k, (Gaussian(code, floor=np.maximum(data.floor.variances, least)),))


def _families(
    block: Block, scale: ByKind, points: Array, model_for: ModelFor, some: Array, seed: int
) -> list[Family]:
    """Three that model each kind of column as it is, and three on the least skewed scales."""
    m, weights, most = len(scale.powers), block.counts, _USUAL_COUNTS
    models = model_for(cells := _dataset(block[some], most, seed))
    found = [
        Family(True, code * bool(m), cells, partial(_of_type, models, code), block, 1 if m else 3)
        for code in (["VVI", "EEE", "VVV"] if m else ["VVV"])
    ]
    points = points.copy()
    if m:
        points[:, :m] = _standard(_symmetric(points[:, :m]), weights)
    for code, own in [
        ("EII", points),
        *((code, points[:, :m]) for code in ("EEE", "VVV") if m > 1 or m == points.shape[1]),
    ]:
        rows = Block(own.round(6), weights, gaps=bool(np.isnan(own).any()))
        data, least = _dataset(rows[some], most, seed), 0.02 * (own.shape[1] > m)
        found.append(Family(False, code, data, partial(_gaussians, data, code, least), rows))
    return found


def _counts(hills: int, faint: int, wanted: int) -> list[int]:
    """The panel's sizes: up to nine, or from the number of hills to above that of faint ones."""
    top = max(round(1.4 * hills), round(1.15 * faint), wanted + 2)
    if top <= _USUAL_COUNTS:
        return list(range(1, _USUAL_COUNTS + 1))
    return sorted(
        {1, *np.geomspace(max(hills, 2), top, _USUAL_COUNTS - 1).round().astype(int).tolist()}
    )


def _filled(points: Array, weights: Array, resp: Array) -> Array:
    """A missing cell takes its components' mean. The overall mean could lie in a dip."""
    if not (holes := np.isnan(points)).any():
        return points
    shares = resp.T * weights
    means = shares @ np.where(holes, 0.0, points) / (shares @ ~holes + 1.0)
    return np.where(holes, resp @ means, points)


def _wide_families(
    block: Block, wide: Wide, model_for: ModelFor, some: Array, seed: int
) -> list[Family]:
    """One of the cells, and others on the widest axes and on the map."""
    models = model_for(cells := _dataset(block[some], _USUAL_COUNTS, seed))
    found = [Family(True, "VVI", cells, partial(_of_type, models, "VVI"), block)]
    for own, codes in (wide.axes[:, :_RIDGE_COLUMNS], ["EII", "EEE"]), (wide.places, ["EII"]):
        points = Block(own, block.counts)
        data = _dataset(points[some], _USUAL_COUNTS, seed)
        found += [Family(False, c, data, partial(_gaussians, data, c, 0.0), points) for c in codes]
    return found


def gather(
    block: Block,
    scale: ByKind,
    model_for: ModelFor,
    wanted: int,
    seed: int,
    workers: int,
    wide: Wide | None = None,
) -> Evidence:
    """From a block of cells, whose weights count rows. `wanted` is a count that must be in reach.

    A wide table's dips are looked for on its map.
    """
    rows, m, weights = scale.forward(block).rows, len(scale.powers), block.counts
    if wide is None or len(block) < 10:
        dips, hills, nodes = _ridges(rows[:, :m], len(scale.discrete), weights, seed, workers)
    else:
        dips, hills = find_dips(wide.places, weights, seed, workers, mapped=True)
        nodes = np.arange(len(block))
    points = scale.coordinates(rows)
    if wide:
        points[:, :m] = wide.axes
    points -= np.ma.filled(np.ma.average(np.ma.masked_invalid(points), 0, weights), 0.0)
    faint = int((dips.depths > CLEAR_DIP / 2).sum()) if dips else 0
    counts = _counts(hills, min(faint, 3 * hills) if hills > 4 else 0, wanted)
    size = max(_PANEL_ROWS, _ROWS_EACH * counts[-1])
    some = np.sort(np.random.default_rng(seed).permutation(len(block))[:size])
    if wide is None:
        families = _families(block, scale, points, model_for, some, seed)
    else:
        families = _wide_families(block, wide, model_for, some, seed)
    panel = Panel.convene(families, counts, workers)
    one = wide is None and all(each.family != CATEGORY for each in scale.discrete)
    one = one and is_one_hump(rows[some], m, weights[some], panel.gain, seed)
    columns = scale.coordinate_columns
    return Evidence(
        weights,
        _filled(points, weights, panel.likeliest.resp),
        m,
        columns,
        dips,
        nodes,
        panel,
        hills,
        one,
        wide is not None,
    )
