"""The report's panels for single columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix.plot.scene import Scene
from gaussmix.portraits import Portraits
from gaussmix.profiles import Levels, Numbers, Profile
from gaussmix.wording import percent

_MOST_LEVELS, _MOST_PANELS, _BARS = 5, 8, 120


@dataclass(frozen=True)
class Bar:
    label: int | None  # None for all rows
    texts: list[str]  # low, typical and high
    places: list[float]  # the same as percentages of the track; empty if there is no value


@dataclass(frozen=True)
class Panel:
    """One column: a bar for each cluster or, for a category, its share at each level."""

    name: str
    note: str = ""
    bars: tuple[Bar, ...] = ()
    levels: tuple[str, ...] = ()
    shares: tuple[tuple[int | None, list[tuple[str, int]]], ...] = ()  # as text, and of 100


def _of_levels(profile: Levels, labels: list[int | None]) -> Panel:
    shown = profile.shown(_MOST_LEVELS) if len(profile.levels) > 2 else [0, 1]
    levels, shares = [profile.levels[i] for i in shown], profile.shares[:, shown]
    if len(shown) < len(profile.levels):
        levels.append(f"{len(profile.levels) - len(shown)} more")
        shares = np.c_[shares, np.delete(profile.shares, shown, axis=1).sum(axis=1)]
    lines = [
        (label, [("empty", 0) if np.isnan(s) else (percent(s), round(100 * s)) for s in own])
        for label, own in zip(labels, shares, strict=False)
    ]
    return Panel(profile.name, levels=tuple(levels), shares=tuple(lines))


def panel(scene: Scene, profile: Profile, j: int | None = None) -> Panel:
    """`profile` has a row for each of the scene's clusters. It may be the model's j-th."""
    labels: list[int | None] = [*scene.clusters, *[None] * (len(scene.clusters) != 1)]
    if not isinstance(profile, Numbers):
        return _of_levels(profile, labels)
    texts = [profile.texts(i, [0.1, 0.5, 0.9]) for i in range(len(labels))]
    marks, logged = profile.quantiles[: len(labels), ::2], j is not None and scene.logged[j]
    marks = marks if j is None else scene.on_fitted_scale(j, marks)
    low, high = np.fmin.reduce(marks, None), np.fmax.reduce(marks, None)
    places = 100 * (marks - low) / (high - low) if high > low else marks * 0 + 50
    each = zip(labels, texts, places, strict=True)
    bars = tuple(Bar(label, own, at[~np.isnan(at)].round(1).tolist()) for label, own, at in each)
    return Panel(profile.name, "bars on a log scale" * bool(logged), bars)


def telling(scene: Scene, portraits: Portraits) -> list[Panel]:
    """The model's columns in which the clusters differ most, but for outcomes."""
    most = min(max(_BARS // (len(scene.clusters) + 1), 4), _MOST_PANELS)
    return [panel(scene, portraits.columns[j], j) for j in portraits.telling[:most]]


@dataclass(frozen=True)
class Outcome:
    """One figure for each cluster, and then for all rows."""

    title: str
    bars: list[tuple[int | None, str, int]]  # a label, the figure, and its length out of 100


def outcomes(scene: Scene, profile: Profile) -> Iterator[Outcome]:
    def bars(values: np.ndarray, text: Callable[[float], str]) -> list[Any]:
        lengths = np.nan_to_num(100 * values / (np.fmax.reduce(np.abs(values)) or 1)).clip(0)
        texts = ["empty" if np.isnan(value) else text(value) for value in values]
        return [*zip([*scene.clusters, None], texts, lengths.round().astype(int), strict=True)]

    if isinstance(profile, Numbers):
        yield Outcome(f"{profile.name}, on average", bars(profile.means, profile.mean_text))
        return
    for i in profile.shown(_MOST_LEVELS):
        yield Outcome(f"{profile.name}: {profile.levels[i]}", bars(profile.shares[:, i], percent))
