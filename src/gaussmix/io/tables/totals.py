"""Rows that sum up other rows. A label only raises the question, and the numbers answer it."""

import re
from collections import Counter, defaultdict

import numpy as np

from gaussmix.io.tables.table import Piece
from gaussmix.kernels.compile import Array

_SUMS = (
    "(?:grand ?|sub|zwischen|gesamt)?(?:totals?|sum|summe|ergebnis)|all|overall|gesamt|insgesamt"
    "|(?:sub)?totale|(?:sub|eind)?totaal|somme|suma|soma|summa|razem|toplam|итого?|всего"
)
_MEANS = "mean|average|avg|mittelwert|moyenne|promedio|среднее"
_UNSPACED = "合计|总计|小计|汇总|合計|總計|総計|小計|集計|합계|소계"
_STATISTICS = (
    r"s\.?d|std?\.? ?(?:dev)?|standard (?:deviation|error)|sem?|cv|var(?:iance)?|median|n|count"
    r"|min(?:imum)?|max(?:imum)?|range"
)
_WORD = r"(?<![^\W_])(?:{})(?![^\W_])"
MEAN = re.compile(_WORD.format(_MEANS) + "|平均值?", re.IGNORECASE)
TOTAL = re.compile(f"{_WORD.format(_SUMS)}|{_UNSPACED}|{MEAN.pattern}", re.IGNORECASE)
STATISTIC = re.compile(_WORD.format(_STATISTICS), re.IGNORECASE)
_MOST_VOTES = 200  # after this many misses, and no total, the labels are just words in the data


def _agreement(row: Array, total: Array, count: Array) -> int:
    """0, unless most of a row's numbers are a run's sums or means, to the digits that are shown.

    Then each sum counts 2, and each mean 1, since an ordinary cell can lie on the mean by chance.
    """
    shown = ~np.isnan(row) & (row != 0)
    row, total, count = row[shown], total[shown], count[shown]
    steps = 10.0 ** -np.arange(7)[:, None]
    exact = np.isclose(np.rint(row / steps) * steps, row, rtol=1e-7, atol=0)
    step, size = np.where(exact, steps, 1e-6).max(axis=0), np.abs(row)
    # The rounding errors of a run's cells add up, and a total may be of the unrounded values.
    sums = np.abs(row - total) <= np.clip(0.51 * step, 0.005 * size, 0.02 * size)
    means = np.abs(row * count - total) < (0.51 * step + 1e-6 * size) * count
    means &= (step < 1).any() | (size >= 100)  # small counts are near their mean all the time
    most = 2 * (sums | means).sum() + sums.any() > len(row)
    return int(most * (2 * sums + means).sum())


def _blocks(rows: Piece) -> dict[int, list[range]]:
    """By column, the stretches of rows that are labelled as totals.

    `SD` and `Max` can be places and people, so they count only in a column that also has `Mean`.
    """
    if not any(map(TOTAL.search, rows.words())):
        return {}
    blocks = defaultdict(list)
    for j, column in enumerate(zip(*rows.cells(), strict=True)):
        texts = {cell for cell in column if isinstance(cell, str)}
        if totals := set(filter(TOTAL.search, texts)):
            described = any(map(MEAN.search, totals))
            labels = totals | set(filter(STATISTIC.search, texts) if described else ())
            edges = np.flatnonzero(np.diff([0, *(cell in labels for cell in column), 0]))
            for start, stop in edges.reshape(-1, 2):
                if totals.intersection(column[start:stop]):
                    blocks[j].append(range(start, stop))
    return blocks


def _run(values: Array) -> Array:
    """Each column's sum, and its count of numbers."""
    present = ~np.isnan(values)
    return np.array([values.sum(axis=0, where=present, dtype=float), present.sum(axis=0)])


class LabelledTotals:
    """Finds totals, piece by piece.

    A column's labels, such as `North Total`, mark totals if two in three are on the sums or means
    of the rows above, or two in three on those of the rows below.
    """

    def __init__(self) -> None:
        self.source: str | None = None
        self.hits: Counter[tuple[int, str]] = Counter()
        self.misses: Counter[tuple[int, str]] = Counter()
        self.agreement: Counter[tuple[int, str]] = Counter()
        self.proven: set[int] = set()  # the columns whose labels mark totals
        self.whole: Array | float = 0.0  # the `_run` of the file's earlier pieces
        self.before: dict[int, Array] = {}  # and of those down to each column's last label

    def _vote(self, j: int, side: str, block: Array, run: Array) -> None:
        agreement = max(_agreement(row, *run) for row in block[:20])
        if run[1].any() and not agreement:
            self.misses[j, side] += 1
        elif run[1].max() > 1:  # any repeated row is the sum of the one before it
            self.hits[j, side] += 1
            self.agreement[j, side] += agreement

    def find(self, rows: Piece, values: Array) -> list[int]:
        """The places of the totals among these rows."""
        if not self.proven and self.misses.total() > _MOST_VOTES:
            return []
        if rows.source != self.source:
            self.source, self.whole, self.before = rows.source, 0.0, {}
        found: set[int] = set()
        whole = self.whole + _run(values)
        for j, blocks in _blocks(rows).items():
            voters = blocks[:_MOST_VOTES]
            starts, stops = [b.start for b in blocks[: _MOST_VOTES + 1]], [b.stop for b in voters]
            ends = zip([0, *stops], [*starts, None], strict=False)
            runs = [_run(values[start:stop]) for start, stop in ends]
            runs[0] += self.whole - self.before.get(j, 0.0)
            self.before[j] = whole - _run(values[blocks[-1].stop :])
            for block, above, below in zip(voters, runs, runs[1:], strict=False):
                self._vote(j, "above", values[block], above)
                self._vote(j, "below", values[block], below)
            for side in (j, "above"), (j, "below"):
                if self.hits[side] >= 2 * self.misses[side] and self.agreement[side] >= 2:
                    self.proven.add(j)
            if j in self.proven:
                found.update(*blocks)
        self.whole = whole
        return sorted(found)


def _first_sum(values: Array) -> int | None:
    """The first row that is exactly the sum of all those above, and larger than any of them."""
    numbers = np.nan_to_num(values.astype(float))
    above, largest = numbers.cumsum(axis=0)[:-1], np.maximum.accumulate(np.abs(numbers))[:-1]
    fits = np.isclose(values[1:], above, rtol=1e-6, atol=0) | np.isnan(values[1:])
    sums = fits.all(axis=1) & (np.abs(numbers[1:]) > largest).any(axis=1)
    return int(sums.argmax()) + 1 if sums.any() else None


def unlabelled_subtotal(values: Array) -> int | None:
    """A row that sums up its group, if the first groups each end with one, or each start with one.

    One such row can be chance, and so can a few among small counts.
    """
    for order in np.arange(len(values)), np.arange(len(values))[::-1]:
        done, found = 0, list[int]()
        while len(found) < 10 and (i := _first_sum(values[order[done:]])) is not None:
            found.append(int(order[done + i]))
            done += i + 1
        if len(found) > 1 and np.count_nonzero(np.nan_to_num(values[order[:done]])) >= 20:
            return min(found)
    return None
