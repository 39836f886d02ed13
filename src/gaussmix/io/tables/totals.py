"""Rows that sum up other rows. A label only raises the question, and the numbers answer it."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from gaussmix.checks import Array
from gaussmix.columns.chunks import Chunk
from gaussmix.io.tables.table import Piece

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
_MOST_ROWS = 12  # of totals and statistics together
_TRIES = 4  # for each row: a sum or a mean, of its own run or of all
_PROOF = np.log(300)  # the odds that chance must be against, and ten times more for each miss


def _run(values: Array) -> Array:
    """Each column's count of numbers, their sum, and the sum of their squares."""
    present, values = ~np.isnan(values), np.nan_to_num(values.astype(float)).clip(-1e100, 1e100)
    return np.array([present.sum(0), values.sum(0), np.einsum("ij,ij->j", values, values)])


def _evidence(row: Array, run: Array, usual: Array) -> float | None:
    """None, unless a row's numbers are a run's sums or means, to the digits that are shown. Then
    it is the log of the odds against the same in a row like those whose `_run` is `usual`."""
    shown = ~np.isnan(row) & (row != 0) & (run[0] > 0)
    row, (count, total, _), (n, first, second) = row[shown], run[:, shown], usual[:, shown]
    steps = 10.0 ** -np.arange(7)[:, None]
    exact = np.isclose(np.rint(row / steps) * steps, row, rtol=1e-7, atol=0)
    step, size, mean = np.where(exact, steps, 1e-6).max(axis=0), np.abs(row), total / count
    # The rounding errors of a run's cells add up, and a total may be of the unrounded values.
    slack = np.clip(0.51 * step, 0.005 * size, 0.02 * size)
    sums, means = np.abs(row - total) <= slack, np.abs(row - mean) < 0.51 * step + 1e-6 * size
    # A sum is told from a row by its size. In a column that hardly varies, any row is the mean.
    spread = np.sqrt(np.maximum(second / n - (first / n) ** 2, 0.0)) + step * (0.5 * sums + 1e-9)
    reach, target = np.maximum(slack * sums, 0.51 * step), np.where(sums, total, mean) - first / n
    chances = (ndtr((target + reach) / spread) - ndtr((target - reach) / spread)).clip(1e-4, 1.0)
    # Most must fit. But beside a sum that no row could be, the other cells may be ratios.
    certain = (sums & (count > 8) & (chances <= 1e-4) & (np.abs(row - total) <= step)).any()
    if not certain and 2 * (sums | means).sum() + sums.any() <= len(row):
        return None
    ways = math.comb(len(row), int((sums | means).sum()))
    return float(-np.log(chances[sums | means]).sum()) - math.log(ways)


def _blocks(rows: Piece) -> Iterator[tuple[int, Sequence[Any], list[range]]]:
    """For each column that has any, its cells and the stretches that are labelled as totals.

    `SD` and `Max` can be places and people, so they count only in a column that also has `Mean`.
    """
    labelled = any(map(TOTAL.search, rows.words()))
    for j, column in enumerate(zip(*rows.cells(), strict=True) if labelled else ()):
        texts = {cell for cell in column if isinstance(cell, str)}
        if totals := set(filter(TOTAL.search, texts)):
            described = any(map(MEAN.search, totals))
            labels = totals | set(filter(STATISTIC.search, texts) if described else ())
            edges = np.flatnonzero(np.diff([0, *(cell in labels for cell in column), 0]))
            each = (range(start, stop) for start, stop in edges.reshape(-1, 2).tolist())
            yield j, column, [b for b in each if totals.intersection(column[b.start : b.stop])]


