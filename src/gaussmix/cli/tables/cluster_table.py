"""The table of clusters: as text for the summary, and as numbers for the workbook and JSON."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.profiles import SHARES, Levels, Numbers, Profile

_MOST_LEVELS = 4


def rounded(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def heads(said: Mapping[str, Any]) -> dict[str, list[Any]]:
    """What is known of each cluster as a whole, and then of any rows that are in none."""
    k, present = len(said["weights"]), said["present"]
    lines = {"name": [*said["cluster_names"], ""]} if "cluster_names" in said else {}
    lines["rows"] = [*said["sizes"][:k], sum(said["sizes"][k:]) + said["strays"]]
    lines["share"] = said["shares"]
    if "groups" in said:
        lines |= {"stability": [*said["groups"]["stability"], math.nan]} if k > 1 else {}
    else:
        lines["weight"] = [*said["weights"], said.get("noise_weight", math.nan)]
    if "dof" in said and "merged" not in said:
        lines["dof"] = [*said["dof"], math.nan]
    return {name: [values[label] for label in present] for name, values in lines.items()}


def head_lines(said: Mapping[str, Any]) -> list[list[str]]:
    forms = {"name": ".24", "rows": ",", "weight": ".3f", "dof": ".3g"}
    return [
        [name, *(format(own, forms.get(name, ".0%")) if own == own else "" for own in values)]
        for name, values in heads(said).items()
    ]


def _with_spreads(means: Array, spreads: Array) -> list[str]:
    """Each mean and spread, to two digits of the usual spread."""
    places = 1 - math.floor(math.log10(np.nanmedian(spreads) or spreads[-1] or 1.0))
    form = "{0:z.{2}f} ({1:.{2}f})" if -9 < places < 7 else "{0:.5g} ({1:.2g})"
    pairs = zip(means, spreads, strict=True)
    return [form.format(*pair, max(places, 0)) if np.isfinite(pair).all() else "" for pair in pairs]


def _texts(profile: Numbers) -> tuple[list[str], str]:
    """Each cluster's figure, and what it is."""
    rows = range(len(profile.means) - 1)
    if profile.kind in ("date", "year"):
        return [profile.texts(i, [0.5])[0] for i in rows], "median"
    if profile.kind in ("amount", "share") or profile.sides.any():
        each = (profile.texts(i, [0.5, 0.25, 0.75]) for i in rows)
        return ["{} [{} to {}]".format(*texts) for texts in each], "median [middle half]"
    return _with_spreads(profile.means, profile.spreads)[:-1], "mean (spread)"


def profile_lines(profiles: Sequence[Profile]) -> tuple[list[list[str]], list[str]]:
    """A line for each column or level, and what the figures are."""
    lines, meanings = [], {}
    for profile in profiles:
        if isinstance(profile, Numbers):
            texts, meaning = _texts(profile)
            lines.append([f"{profile.name:.40}", *texts])
            meanings[meaning] = True
            continue
        for i in profile.shown(_MOST_LEVELS):
            shares = ["" if np.isnan(s) else f"{s:.0%}" for s in profile.shares[:-1, i]]
            lines.append([f"{profile.name:.30}: {profile.levels[i]:.24}", *shares])
        meanings["shares"] = True
    return lines, list(meanings)


def figures(profile: Profile) -> Iterator[tuple[Any, ...]]:
    """Each has its level, its name, and a value for each cluster."""
    if isinstance(profile, Levels):
        each = zip(profile.levels, profile.shares[:-1].T, strict=True)
        yield from ((level, "share", *shares) for level, shares in each)
    elif profile.kind == "date":
        yield "", "median", *_texts(profile)[0]
    else:
        yield from [("", "mean", *profile.means[:-1]), ("", "spread", *profile.spreads[:-1])]
        yield "", "median", *profile.quantiles[:-1, SHARES.index(0.5)]


def as_json(profile: Profile, clusters: Sequence[int], k: int) -> dict[str, Any]:
    """With a value for each of k clusters, of which the profile has these."""
    found: dict[str, Any] = {}
    for level, name, *values in figures(profile):
        own = [*map(dict(zip(clusters, values, strict=True)).get, range(k))]
        if name == "share":
            found.setdefault("shares", {})[level] = own
        else:
            found[name] = own
    return found
