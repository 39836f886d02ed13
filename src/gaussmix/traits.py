"""One sentence for each cluster, which tells it from the others, and above all from its nearest.

Conditions on the columns are added one at a time, as in sequential covering: each shuts out rows of
other clusters that the earlier ones let in. So a column that only repeats another adds nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gaussmix.checks import Array
from gaussmix.profiles import Grouped, Levels, Numbers, Profile
from gaussmix.wording import decimals_for, listing, number, percent, quoted, shorten

_ROWS, _ROWS_EACH = 4000, 30  # that conditions are chosen on
_COLUMNS, _BINS, _LEVELS, _CONDITIONS = 24, 20, 12, 3
_MOST = 0.6  # the share of a cluster that must meet all its conditions
_FIRST_WORTH_SAYING, _WORTH_SAYING = 0.2, 0.06  # the least gains of a condition
_COLOURFUL, _SAME_ROWS = 0.4, 0.75  # the lead of a condition by itself; a Jaccard index
_WORDY = 0.03  # the charge for a second bound or level
_NO_COLUMN = "No single column marks it out; it differs in how the columns go together."
Condition = tuple[tuple[int, ...], bool]  # some bins, and whether a row must be in them


class Sentence(NamedTuple):
    text: str
    columns: list[str]  # that it names, the weightiest first


@dataclass(frozen=True, eq=False)
class _Binned:
    """A column whose cells are in a few bins, and the conditions that can be put on those."""

    profile: Profile
    bins: Array  # of the rows; a blank is in the last, which meets no condition
    conditions: list[Condition]
    words: Callable[[tuple[int, ...]], str]
    n_bins: int

    @cached_property
    def members(self) -> Array:
        marks = np.zeros((len(self.conditions), self.n_bins + 1))
        for line, (bins, inside) in zip(marks, self.conditions, strict=True):
            line[:-1] = not inside
            line[list(bins)] = inside
        return marks

    @cached_property
    def charges(self) -> Array:
        """Plain conditions come first."""
        if isinstance(self.profile, Levels):
            return _WORDY * np.array(
                [len(own) - inside / 2 - 0.5 for own, inside in self.conditions]
            )
        each = (own[0] > 0 and own[-1] < self.n_bins - 1 for own, _ in self.conditions)
        return _WORDY * np.array([*each]) * [2 - inside for _, inside in self.conditions]

    def histogram(self, weights: Array) -> Array:
        return np.bincount(self.bins, weights, self.n_bins + 1)

    def shares(self, weights: Array) -> Array:
        """The weight of the rows that meet each condition."""
        return self.members @ self.histogram(weights)

    def met(self, condition: int) -> Array:
        return self.members[condition, self.bins]

    def said(self, condition: int) -> str:
        bins, inside = self.conditions[condition]
        return f"{quoted(self.profile.name)} is {'' if inside else 'not '}{self.words(bins)}"


def _level(profile: Levels, i: int) -> str:
    return "ticked" if i and profile.levels[0] == "not ticked" else shorten(profile.levels[i], 40)


def _of_levels(profile: Levels, codes: Array) -> _Binned:
    shown, n = profile.commonest(_LEVELS), len(profile.levels)
    sides = (True, False) if n > 3 else (True,)
    conditions: list[Condition] = [((i,), inside) for i in shown for inside in sides]
    conditions += [(pair, True) for pair in combinations(shown, 2)]

    def words(bins: tuple[int, ...]) -> str:
        return " or ".join(_level(profile, i) for i in bins)

    return _Binned(profile, np.where(codes >= 0, codes, n).astype(np.intp), conditions, words, n)


def _round_edges(values: Array) -> Array:
    """Quantiles, each rounded about as coarsely as its neighbours lie apart."""
    marks = np.unique(np.quantile(values, np.linspace(0, 1, _BINS + 1), method="nearest"))
    if len(marks) < 2:
        return marks[:0]
    steps = 10.0 ** np.floor(np.log10(np.gradient(marks)))
    steps = steps if (values % 1).any() else steps.clip(1)
    edges = np.unique((marks / steps).round() * steps)
    return edges[(edges > values.min()) & (edges <= values.max())]


def _of_numbers(profile: Numbers, values: Array) -> _Binned:
    seen = values[~np.isnan(values)]
    edges, whole = _round_edges(seen) if len(seen) else seen, not (seen % 1).any()
    n, bins = len(edges) + 1, np.searchsorted(edges, values, "right")
    spans = [tuple(range(a, b + 1)) for a, b in combinations_with_replacement(range(n), 2)]
    conditions = [(span, True) for span in spans]
    conditions += [(span, False) for span in spans if span[0] > 0 and span[-1] < n - 1]

    def words(span: tuple[int, ...]) -> str:
        own = values[np.isin(bins, span) & ~np.isnan(values)]
        if whole and len(own) and own.min() == own.max():
            return profile.text(own[0])
        low = span[0] and profile.bound(edges[span[0] - 1])
        if span[-1] == n - 1:
            return f"{low} or more"
        high = profile.bound(edges[span[-1]] - (whole and bool(low)))
        return f"from {low} to {high}" if low else f"under {high}"

    return _Binned(profile, np.where(np.isnan(values), n, bins), conditions, words, n)


def _best(columns: Sequence[_Binned], own: Array, others: Array) -> tuple[float, _Binned, int]:
    """The condition that keeps most of one cluster and least of the others, and that lead."""

    def scored(column: _Binned) -> tuple[float, _Binned, int]:
        kept = column.shares(own)
        leads = np.where(kept >= _MOST, kept - column.shares(others) - column.charges, -np.inf)
        return leads.max().round(6), column, int(leads.argmax())

    return max(map(scored, columns), key=lambda each: each[0])


def _figures(profile: Profile, pair: list[int], level: int | None) -> tuple[str, str, str]:
    """How a cluster differs from another in one column: in words, and by a figure for each."""
    if isinstance(profile, Levels):
        shares = np.nan_to_num(profile.shares[pair])
        level = int((shares[0] - shares[1]).argmax()) if level is None else level
        own, other = map(percent, shares[:, level])
        return f"is more often {_level(profile, level)}", own, other
    (low, middle, high) = profile.quantiles[pair, ::2].T
    if abs(lead := middle[0] - middle[1]) > (high - low).mean() / 5:
        own, other = (profile.texts(i, [0.5])[0] for i in pair)
        return "is higher" if lead > 0 else "is lower", f"typically {own}", other
    own, other = (" to ".join(profile.texts(i, [0.1, 0.9])) for i in pair)
    return "varies less" if (high - low).argmax() else "varies more", f"mostly {own}", other


def _where(called: Sequence[str], nearest: int) -> str:
    return called[nearest] + ", its nearest" * (len(called) > 2)


def _conditions(columns: list[_Binned], own: Array, others: Array) -> dict[_Binned, int]:
    """Those that shut out the other rows, which have these weights; then any that add colour."""
    found, inside = dict[_Binned, int](), np.ones(len(own))

    def take(column: _Binned, condition: int) -> None:
        found[column] = condition
        inside[:] *= column.met(condition)

    while len(found) < min(_CONDITIONS, len(columns)):
        rest, before = [c for c in columns if c not in found], inside @ (own - others)
        lead, column, condition = _best(rest, own * inside, others * inside)
        if lead < before + (_WORTH_SAYING if found else _FIRST_WORTH_SAYING):
            break
        take(column, condition)
    others, everyone = others / others.sum(), own + others
    alone = [_best([column], own, others) for column in columns if column not in found]
    for lead, column, condition in sorted(alone, key=lambda each: -each[0]):
        met = column.met(condition)
        same = (
            everyone @ (met * old.met(c)) / (everyone @ np.maximum(met, old.met(c)))
            for old, c in found.items()
        )
        marked = lead > _COLOURFUL and own @ (inside * met) >= _MOST
        if marked and 0 < len(found) < _CONDITIONS and max(same) < _SAME_ROWS:
            take(column, condition)
    return found


def _sentence(columns: list[_Binned], rows: Array, pair: list[int], where: str) -> Sentence:
    """`rows` are the weights of a cluster's rows, of its nearest's, and of all the others'."""
    chosen = _conditions(columns, rows[0], rows[1] + rows[2])
    said, ending = {column: column.said(own) for column, own in chosen.items()}, ""
    lead, column, _ = _best(columns, rows[0], rows[1])
    if chosen and (among := _best([*chosen], rows[0], rows[1]))[0] > 0.8 * lead:
        lead, column, _ = among
    if lead > _FIRST_WORTH_SAYING:
        bins, inside = column.conditions[chosen[column]] if column in chosen else ((), False)
        level = bins[0] if inside and len(bins) == 1 else None
        how, own, other = _figures(column.profile, pair, level)
        if column in chosen and (level is not None or isinstance(column.profile, Numbers)):
            twice = said[column].endswith(own.replace("typically", "is"))
            said[column] += f" ({'' if twice else own + ', '}against {other} in {where})"
        else:
            ending = f"{quoted(column.profile.name)} {how} than in {where} ({own} against {other})"
    opening = f"In most of its rows, {listing(said.values())}" * bool(said)
    text = "; ".join(filter(None, [opening, ending])) + "." if said or ending else _NO_COLUMN
    return Sentence(text, [own.profile.name for own in [*chosen, *[column] * bool(ending)]])


