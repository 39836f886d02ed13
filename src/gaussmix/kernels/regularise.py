"""Shrinkage and the floor, applied to the components' scatter before a structure's M-step.

A scatter is `size` numbers: d for a diagonal, or d x d.
"""

import math

from gaussmix.kernels.compile import Array, kernel, part
from gaussmix.kernels.linalg import add_outer, add_scaled, cholesky, clear, copy, eigh, inner
from gaussmix.kernels.vector import Pointer, at

# Sums of squares are good to about 1e-16 of a component's own variance.
_RELATIVE_FLOOR = 1e-12

IDENTITY, EQUAL, VARIABLE = range(3)
# A structure's rule is an integer array: its three letters, d, the order of the matrix that each
# component estimates alone, and each component's own parameter count (0 for no charge on it).
VOLUME, SHAPE, ORIENTATION, COLUMNS, REACH, OWN = range(6)


@part
def pool(out: Pointer, scatter: Pointer, shares: Array, size: int) -> None:
    clear(out, size)
    for c in range(len(shares)):
        add_scaled(out, at(scatter, c * size), shares[c], size)


@part
def shrink(
    scatter: Pointer, rows: float, reach: int, pooled: Pointer, least: Pointer, d: int, size: int
) -> float:
    """Move the scatter of too few rows toward the pooled diagonal. Returns the rows added.

    `reach` is the order of the matrix that those rows alone must estimate.
    """
    enough = max(2 * reach + 4, 3 * reach)
    if rows >= enough:
        return 0.0
    added = (enough - rows) ** 2 / enough
    share, diagonal = added / (added + rows), 1 if size == d else d + 1
    for i in range(size):
        scatter[i] *= 1.0 - share
    for j in range(d):
        scatter[j * diagonal] += share * max(pooled[j * diagonal], least[j])
    return added


@part
def clip_diagonal(scatter: Pointer, floor: Pointer, pooled: Pointer, d: int) -> float:
    """Raise variances to the floor. Returns the log density a row owes to being on it."""
    credit = 0.0
    for j in range(d):
        if scatter[j] < floor[j]:
            lift = 1.0 - max(scatter[j] / floor[j], 0.0)
            credit += 0.5 * lift * (1.0 + math.log(max(pooled[j] / floor[j], 1.0)))
            scatter[j] = floor[j]
    return credit


@part
def clip(
    scatter: Pointer, floor: Pointer, pooled: Pointer, d: int, spare: Pointer, integers: Array
) -> float:
    """The same for eigenvalues, in units of each column's floor. `spare` holds d (d + 5)."""
    units, values = at(spare, d * d), at(spare, d * d + d)
    copy(spare, scatter, d * d)
    for j in range(d):
        units[j] = max(floor[j], _RELATIVE_FLOOR * scatter[j * d + j])
        spare[j * d + j] -= units[j]
    if not math.isnan(cholesky(spare, d)):
        return 0.0
    for j in range(d):
        units[j] = math.sqrt(units[j])
    for i in range(d):
        for j in range(d):
            spare[i * d + j] = scatter[i * d + j] / (units[i] * units[j])
    eigh(spare, values, d, at(values, d), integers)
    credit, dual = 0.0, at(values, d)
    for i in range(d):
        if not values[i] < 1.0:
            break
        axis = at(spare, i * d)
        for j in range(d):
            dual[j], axis[j] = axis[j] / units[j], axis[j] * units[j]
        add_outer(scatter, axis, 1.0 - values[i], d)
        clear(axis, d)
        for j in range(d):
            add_scaled(axis, at(pooled, j * d), dual[j], d)
        usual = inner(axis, dual, d)
        credit += 0.5 * min(1.0 - values[i], 1.0) * (1.0 + math.log(max(usual, 1.0)))
    return credit


@part
def small_sample_penalty(
    rows: float, added: float, reach: int, own: int, d: int, total: float, k: int
) -> float:
    """What a component's likelihood owes to having few rows for its `own` parameters.

    The first term is the small-sample correction of AIC. The second marks a starving component.
    """
    penalty = own * (reach + 2) / max(rows + added - reach - 2, 1.0) if reach else 0.0
    enough = min(2.0 * d + 2.0, max(0.05 * total, d + 2.5), 0.5 * total / k)
    if rows < enough:
        penalty += (5.0 + 0.75 * own) * (1.5 - rows / enough)
    return penalty


@kernel
def regularise(
    scatter: Array,
    shares: Array,
    total: float,
    rule: Array,
    floor: Array,
    ridge: float,
    work: Array,
    integers: Array,
) -> float:
    """Pool, shrink, floor and average the scatter in place, as far as the rule asks.

    That is the whole M-step of EII, VII, EEI, VVI, EEE and VVV. Returns the log-likelihood that
    the result owes to small samples and tied values.

    `floor` is (2, d): each column's least variance, and the least that shrinkage aims at. A
    `ridge` other than NaN is added to each variance in place of both.
    """
    (k, size), d, orientation = scatter.shape, rule[COLUMNS], rule[ORIENTATION]
    own, pooled, least = at(scatter, 0), at(work, 0), at(floor, d)
    shared = rule[VOLUME] == EQUAL and rule[SHAPE] != VARIABLE and orientation != VARIABLE
    pool(pooled, own, shares, size)
    penalty = 0.0
    for c in range(k):
        one, rows, added = at(own, c * size), total * shares[c], 0.0
        if shared:
            copy(one, own if c else pooled, size)
        if shared and c:
            pass
        elif not math.isnan(ridge):
            for j in range(d):
                one[j if size == d else j * d + j] += ridge
        else:
            if not shared:
                added = shrink(one, rows, rule[REACH], pooled, least, d, size)
            if orientation != VARIABLE:
                reach = d if orientation == EQUAL else 1
                shrink(one, total - k + 1.0, reach, pooled, least, d, size)
            if size == d:
                credit = clip_diagonal(one, at(floor, 0), pooled, d)
            else:
                credit = clip(one, at(floor, 0), pooled, d, at(work, size), integers)
            penalty += credit * (total if shared else rows)
        if rule[SHAPE] == IDENTITY and not (shared and c):
            mean = 0.0
            for j in range(d):
                mean += one[j] / d
            for j in range(d):
                one[j] = mean
        if rule[OWN]:
            penalty += small_sample_penalty(rows, added, rule[REACH], rule[OWN], d, total, k)
    return penalty
