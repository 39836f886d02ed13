"""The report's panels for categories, and for the columns that were left out."""

from dataclasses import dataclass

import numpy as np

from gaussmix.plot.scene import Scene
from gaussmix.profiles import Levels, Numbers, Profile
from gaussmix.reporting.words import percent

_MOST_LEVELS = 5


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


def bars_of(labels: list[int | None], marks: np.ndarray, texts: list[list[str]]) -> tuple[Bar, ...]:
    low, high = np.fmin.reduce(marks, None), np.fmax.reduce(marks, None)
    places = 100 * (marks - low) / (high - low) if high > low else marks * 0 + 50
    each = zip(labels, texts, places, strict=True)
    return tuple(Bar(label, own, at[~np.isnan(at)].round(1).tolist()) for label, own, at in each)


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


def panel(scene: Scene, profile: Profile) -> Panel:
    """`profile` has a row for each of the scene's clusters."""
    labels: list[int | None] = [*scene.clusters, *[None] * (len(scene.clusters) != 1)]
    if not isinstance(profile, Numbers):
        return _of_levels(profile, labels)
    texts = [profile.texts(i, [0.1, 0.5, 0.9]) for i in range(len(labels))]
    return Panel(profile.name, bars=bars_of(labels, profile.quantiles[: len(labels), ::2], texts))
