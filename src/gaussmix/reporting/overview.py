"""What was found, and how far to trust it."""

from dataclasses import dataclass

import numpy as np

from gaussmix.checks import Array
from gaussmix.grouping.choice import STEADY
from gaussmix.plot.dots import present
from gaussmix.plot.scene import Scene
from gaussmix.portraits import Portraits, called
from gaussmix.wording import count, percent

SURE = 0.8  # the probability from which a row counts as clearly placed


@dataclass(frozen=True)
class Overview:
    headline: str
    points: list[str]


def _clarity(scene: Scene, findings: set[str]) -> str:
    sure, own = scene.weights * (scene.uncertainty <= 1 - SURE), np.array(scene.clusters, int) + 1
    each = np.bincount(scene.labels + 1, sure)[own] / scene.sizes[own]  # the share that is clear
    share = np.average(each, weights=scene.sizes[own])
    placed = f"{percent(share)} of rows clearly belong to one"
    if "no_groups" in findings:
        return "The data has no clear groups, so these are slices of one."
    if round(share, 2) >= 0.7 and findings & {"unstable", "alternative", "overlap"}:
        return f"Take the clusters as one reading of the data. In this one, {placed}."
    if round(share, 2) >= 0.9:
        if each.min() >= 0.8:
            return f"The clusters are distinct: {placed}."
        weakest = called(scene.clusters[each.argmin()], scene.model.cluster_names_)
        return f"The clusters are mostly distinct: {placed}. The least clear is {weakest}."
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
    least = f" The least stable is {called(int(each.argmin()), scene.model.cluster_names_)}."
    least *= bool(each.min() < STEADY)
    return [f"When the rows are resampled, {span} of each cluster stays together.{least}"]


def overview(scene: Scene, findings: set[str]) -> Overview:
    """`findings` are the kinds that the checks found, which the overview must not contradict."""
    n, k, points = len(scene.rows), len(scene.clusters), []
    rows = f"The {count(n)} rows fall" if n > 1 else "The one row falls"
    headline = f"{rows} into {count(k, 'cluster')}."
    if k > 1:
        unclear = "no_groups" in findings
        points += [] if unclear else _steadiness(scene)
        points += [_clarity(scene, findings)] * (not points)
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
    if k > 1 and "no_groups" in findings:
        headline = headline.replace(" fall into", " were cut into")
    elif k > 1 and not np.isnan(least := stabilities(scene).min()):
        steady = "all of them stable" if least >= STEADY else "not all of them stable"
        headline = f"{headline.removesuffix('.')}, {steady}."
    if getattr(scene.mixture, "deconvolved_", False):
        points.append(
            "The ovals and curves are of the true values, so errors spread the rows wider."
        )
    if not scene.weighted and (fitted := getattr(scene.mixture, "n_rows_", n)) != n:
        points.append(
            f"The model was fitted to {count(fitted, 'row')}; this page is about {count(n)}."
        )
    return Overview(headline, points)


@dataclass(frozen=True)
class Card:
    label: int
    rows: int
    share: float
    sentence: str
    stability: float | None


def cards(scene: Scene, portraits: Portraits) -> list[Card]:
    rows, shares = np.bincount(scene.labels + 1), scene.sizes / scene.sizes.sum()
    steady = {c: own for c, own in enumerate(stabilities(scene)) if not np.isnan(own)}
    said = dict(zip(portraits.clusters, portraits.sentences, strict=True))
    return [
        Card(c, int(rows[c + 1]), shares[c + 1], said.get(c, ""), steady.get(c))
        for c in present(scene)
    ]
