"""What was found, and what sets each cluster apart, in the user's units."""

from dataclasses import dataclass

import numpy as np

from gaussmix.checks import Array
from gaussmix.grouping.choice import STEADY
from gaussmix.plot import style
from gaussmix.plot.dots import present
from gaussmix.plot.scene import Scene
from gaussmix.profiles import Grouped
from gaussmix.reporting.columns import Panel, bars_of, panel
from gaussmix.reporting.groups import gaps
from gaussmix.reporting.words import count, listing, percent, quoted

SURE = 0.8  # the probability from which a row counts as clearly placed
_TRAITS = 3
_BARS = 120  # in the comparison, over all its columns


class Ranges:
    """The 10th, 50th and 90th percentiles of a column, which are values that rows really have."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._labels = scene, scene.labels[scene.sample]
        self._sorted: dict[int, tuple[Array, Array, Array]] = {}
        self._decimals: dict[int, int] = {}

    def _column(self, j: int) -> tuple[Array, Array, Array]:
        """A column's values in order, with their labels and weights."""
        if j not in self._sorted:
            values = self._scene.rows[self._scene.sample, j].astype(float)
            order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
            self._sorted[j] = values[order], self._labels[order], self._scene.sample_weights[order]
        return self._sorted[j]

    def of(self, j: int, label: int | None = None, others: bool = False) -> Array:
        """For all rows, one cluster, or the rows of the `others`. NaN if those have no values."""
        values, labels, weights = self._column(j)
        if label is not None:
            own = (labels != label) & (labels >= 0) if others else labels == label
            values, weights = values[own], weights[own]
        if not len(values):
            return np.full(3, np.nan)
        below = np.cumsum(weights)
        return values[np.searchsorted(below, np.array([0.1, 0.5, 0.9]) * below[-1])]

    def _places(self, j: int) -> int:
        """Decimals enough for the narrowest cluster, and no more than the column is recorded to."""
        if j not in self._decimals:
            values = self._column(j)[0]
            spans = [np.ptp(self.of(j, label)) for label in self._scene.clusters]
            span = min((span for span in spans if span > 0), default=np.abs(values).max() / 1e4)
            if self._scene.logged[j]:  # where small amounts matter as much as large ones
                span = min(span, values[values > 0].min(initial=np.inf))
            most = max(style.decimals_for(span / 3, 2), 0)
            exact = (p for p in range(most) if np.allclose(values.round(p), values, 2e-7, 0))
            self._decimals[j] = next(exact, most)
        return self._decimals[j]

    def texts(self, j: int, marks: Array) -> list[str]:
        if np.isnan(marks).any():
            return ["empty"] * len(marks)
        if self._scene.schema and (column := self._scene.schema.columns[j]).coded:
            return [style.shorten(str(column.levels[int(mark)]), 30) for mark in marks]
        largest, places = np.abs(self.of(j)).max(), self._places(j)
        # Amounts that span several powers of ten need no cents on their thousands.
        each = [max(style.decimals_for(abs(mark), 3), 0) for mark in marks]
        each = np.minimum(each, places).tolist() if self._scene.logged[j] else [places] * len(marks)
        return [style.number(*pair, largest, zeros=True) for pair in zip(marks, each, strict=True)]


@dataclass(frozen=True)
class Overview:
    headline: str
    points: list[str]


def clear_shares(scene: Scene) -> Array:
    """The share of each cluster that clearly belongs to it."""
    sure, own = scene.weights * (scene.uncertainty <= 1 - SURE), np.array(scene.clusters, int) + 1
    return np.bincount(scene.labels + 1, sure)[own] / scene.sizes[own]


def _clarity(scene: Scene, findings: set[str]) -> str:
    each = clear_shares(scene)
    share = np.average(each, weights=scene.sizes[1:][scene.clusters])
    placed = f"{percent(share)} of rows clearly belong to one"
    if "no_groups" in findings:
        return "The data has no clear groups, so these are slices of one."
    if round(share, 2) >= 0.7 and findings & {"unstable", "alternative", "overlap"}:
        return f"Take the clusters as one reading of the data. In this one, {placed}."
    clear, splits = gaps(scene.model) if scene.has_tree else (0, 0)
    if round(share, 2) >= 0.7 and clear < splits:
        return (
            f"{'Some' if clear else 'The'} clusters shade into each other, with no gap: {placed}."
        )
    if round(share, 2) >= 0.9:
        if each.min() >= 0.8:
            return f"The clusters are distinct: {placed}."
        weakest = scene.clusters[each.argmin()]
        return f"The clusters are mostly distinct: {placed}. Cluster {weakest} is the least clear."
    if round(share, 2) >= 0.7:
        return f"The clusters overlap at their edges: {placed}."
    return f"The clusters overlap heavily, so take them as tendencies: only {placed}."


def stabilities(scene: Scene) -> Array:
    """Each cluster's, or NaN if the model does not know it."""
    return getattr(scene.model, "stability_", np.full(scene.n_clusters, np.nan))


def _steadiness(scene: Scene) -> list[str]:
    if np.isnan(each := stabilities(scene)).any():
        return []
    low, high = percent(each.min()), percent(each.max())
    span = low if low == high else f"{low} to {high}"
    least = f" Cluster {each.argmin()} is the least stable." if each.min() < STEADY else ""
    return [f"When the rows are resampled, {span} of each cluster stays together.{least}"]


