"""`Points`: the rows as groups are looked for in them. docs/groups.md lists the steps."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import pinvh

from gaussmix.checks import Array
from gaussmix.columns import relevance, scales
from gaussmix.columns.kinds import full_turn
from gaussmix.columns.scales import standard
from gaussmix.data.axes import leading_axes
from gaussmix.data.schema import Column, Schema

_LEVELS = 11  # that a discrete column has at most. A category's rarer ones are pooled.
_FEW_COLUMNS = 3  # among so few measurements, a useless one does no harm
_NEGLIGIBLE, _BEYOND_CHANCE = 0.02, 4.5  # a share of the variance; the deepest of several dips
_DONORS, _MOST_MARKS = 400, 60
_SCARCE = 1 / 3  # a column's values, as a share of the fullest column's
_UNRELATED = "one mode, and unrelated to the other columns"


def principal(points: Array, most: int) -> Array:
    if points.shape[1] <= most:
        return points
    points = points - points.mean(axis=0)
    axes = leading_axes(points, most)[1]
    return points @ (axes * np.where(axes.sum(axis=0) < 0, -1, 1))


@dataclass(frozen=True, eq=False)
class Points:
    """The rows are in a random order. Only `levels` has blanks."""

    plain: Array  # the continuous columns, standardised
    even: Array  # the same on their least skewed scales; for a wide table, places on a map
    levels: Array  # the discrete columns, numbered from 0
    ordered: Array  # which of those are ratings or counts
    marks: Array  # those as coordinates, a little blurred
    owners: Array  # the discrete column of each of the marks
    weights: Array  # in a distance: of each even column, and then of each of the marks
    twins: Array  # for each row, the first row with the same cells
    unused: dict[str, str] = field(default_factory=dict)  # why a column takes no part
    mapped: bool = False

    def __len__(self) -> int:
        return len(self.marks)

    @property
    def numeric(self) -> bool:
        return self.even.shape[1] > self.levels.shape[1]

    @cached_property
    def planar(self) -> bool:
        """Whether one plane holds all the continuous columns' variance, but for a little noise."""
        variances, axes = np.linalg.eigh(self.plain.T @ self.plain)
        dips = map(relevance.dip_of, (self.plain @ axes[:, :-2]).T)
        thin = variances[:-2].sum() <= _NEGLIGIBLE * variances.sum()
        return bool(thin and max(dips, default=0.0) < _BEYOND_CHANCE)

    @cached_property
    def scales(self) -> list[Array]:
        """Those on which a gap is real. A map makes gaps of its own."""
        same = self.mapped or np.allclose(self.plain, self.even)
        return [self.plain] if same else [self.plain, self.even]

    @property
    def spaces(self) -> tuple[list[Array], Array]:
        """Each scale with the marks beside it, and their owners. Very many are reduced to axes."""
        marks, owners = self.marks, self.owners
        if marks.shape[1] > _MOST_MARKS:
            marks, owners = principal(marks, _MOST_MARKS // 2), owners[:0]
        return [np.hstack([own, marks]) for own in self.scales], owners

    @cached_property
    def weighted(self) -> Array:
        """All the coordinates, with more room for the columns that tell more."""
        return principal(np.hstack([self.even, self.marks]) * self.weights, 20)


def _ranks(values: Array, ordered: bool) -> Array:
    """Levels from 0: in order, or else from the commonest, with the rarest pooled."""
    _, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    sizes[places[np.isnan(values)]] = 0
    ranks = places if ordered else np.argsort(np.argsort(-sizes, kind="stable"))[places]
    return np.where(np.isnan(values), np.nan, np.minimum(ranks, _LEVELS))


def _side_by_side(columns: list[Array], n: int) -> Array:
    return np.column_stack([np.empty((n, 0)), *columns])


def _without_repeats(
    cells: dict[int, Array], distinct: dict[int, int], nominal: set[int], n: int
) -> dict[int, str]:
    """The columns that only repeat others, with the reasons. Dummies are merged, in place."""
    gone, flags = dict[int, str](), [j for j in cells if distinct[j] == 2]
    for own in relevance.dummies(_side_by_side([cells[j] for j in flags], n)):
        first, *others = (flags[i] for i in own)
        together = np.nan_to_num(np.transpose([cells[j] for j in (first, *others)]))
        cells[first] = np.unique(together, axis=0, return_inverse=True)[1].astype(float)
        distinct[first] = len(own) + 1
        nominal.add(first)
        gone |= dict.fromkeys(others, "")
    few = [j for j in cells if j not in gone and distinct[j] <= n / 10]
    few = [j for j in few if j in nominal or distinct[j] <= _LEVELS]
    if few := sorted(few, key=lambda j: -distinct[j]):
        implies = relevance.Crossed(_side_by_side([cells[j] for j in few], n)).implies
        restated = np.triu(implies, 1).sum(axis=0)
        gone |= {j: "restating another column" for j, own in zip(few, restated, strict=True) if own}
    numbers = [j for j in cells if j not in gone and j not in nominal]
    found = relevance.totals(_side_by_side([cells[j] for j in numbers], n))
    return gone | {numbers[i]: "worked out from other columns" for i in found}


def _mostly_blank(cells: dict[int, Array], discrete: list[int]) -> list[int]:
    """Copies of so few values would fill the blanks with clumps. Two modes are worth that risk."""
    sizes = {j: np.count_nonzero(~np.isnan(own)) for j, own in cells.items()}
    least = _SCARCE * max(sizes.values(), default=0)
    scarce = (j for j in cells if sizes[j] < least and j not in discrete)
    return [j for j in scarce if relevance.dip_of(cells[j]) < _BEYOND_CHANCE]


def _both_scales(numbers: Array, sides: Array, others: Array, rng: np.random.Generator) -> Array:
    """The plain and the even scale. What the other columns suggest orders the cells at a limit."""
    guesses = scores = np.nan_to_num(standard(np.hstack([scales.normal_scores(numbers), others])))
    if sides.any():
        precision = pinvh(scores.T @ scores / len(scores) + 1e-3 * np.eye(scores.shape[1]))
        left = precision.diagonal()
        guesses = scores - scores @ precision / left + rng.normal(size=scores.shape) / left**0.5
    both = np.empty((2, *numbers.shape))
    for j, (values, side) in enumerate(zip(numbers.T, sides.T, strict=True)):
        both[0, :, j] = own = scales.closed_up(scales.past_limits(values, side, guesses[:, j]))
        if not (side.any() and scales.is_skewed(values[side == 0])):
            both[1, :, j] = scales.least_skewed(own)
            continue
        # A logarithm would tear a heap at zero away from the small values, so the heap is put
        # beside them. Unless they have two modes, ranks make the join smooth.
        logs = scales.logged(np.where(side, np.nan, values))
        ends = np.choose(side.astype(int) + 1, [np.nanmin(logs), logs, np.nanmax(logs)])
        joined = scales.past_limits(ends, side, guesses[:, j])
        parted = relevance.dip_of(logs) > relevance.TWO_MODES
        both[1, :, j] = joined if parted else scales.normal_scores(own)
    return np.array([standard(own) for own in both])


def _marks(levels: Array, ordered: bool, rng: np.random.Generator) -> Array:
    """A rating is spread over its steps. A category gets a mark for each level."""
    if (top := np.nanmax(levels)) > 1 and ordered:
        return standard(levels + rng.uniform(-0.5, 0.5, len(levels)))[:, None]
    marks, blank = levels == np.arange(top + (top > 1))[:, None], np.isnan(levels)
    shares = marks.sum(axis=1) / (len(levels) - blank.sum())
    size = np.sqrt((1 + (top > 1)) / (shares @ (1 - shares) + 1e-12))
    marks = (marks.T - shares) * size + rng.normal(0, 0.25, marks.T.shape)
    marks[blank] = np.nan
    return marks


def _filled(tables: list[Array], places: Array, rng: np.random.Generator) -> list[Array]:
    """A blank takes the value of a row that is near in `places`. A mean could lie in a dip."""
    whole = np.hstack(tables)
    if len(rows := np.flatnonzero((holes := np.isnan(whole)).any(axis=1))):
        donors = np.union1d(np.arange(min(_DONORS, len(whole))), holes.argmin(axis=0))
        seen = (~np.isnan(places)).astype(np.float32)
        at = np.where(seen, places, 0.0).astype(np.float32)
        apart = at[rows] ** 2 @ seen[donors].T + seen[rows] @ at[donors].T ** 2
        apart = (apart - 2 * at[rows] @ at[donors].T + 1) / (seen[rows] @ seen[donors].T + 0.5)
        apart *= rng.uniform(1, 1.3, apart.shape)
        firsts = np.flatnonzero(np.r_[True, (holes[:, 1:] != holes[:, :-1]).any(axis=0)])
        for j, end in pairwise([*firsts, holes.shape[1]]):  # a category's marks go together
            own, able = holes[rows, j], ~holes[donors, j]
            nearest = (apart[own] + np.where(able, 0, np.inf)).argmin(axis=1)
            whole[rows[own], j:end] = whole[donors[nearest], j:end]
    return np.split(whole, np.cumsum([table.shape[1] for table in tables[:-1]]), axis=1)


def _quarters(scores: Array) -> Array:
    return np.where(np.isnan(scores), np.nan, np.digitize(scores, [-0.67, 0, 0.67]))


def _telling(plain: Array, even: Array, levels: Array) -> tuple[Array, Array]:
    """Whether each continuous and each discrete column takes part, and its weight."""
    ranks, m = scales.normal_scores(even), even.shape[1]
    coarse, ranks = np.hstack([_quarters(ranks), levels]), np.hstack([ranks, levels])
    telling, weights = relevance.strengths(
        coarse, ranks, [plain if plain.shape == even.shape else even, even]
    )
    if len(telling) <= _FEW_COLUMNS or not telling.any():
        telling[: m if m > levels.shape[1] / 2 or telling.any() else None] = True
    return telling, weights


def _unrounded(column: Column, cells: Array, sides: Any, rng: np.random.Generator) -> Array:
    """A continuous column's values, and -1 or 1 for those that are only known to pass a limit."""
    values = scales.unwrapped(cells, turn) if (turn := full_turn(column)) else cells
    sides = np.where(np.nan_to_num(sides), sides, scales.at_limits(values))
    spread = scales.unrounded(np.where(sides, np.nan, values), rng)
    return np.array([np.where(sides, values, spread), sides])


def prepare(
    schema: Schema, rows: Array, rng: np.random.Generator, places: Array | None = None
) -> Points:
    """From cells. A wide table's continuous columns are axes, and come with `places` on a map."""
    n, columns, axes = len(rows), schema.columns, [] if places is None else schema.continuous
    cells = {j: rows[:, j] for j in schema.positions("modelled") if j not in axes}
    distinct = {j: len(np.unique(own[~np.isnan(own)])) for j, own in cells.items()}
    cells = {j: own for j, own in cells.items() if distinct[j] > 1}
    nominal = {j for j in cells if columns[j].coded and columns[j].kind != "rating"}
    unused = _without_repeats(cells, distinct, nominal, n)
    kept = [j for j in cells if j not in unused]
    few = [j for j in kept if j in nominal or distinct[j] <= min(_LEVELS, n / 3)]
    few = [j for j in few if j in nominal or not scales.has_a_break(cells[j])]
    scarce = _mostly_blank({j: cells[j] for j in kept}, few)
    unused |= dict.fromkeys(scarce, "mostly blank")
    kept = [j for j in kept if j not in unused]
    many = [j for j in kept if j not in few]
    sides = dict(zip(schema.continuous, rows.T[len(columns) :], strict=False))
    each = [_unrounded(columns[j], cells[j], sides.get(j, 0), rng) for j in many]
    if len(kept) == len(few) == 1 and not axes:  # a lone column's gaps are all that there is
        step = 0.01 if few[0] in nominal else columns[few[0]].step
        each = [np.array([cells[few[0]] + step * rng.uniform(-0.5, 0.5, n), np.zeros(n)])]
        many, few = few, []
    levels = _side_by_side([_ranks(cells[j], j not in nominal) for j in few], n)
    numbers, limits = np.reshape(each, (-1, 2, n)).transpose(1, 2, 0)
    if limits.any():
        inner = np.where(limits, np.nan, numbers)
        stray = relevance.stray_heaps(np.c_[_quarters(scales.normal_scores(inner)), levels], limits)
        numbers, limits = np.where(stray, np.nan, numbers), np.where(stray, 0, limits)
    plain, even = _both_scales(numbers, limits, levels, rng) if kept else np.zeros((2, n, 1))
    if places is not None:
        plain, even = (own / (own[:, 0].std() or 1.0) for own in (rows[:, axes], places))

    (telling, weights), m = _telling(plain, even, levels), even.shape[1]
    if places is None:
        plain, even = plain[:, telling[:m]], even[:, telling[:m]]
    else:
        telling[:m], weights[:m], many = True, weights[:m].max(), [-1] * m
    unused |= {j: _UNRELATED for j, tells in zip(many + few, telling, strict=False) if not tells}
    levels, ordered = levels[:, telling[m:]], np.isin(few, [*nominal], invert=True)[telling[m:]]
    each = [_marks(*pair, rng) for pair in zip(levels.T, ordered, strict=True)]
    marks, owners = _side_by_side(each, n), np.arange(len(each)).repeat([x.shape[1] for x in each])
    weights = np.r_[weights[:m][telling[:m]], weights[m:][telling[m:]][owners]]
    weights /= weights.max()
    near, lost = np.hstack([even, marks]) * weights, np.isnan(np.c_[even, marks]).all(axis=1)
    if lost.any():  # such a row takes all its cells from one group, and not each from any
        near[lost] = rng.choice(near[~lost], lost.sum())
    plain, even, marks = _filled([plain, even, marks], near, rng)
    reasons = {columns[j].name: why for j, why in sorted(unused.items()) if why}
    _, firsts, kinds = np.unique(np.nan_to_num(rows, nan=np.inf), True, True, axis=0)
    twins = np.where(lost, np.arange(n), firsts[kinds])
    parts = plain, even, levels, ordered, marks, owners, weights, twins
    return Points(*parts, reasons, places is not None)
