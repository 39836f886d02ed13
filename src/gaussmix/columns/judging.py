"""From what one column holds to its place in the schema."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.columns import cells, codes, kinds, levels, reasons
from gaussmix.columns.hints import Hints, among
from gaussmix.columns.tally import Tally
from gaussmix.columns.vocabulary import NO_NUMBER, TICKS, UNDETECTED, Name
from gaussmix.data.schema import Column
from gaussmix.limits import CATEGORY_LEVELS

_MOST_ANSWERS = 12
_LETTERED = re.compile(r"\d+(?![UJ])([A-Za-z]{1,2})")


class Verdict(NamedTuple):
    columns: list[Column]  # none if it is left out, and several for a select-all list
    grounds: str
    reason: str = ""  # why it is left out


def left_out(reason: str, grounds: str = "") -> Verdict:
    return Verdict([], grounds, reason)


_EMPTY, _CONSTANT = left_out("empty", "it has no value"), left_out("constant", "it has one value")


class Judge:
    """Of one column. Unless it is `doubted`, it is left out only if it is of no use."""

    def __init__(self, name: str, hints: Hints, doubted: bool) -> None:
        self.name, self.hints, self.doubted = Name(name), hints, doubted
        self.role, own = hints.roles.get(name, hints.rest), hints.own_missing.get(name, ())
        self.draft = Column(name, "measurement", role=self.role, missing=own)
        self.missing, self.kind = (*hints.missing, *own), hints.kinds.get(name, "auto")
        # Whether it is used as plain numbers, whatever it holds.
        asked = hints.plain and self.role == hints.rest and not doubted
        self.forced = asked or self.role in ("weight", "error")
        if self.forced or self.role == "response":
            self.kind = "measurement"
        self._wants_no_answers = doubted and self.role == "modelled" and not hints.informing

    def verdict(self, tally: Tally) -> Verdict:
        blanks = {*map(cells.key, self.missing)}
        words = {cells.key(word): size for word, size in levels.merged(tally.words).items()}
        words = {key: size for key, size in words.items() if key not in blanks}
        typed = not (tally.words or tally.numerals or self.role == "label")
        if typed or self.kind not in ("auto", "rating", "category", "yes/no"):
            return self._of_numbers(tally, words)
        spelled = {cell: n for cell, n in tally.spellings.items() if cells.key(cell) not in blanks}
        draft, sizes = levels.without_markers(self.draft, spelled, tally, self.hints)
        if self.role == "label":
            classes = [levels.of_words(draft, sizes, tally, "category")]
            return Verdict(classes, "classes") if sizes else _EMPTY
        if self.kind == "auto" and (options := levels.as_options(draft, sizes, tally)):
            return Verdict(options, "lists of options, which come together in many ways")
        if (self.kind in ("category", "yes/no") and words) or self._is_worded(tally, words, sizes):
            return self._of_words(draft, sizes, tally) if sizes else _EMPTY
        return self._of_numbers(tally, words)

    def _is_worded(self, tally: Tally, words: dict[str, float], sizes: dict[Any, float]) -> bool:
        """Whether it holds levels, and not numbers with a stray word that is to be reported."""
        strays = {key: size for key, size in words.items() if key not in NO_NUMBER}
        if not (count := tally.numbers.total + tally.limits):
            return bool(words)
        few = len(tally.numerals) + len(tally.typed) + len(strays) <= _MOST_ANSWERS
        # Classes such as 7B and 8D, or terms such as 3m and 14d, have no flags and no units.
        ends = {cell: m[1] for cell in tally.numerals if (m := _LETTERED.fullmatch(cell))}
        lettered = (
            len({*ends.values()}) > 1 and 2 * sum(map(tally.numerals.__getitem__, ends)) > count
        )
        if lettered and (few or all(map(str.isupper, ends.values()))):
            return True
        if few:
            size = sum(n for key, n in strays.items() if not UNDETECTED.fullmatch(key))
            only_limits = count < 1.001 * tally.limits and len(tally.numerals) > 1
            scale = strays and levels.scale_of(levels.merged(sizes))
            if only_limits or scale or (tally.is_repeated(size) and size >= 0.02 * tally.total):
                return True  # as are `3`, `4`, `5+`, and `<=50K`, `>50K`
        size = sum(n for key, n in strays.items() if not (codes.is_limit(key) or cells.number(key)))
        size += tally.unread - tally.words.total()
        # Keys can have letters or leading zeros, which numbers do not.
        padded = any(len(cell) > 2 and cell[0] == "0" for cell in tally.numerals)
        keys = (padded and all(map(str.isdecimal, tally.numerals))) or (size and self.name.is_key)
        keys = keys and self.doubted and len(tally.numerals) > _MOST_ANSWERS
        return bool(keys) or size > count / (4 if len(strays) > _MOST_ANSWERS else 1)

    def _of_one_value(self, column: Column, level: Any, size: float, tally: Tally) -> Verdict:
        if box := levels.as_tick_box(self.draft, level, size, tally):
            return Verdict([box], "a tick box: one value, or nothing for no")
        kept = Verdict([column], "one value, so any other is odd")
        return kept if self.hints.constants else _CONSTANT

    def _of_words(self, draft: Column, sizes: dict[Any, float], tally: Tally) -> Verdict:
        reason = reasons.in_words(self.name, each := levels.merged(sizes), tally, self.doubted)
        if self._wants_no_answers:
            reason = reason or reasons.as_answer_key(self.name, len(each), sum(each.values()))
        if reason:
            return left_out(*reason)
        column = levels.of_words(draft, sizes, tally, self.kind)
        if len(each) > 1 and {cells.key(level, True) for level in each} <= TICKS:
            each = {max(each, key=each.__getitem__): sum(each.values())}
            column = replace(column, levels=tuple(each), sizes=tuple(each.values()), rare=())
        if len(each) == 1:
            return self._of_one_value(column, column.levels[0], column.sizes[0], tally)
        return Verdict([column], "words in an order" if column.kind == "rating" else "words")

    def _reason(self, firsts: Array, low: float, high: float) -> reasons.Reason | None:
        unnamed, given = self.draft.name in self.hints.unnamed, self.role == "predictor"
        if not self.doubted:
            return None
        return reasons.in_numbers(self.name, firsts, low, high, unnamed, given)

    def _of_numbers(self, tally: Tally, words: dict[str, float]) -> Verdict:
        (unit, decimal), _ = (tally.styles.most_common(1) or [(("", "."), 0)])[0]
        column = replace(self.draft, unit=unit, decimal=decimal, censored=tally.limits > 0)
        if not len(numbers := (numbers := tally.numbers)[~among(numbers.values, self.missing)]):
            if words.keys() - NO_NUMBER == {"true", "false"}:
                column = replace(column, high=1.0, words=(("false", 0.0, 0), ("true", 1.0, 0)))
            # A word where numbers were asked for is reported later, with its row.
            return Verdict([column], "") if words.keys() - NO_NUMBER or self.forced else _EMPTY
        if self.role != "weight":
            column, numbers = codes.with_codes(column, numbers, tally, self.hints.real)
            column, numbers = codes.with_words(column, numbers, words)
        low, high = numbers.values[[0, -1]].tolist()
        if len(numbers) == 1 and not self.forced:
            column = replace(column, low=low, high=high)
            return self._of_one_value(column, low, numbers.total, tally)
        reason = self.doubted and reasons.as_time_of_day(self.name, unit, numbers)
        if not (unit or tally.declared):
            firsts = tally.firsts[~among(tally.firsts, (*column.codes, *self.missing))]
            reason = self._reason(firsts, low, high)
            if self._wants_no_answers and numbers.step == 1 and high - low <= 100:
                reason = reason or reasons.as_answer_key(self.name, len(numbers), numbers.total)
            if self.hints.informing and reason and reason[0] == "date":
                # A year or a month can be guessed, but most numbers are no such date as 20240131.
                reason = None
                column = replace(column, role=self.role if high < 1e4 else "predictor")
        kind, grounds = self.kind, "as you said"
        if kind == "auto" and tally.declared:
            kind, grounds = next(iter(tally.declared)), "by its type"
            reason = reasons.TOO_MANY if len(numbers) > CATEGORY_LEVELS else None
        if reason:
            return left_out(*reason)
        if kind == "auto":
            kind, grounds = kinds.kind_of_numbers(self.name, numbers, column.censored)
        column = kinds.of_numbers(column, numbers, kind)
        guessed = kind == "category" != self.kind
        return Verdict([levels.pooled(column) if guessed else column], grounds)

    def by_range(self, firsts: Array, low: float, high: float) -> Verdict:
        """A quick verdict on one of many measurements."""
        if not (low < high or self.forced):
            return _CONSTANT if low == high else _EMPTY
        if reason := self._reason(firsts, low, high):
            return left_out(*reason)
        whole = not (np.nansum(firsts % 1) or low % 1 or high % 1)
        column = replace(self.draft, low=low, high=high, step=float(whole))
        if self.hints.plain and self.doubted and not ((firsts > low) & (firsts < high)).any():
            column = replace(column, kind="yes/no", levels=(low, high))
        return Verdict([column if low <= high else self.draft], "one of many columns of numbers")