def overview(scene: Scene, findings: set[str]) -> Overview:
    """`findings` are the kinds that the checks found, which the overview must not contradict."""
    n, k, points = len(scene.rows), len(scene.clusters), []
    rows = f"The {count(n)} rows fall" if n > 1 else "The one row falls"
    headline = f"{rows} into {count(k, 'cluster')}."
    if k > 1:
        points += [*_steadiness(scene), _clarity(scene, findings)]
        contrast = scene.contrast
        best = contrast.importance[contrast.ranked[0]]
        strong = scene.layout.sources[contrast.importance >= best / 2]
        if len(top := [j for j in scene.telling[:3] if j in strong]) < len(scene.telling):
            points.append(f"They differ most in {listing([quoted(scene.names[j]) for j in top])}.")
    elif scene.has_tree and not scene.model.has_groups_:
        headline = f"The {count(n, 'row')} show no clear groups."
        points.append("They vary, but smoothly, with no separate kinds of row.")
        if steadiest := scene.model.steadiest_:
            points.append(f"If you need segments all the same, {steadiest} would be the steadiest.")
    elif scene.n_clusters == 1:
        points.append("The model treats them as one group, with no separate kinds of row.")
    if noise := int(np.count_nonzero(scene.labels < 0)):
        share = percent(scene.sizes[0] / scene.sizes.sum())
        lie = "lies" if noise == 1 else "lie"
        if k > 1 or not scene.has_tree:
            headline = f"Of {count(n, 'row')}, {count(n - noise)} fall into {count(k, 'cluster')}."
        points.append(f"{count(noise, 'row')} ({share}) {lie} far from every cluster.")
    if k > 1 and not np.isnan(least := stabilities(scene).min()):
        steady = "all of them stable" if least >= STEADY else "not all of them stable"
        headline = f"{headline.removesuffix('.')}, {steady}."
    if not scene.weighted and (fitted := getattr(scene.mixture, "n_rows_", n)) != n:
        points.append(
            f"The model was fitted to {count(fitted, 'row')}; this page is about {count(n)}."
        )
    return Overview(headline, points)


@dataclass(frozen=True)
class Trait:
    name: str
    word: str
    own: list[str]  # low, typical and high
    others: list[str]
    level: str = ""  # of a category, whose `own` and `others` are then its shares


@dataclass(frozen=True)
class Portrait:
    label: int
    rows: int
    share: float
    traits: list[Trait]
    stability: float | None


def _level_trait(scene: Scene, label: int, j: int) -> Trait:
    """The level that the cluster has most in excess of the others."""
    assert scene.schema is not None
    column, sides = scene.schema.columns[j], np.where(scene.labels < 0, -1, scene.labels == label)
    found = Grouped(sides, scene.weights, [1, 0]).levels(
        column.name, "", column.levels, scene.rows[:, j]
    )
    own, others = np.nan_to_num(found.shares[:2])
    best = (own - others).argmax()
    return Trait(
        column.name, "level", [percent(own[best])], [percent(others[best])], found.levels[best]
    )


def _trait(scene: Scene, ranges: Ranges, label: int, j: int, word: str) -> Trait:
    if j in scene.layout.coded:
        return _level_trait(scene, label, j)
    own, others = ranges.of(j, label), ranges.of(j, label, others=True)
    # "High" must agree with the two typical values that are printed beside it.
    lead = (own[1] - others[1]) * (1 if word == "high" else -1)
    if word in ("high", "low") and not lead > min(np.ptp(own), np.ptp(others)) / 5:
        word = f"often {word}" if own[0] <= others[0] or own[2] >= others[2] else "mid-range"
    return Trait(scene.names[j], word, ranges.texts(j, own), ranges.texts(j, others))


def portraits(scene: Scene, ranges: Ranges) -> list[Portrait]:
    found, rows = [], np.bincount(scene.labels + 1)
    for i, label in enumerate(present(scene)):
        marked: dict[int, str] = {}
        for j, word in scene.contrast.traits(i, 10 * _TRAITS) if label >= 0 else []:
            marked.setdefault(scene.layout.sources[j], word)
        # The last place goes to a category, if one marks the cluster, since it is easy to act on.
        chosen = [*marked][:_TRAITS]
        if scene.layout.coded.isdisjoint(chosen):
            chosen[_TRAITS - 1 :] = [j for j in marked if j in scene.layout.coded][:1] or chosen[
                _TRAITS - 1 :
            ]
        traits = [_trait(scene, ranges, label, j, marked[j]) for j in chosen]
        traits.sort(key=lambda trait: trait.word == "mid-range")  # extremes say more
        share = scene.sizes[label + 1] / scene.sizes.sum()
        stability = stabilities(scene)[label] if label >= 0 else np.nan
        known = None if np.isnan(stability) else stability
        found.append(Portrait(label, int(rows[label + 1]), share, traits, known))
    return found


@dataclass(frozen=True)
class Comparison:
    panels: list[Panel]
    hidden: int  # columns that vary, but have no panel


def comparison(scene: Scene, ranges: Ranges) -> Comparison:
    labels: list[int | None] = [*scene.clusters, *[None] * (len(present(scene)) > 1)] or [None]
    panels = []
    for j in scene.telling[: min(max(_BARS // len(labels), 4), 12)]:
        if scene.schema and ((column := scene.schema.columns[j]).coded or column.censored):
            panels.append(panel(scene, scene.grouped.of_column(scene.schema, scene.cells, j)))
            continue
        values = np.array([ranges.of(j, label) for label in labels])
        bars = bars_of(
            labels, scene.on_fitted_scale(j, values), [ranges.texts(j, v) for v in values]
        )
        panels.append(Panel(scene.names[j], "bars on a log scale" * bool(scene.logged[j]), bars))
    return Comparison(panels, len(scene.telling) - len(panels))