def sentences(
    grouped: Grouped, profiles: Sequence[Profile], cells: Array, called: Sequence[str]
) -> list[Sentence]:
    """For each of `grouped`'s clusters, of which there are several. `cells` are the profiles'."""
    k, rng = len(grouped.clusters), np.random.default_rng(0)
    rows = [np.flatnonzero((grouped.labels == c) & (grouped.weights > 0)) for c in grouped.clusters]
    some = np.hstack([rng.permutation(own)[: max(_ROWS // k, _ROWS_EACH)] for own in rows])
    weights = (grouped.labels[some] == np.c_[grouped.clusters]) * grouped.weights[some]
    weights, columns = weights / weights.sum(axis=1, keepdims=True), []
    for j in sorted(np.argsort([-own.contrast for own in profiles], kind="stable")[:_COLUMNS]):
        own, values = profiles[j], np.asarray(cells[some, j], float)
        columns.append(
            _of_levels(own, values) if isinstance(own, Levels) else _of_numbers(own, values)
        )
    roots = np.sqrt([np.hstack([column.histogram(own) for column in columns]) for own in weights])
    # Of clusters with no cell in common, the nearer has the closer means.
    varied = [own for own in profiles if isinstance(own, Numbers) and own.spreads[-1]]
    means = np.nan_to_num([own.means[:-1] / own.spreads[-1] for own in varied]).reshape(-1, k).T
    apart = cdist(roots, roots, "sqeuclidean") + cdist(means, means, "sqeuclidean") / 4
    np.fill_diagonal(apart, np.inf)
    sizes, found = np.sqrt([len(own) for own in rows]), []
    for i, nearest in enumerate(apart.argmin(axis=1)):
        shares = np.where(np.arange(k) == i, 0, sizes)
        each = np.array([weights[i], weights[nearest], (k > 2) * shares @ weights / shares.sum()])
        found.append(_sentence(columns, each, [i, nearest], _where(called, nearest)))
    return found


def of_lines(model: Any, clusters: Sequence[int], called: Sequence[str]) -> list[Sentence]:
    """For a mixture of regressions: whichever differs most, of slopes, height and scatter."""
    names, up = [*model.names], model.response_
    response, found = quoted(names.pop(up)), []
    middle = model.weights_ @ model.means_ / model.weights_.sum()
    spreads = np.sqrt(model.weights_ @ (model.spreads_**2 + (model.means_ - middle) ** 2))
    figures = np.c_[model.coef_, model.lines_at(middle[None])[0], model.sigma_][clusters]
    places = figures * [*2 * np.delete(spreads, up), 1, 2]  # how far each moves the response
    phrases = [("changes by ", f" for each unit of {quoted(name)}") for name in names]
    phrases += [("is ", " at the usual values of the other columns")]
    phrases += [("strays from its line by about ", "")]
    apart = cdist(places, places) + np.diag(np.full(len(places), np.inf))
    for i, nearest in enumerate(apart.argmin(axis=1)):
        j = int(np.abs(places[i] - places[nearest]).argmax())
        ours, theirs = (number(own, decimals_for(abs(own), 3)) for own in figures[[i, nearest], j])
        what = f"{response} {phrases[j][0]}{ours}{phrases[j][1]}"
        found.append(Sentence(f"{what}, against {theirs} in {_where(called, nearest)}.", []))
    return found