class Totals:
    """Finds totals, piece by piece.

    A column's labels, such as `North Total`, mark totals if two in three are on the sums or means
    of the rows above, or of those below, and chance would not have that.
    """

    def __init__(self) -> None:
        self.source: str | None = None
        self.names: list[str] = []  # of the columns of numbers
        # By column and side: the hits, the misses and the evidence.
        self.votes: dict[tuple[int, int], Array] = defaultdict(lambda: np.zeros(3))
        self.proven: set[int] = set()  # the columns whose labels mark totals
        self.labels: set[str] = set()  # those of rows that have added up
        self.whole: Array | float = 0.0  # the `_run` of the file's earlier rows of data
        self.before: dict[int, Array] = {}  # and of those down to each column's last label
        self.last: tuple[Piece, int, Array] | None = None  # row of data: its place and numbers

    def _among(self, j: int, cells: Sequence[Any], blocks: list[range], values: Array) -> list[int]:
        ends = zip([0, *(b.stop for b in blocks)], [*(b.start for b in blocks), None], strict=True)
        runs = [_run(values[start:stop]) for start, stop in ends]
        wholes = self.whole + np.cumsum(runs, axis=0)
        runs[0] = runs[0] + self.whole - self.before.get(j, 0.0)
        self.before[j], found = wholes[-2], list[int]()
        for block, above, below, whole in zip(blocks, runs, runs[1:], wholes, strict=False):
            if j not in self.proven and min(self.votes[j, 0][1], self.votes[j, 1][1]) > _MOST_VOTES:
                return []
            rows, adds_up = values[block if len(block) <= _MOST_ROWS else []], False
            labels = [cells[i] for i in block]
            for side, own in enumerate([(above, whole), (below,)]):
                odds = (_evidence(row, run, wholes[-1]) for run in own for row in rows)
                # A label that comes twice in a row is an answer.
                each = [e for e in odds if e is not None and len({*labels}) == len(labels)]
                evidence = max(each, default=0.0) - np.log(_TRIES * len(block))
                self.votes[j, side] += [1, 0, evidence] if each else [0, own[0][0].any(), 0]
                adds_up |= bool(each)
            self.labels.update(labels if adds_up else ())
            # One that is out of date still counts, if its label is one of theirs or its group's.
            group = TOTAL.sub("", labels[0]).strip(" :-") in ("", str(cells[block.start - 1]))
            if adds_up or (len(block) <= 2 and (group or labels[0] in self.labels)):
                found += block
        for hits, misses, evidence in self.votes[j, 0], self.votes[j, 1]:
            if hits >= 2 * misses and evidence >= _PROOF + misses * np.log(10):
                self.proven.add(j)
        return found if j in self.proven else []

    def find(self, rows: Piece, chunk: Chunk) -> list[int]:
        """The places of the totals among these rows."""
        if rows.source != self.source:
            self.source, self.whole, self.before = rows.source, 0.0, {}
            texts = {*chunk.frame} - chunk.numeric
            worded = {name for name in texts if np.isnan(chunk[name].values).mean() >= 0.5}
            self.names = [name for name in chunk.frame if name not in worded]
        if not self.names:
            return []
        values, found = chunk.matrix(self.names), set[int]()
        if self.proven or sum(own[1] for own in self.votes.values()) <= _MOST_VOTES:
            for j, column, blocks in _blocks(rows):
                found.update(self._among(j, column, blocks, values))
        if len(kept := np.delete(np.arange(len(rows)), [*found])):
            self.whole = self.whole + _run(values[kept] if found else values)
            self.last = rows, kept[-1], values[kept[-1]]
        return sorted(found)

    def refuse_unlabelled(self, head: Chunk, names: Collection[str], footer: bool) -> None:
        """Stop at a row that may well be totals, where no label settles it, by these columns."""
        if not (kept := [i for i, name in enumerate(self.names) if name in names]) or not self.last:
            return
        firsts = head.matrix([self.names[i] for i in kept])[:20_000]
        if (i := _unlabelled_subtotal(firsts)) is not None:
            raise ValueError(
                f"{head.source}, row {head.frame.index[i]} is the sum of the rows beside it, and "
                "so are later rows; delete these subtotals, label them as Total, or keep them with "
                "--skip-footer 0."
            )
        rows, place, last = self.last[0], self.last[1], self.last[2][kept]
        count, total, squares = np.asarray(self.whole)[:, kept]
        shown = ~np.isnan(last) & (last != 0)
        # With a label, it is enough that it is near their size or past it, as when it is stale.
        labelled = any(TOTAL.search(str(cell)) for cell in rows.cells(slice(place, place + 1))[0])
        large = (np.abs(last) >= 0.5 * np.abs(total - last)) & (last * last >= 0.75 * squares)
        sums = (large if labelled else np.isclose(2 * last, total, 1e-6, 0)) & (count > 8)
        # Or that it is the only labelled row, and adds up, though chance might have that.
        lone = not self.proven and [1, 0] in (own[:2].tolist() for own in self.votes.values())
        likely = (lone or sums[shown].any()) if labelled else sums[shown].all()
        if footer and shown.any() and likely:
            raise ValueError(
                f"{rows.where(place)} may hold the totals of the rows above; leave it out "
                "with --skip-footer 1, or keep it with --skip-footer 0."
            )


def _first_sum(values: Array) -> int | None:
    """The first row that is exactly the sum of all those above, and larger than any of them."""
    numbers = np.nan_to_num(values.astype(float))
    above, largest = numbers.cumsum(axis=0)[:-1], np.maximum.accumulate(np.abs(numbers))[:-1]
    fits = np.isclose(values[1:], above, rtol=1e-6, atol=0) | np.isnan(values[1:])
    sums = fits.all(axis=1) & (np.abs(numbers[1:]) > largest).any(axis=1)
    return int(sums.argmax()) + 1 if sums.any() else None


def _unlabelled_subtotal(values: Array) -> int | None:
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
