"""The summary's table of clusters, from their rows, for a model with a schema."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.profiles import SHARES, Levels, Numbers, Profile

_MOST_LEVELS = 4


def rounded(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def with_spreads(means: Array, spreads: Array, log: bool = False) -> list[str]:
    """Each mean and spread, to two digits of the usual spread. Logarithms are turned back."""
    pairs = zip(means, spreads, strict=True)
    if log:
        return [f"{rounded(math.exp(m))} (x{math.exp(min(s, 700)):.2f})" for m, s in pairs]
    places = 1 - math.floor(math.log10(np.nanmedian(spreads) or spreads[-1] or 1.0))
    form = "{0:z.{2}f} ({1:.{2}f})" if -9 < places < 7 else "{0:.5g} ({1:.2g})"
    return [form.format(*pair, max(places, 0)) if pair[1] >= 0 else "" for pair in pairs]


def _figures(profile: Numbers) -> tuple[list[str], str]:
    """Each cluster's figure, and what it is."""
    rows = range(len(profile.means) - 1)
    if profile.kind in ("date", "year"):
        return [profile.texts(i, [0.5])[0] for i in rows], "median"
    if profile.kind in ("amount", "share") or profile.sides.any():
        each = (profile.texts(i, [0.5, 0.25, 0.75]) for i in rows)
        return ["{} [{} to {}]".format(*texts) for texts in each], "median [middle half]"
    return with_spreads(profile.means, profile.spreads)[:-1], "mean (standard deviation)"


def telling(profiles: Sequence[Profile], most: int) -> list[Profile]:
    """Those in which the clusters differ most, in their own order."""

    def contrast(profile: Profile) -> float:
        if isinstance(profile, Levels):
            return float(np.nan_to_num(profile.shares[:-1]).std(axis=0).sum())
        return float(np.nan_to_num(profile.means[:-1].std() / (profile.spreads[-1] or np.inf)))

    order = np.argsort([-contrast(profile) for profile in profiles], kind="stable")
    return [profiles[i] for i in sorted(order[:most])]


def profile_lines(profiles: Sequence[Profile]) -> tuple[list[list[str]], list[str]]:
    """A line for each column or level, and what the figures are."""
    lines, meanings = [], {}
    for profile in profiles:
        if isinstance(profile, Numbers):
            figures, meaning = _figures(profile)
            lines.append([f"{profile.name:.40}", *figures])
            meanings[meaning] = True
            continue
        for i in profile.shown(_MOST_LEVELS):
            shares = ["" if np.isnan(s) else f"{s:.0%}" for s in profile.shares[:-1, i]]
            lines.append([f"{profile.name:.30}: {profile.levels[i]:.24}", *shares])
        meanings["shares of the rows"] = True
    return lines, list(meanings)


def as_json(profiles: Sequence[Profile]) -> dict[str, Any]:
    """By column, with a value for each cluster."""

    def fields(profile: Profile) -> dict[str, Any]:
        if isinstance(profile, Levels):
            return {"shares": dict(zip(profile.levels, profile.shares[:-1].T, strict=True))}
        if profile.kind == "date":
            return {"median": _figures(profile)[0]}
        medians = profile.quantiles[:-1, SHARES.index(0.5)]
        return {"mean": profile.means[:-1], "spread": profile.spreads[:-1], "median": medians}

    return {profile.name: fields(profile) for profile in profiles}


def moments(profiles: Sequence[Profile]) -> dict[str, Any]:
    """`means` and `spreads`, with a row for each cluster. A category has none."""
    each = [
        (p.means, p.spreads) if isinstance(p, Numbers) else np.full((2, len(p.shares)), np.nan)
        for p in profiles
    ]
    means, spreads = np.array(each).transpose(1, 2, 0)[:, :-1]
    return {"means": means, "spreads": spreads}
