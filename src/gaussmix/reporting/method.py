"""Why this number of clusters, and how the fit was made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix import wording
from gaussmix.data.schema import KINDS, Schema
from gaussmix.model.parts.structures import structure
from gaussmix.plot.curves import CRITERIA
from gaussmix.plot.figures import compares_counts
from gaussmix.plot.scene import Scene
from gaussmix.plot.shapes import owners
from gaussmix.wording import by_value, count, listing, percent, quoted

_BALANCE = "A score weighs how well each fits against how complicated it is"
_PLURALS = {kind: f"{kind.capitalize()}s" for kind in KINDS}
_PLURALS |= {"category": "Categories", "yes/no": "Yes or no"}
_TOSS_UP = 2  # points
_SCORES = {"cv": "Each was scored on rows that it had not seen"}


@dataclass(frozen=True)
class Choice:
    question: str
    paragraphs: list[str]
    noun: str
    scores: list[tuple[int, str]]
    caveat: str  # for the summary, if the comparison does not settle the number


def _margin(gap: float, runner_up: str) -> str:
    """In the spirit of Kass and Raftery's (1995) scale for a difference in BIC."""
    behind = f"the runner-up, with {runner_up}, is {_points(gap)} points behind"
    if gap < _TOSS_UP:
        return f"It is a toss-up: {behind}, and just as good an answer."
    if gap < 10:
        return f"Its lead is modest: {behind}, and worth a look too."
    return f"Its lead is clear: {behind}, where 10 is a wide margin."


def _points(gap: float) -> str:
    return wording.number(gap, 1 if gap < 10 else 0, zeros=True) if np.isfinite(gap) else "far"


def _scores(selection: Any) -> list[tuple[int, str]]:
    """How far each of the best few numbers is behind the best."""
    curve, best = selection.curve, selection.best_count
    gaps = (curve.nsmallest(5) - curve[best]).sort_index()
    return [(k, "best" if k == best else _points(gap)) for k, gap in gaps.items()]


def _compared(selection: Any, k: int, noun: str) -> list[str]:
    curve, best = selection.curve.sort_values(kind="stable"), selection.best_count
    counts, name = sorted(curve.index), selection.criterion
    every = len(counts) == counts[-1] - counts[0] + 1 and len(counts) > 2
    tried = f"{counts[0]} to {counts[-1]}" if every else listing([str(c) for c in counts])
    scoring = _SCORES.get(name, f"{_BALANCE} ({CRITERIA[name]})")
    first = f"Models with {tried} {noun}s were compared. {scoring}, and {best} scored best. "
    runner_up = next(int(c) for c in curve.index if c != best)
    paragraphs = [first + _margin(curve[runner_up] - curve[best], count(runner_up, noun))]
    if k != best:
        paragraphs.append(f"This report is about a model with {k}, not that one.")
    if selection.elbow < best:
        paragraphs.append(
            f"Most of the gain comes by {count(selection.elbow, noun)}, the elbow of the curve. "
            "If you want a simpler picture, ask for that many."
        )
    if selection.at_limit:
        paragraphs.append(f"No number above {best} was tried, and a larger one may score better.")
    return paragraphs


def _caveat(selection: Any, k: int, noun: str) -> str:
    curve = selection.curve
    if k != selection.best_count:
        return ""
    if rivals := [str(c) for c in curve.index[curve - curve[k] < _TOSS_UP] if c != k]:
        return f"The number of {noun}s is a toss-up: {' or '.join(rivals)} would do as well."
    if selection.at_limit:
        return f"No more than {count(k, noun)} were tried, and more may fit better."
    return ""


def choice(scene: Scene, selection: Any) -> Choice:
    mixture, shown = scene.mixture, len(scene.clusters)
    k = len(mixture.weights_)
    noun = scene.part_name
    scores, caveat = [], ""
    if compares_counts(selection):
        paragraphs = _compared(selection, k, noun)
        scores, caveat = _scores(selection), _caveat(selection, k, noun)
    elif scene.fitted.summary.active is not None:
        paragraphs = [
            f"The model had room for {count(k, noun)}, and emptied those that the data did not "
            f"need. It kept {len(scene.fitted.active)}."
        ]
    elif mixture.n_components == k:
        paragraphs = [
            f"The number was set to {k}, and no other is compared here, so this page is no "
            "evidence that it is the right one. With the number on “auto”, several are compared."
        ]
    else:
        paragraphs = [f"Several numbers were tried. {_BALANCE} (BIC), and {k} scored best."]
    if scene.n_clusters < k:
        parts = np.bincount(owners(scene.model))
        joined = [f"cluster {c} has {parts[c]}" for c in scene.clusters if parts[c] > 1]
        paragraphs.append(
            "A component is one oval cloud of rows, and a curved or lopsided group takes several. "
            f"The {k} components were joined into {count(scene.n_clusters, 'cluster')}"
            + (f": {listing(joined)}." if joined else ".")
        )
    if (empty := min(len(scene.fitted.active), scene.n_clusters) - shown) > 0:
        paragraphs.append(f"Not shown, as the best match for no row: {count(empty, 'cluster')}.")
    return Choice(f"Why {count(shown, 'cluster')}?", paragraphs, noun, scores, caveat)


def _shape(scene: Scene) -> str:
    """The covariance structure in words, with its name for those who know it."""
    summary = scene.fitted.summary
    if hasattr(scene.model, "coef_"):
        return "The lines share one spread." * bool(summary.covariance_type)
    if summary.n_factors:
        return f"Within a cluster, the columns move together in {count(summary.n_factors, 'way')}."
    if not (name := summary.covariance_type):
        return "Within a cluster, the columns are taken as unrelated."
    code = structure(name).code
    letters = code if summary.means.shape[1] > 1 else code[0]  # one column has only a spread
    aspects = dict(zip(["spread", "shape", "tilt"], letters, strict=False))
    shared, own = ([a for a, letter in aspects.items() if letter == kind] for kind in "EV")
    parts = [f"share one {listing(shared)}"] * bool(shared)
    parts += [f"each have their own {listing(own)}"] * bool(own)
    sentence = f"The clusters {', but '.join(parts)} ({name})."
    if aspects.get("tilt") == "I":
        sentence += " Within a cluster, the columns are taken as unrelated."
    return sentence if len(summary.means) > 1 else f"Covariance type: {name}."


def _family(scene: Scene) -> str:
    noise = ", plus an even scatter for rows that fit none" * bool(scene.fitted.model.gate.noise)
    return " ".join(f"{summary.description}{noise}." for summary in scene.fitted.summaries)


def _by_kind(schema: Schema) -> str:
    groups = {kind: [quoted(c.name) for c in schema.columns if c.kind == kind] for kind in KINDS}
    return " ".join(f"{_PLURALS[kind]}: {listing(own, 40)}." for kind, own in groups.items() if own)


def facts(scene: Scene) -> list[tuple[str, str]]:
    """Headings and sentences for the last section."""
    names = [quoted(name) for name in scene.names[: scene.rows.shape[1]]]
    found = [("Columns used", _by_kind(scene.schema) if scene.schema else listing(names, 40) + ".")]
    if coded := [c for c in scene.mixture.schema_.columns if c.codes]:
        codes = [f"{listing([f'{v:.10g}' for v in c.codes])} in {quoted(c.name)}" for c in coded]
        found.append(("Codes taken as empty", f"{listing(codes)}: far from every other value."))
    if logged := [names[j] for j in np.flatnonzero(scene.logged)]:
        found.append(("On a log scale", f"{listing(logged)}. Values are shown in their own units."))
    if scene.gaps:
        gaps = np.isnan(scene.rows)
        cells = f"{count(gaps.sum(), 'cell')} ({percent(gaps.mean())})"
        where = count(gaps.any(axis=1).sum(), "row")
        found.append(("Empty cells", f"{cells}, in {where}. A row is placed by the cells it has."))
    if scene.weighted:
        found.append(
            ("Weights", "Percentages and typical values are weighted; row counts are not.")
        )
    if scene.thinned:
        text = f"The figures are of all rows. The dots are a sample of {count(len(scene.drawn))}."
        found.append(("Sampling", text))
    for reason, unused in by_value(getattr(scene.model, "unused_columns_", {})).items():
        named = listing(map(quoted, unused), 10)
        found.append(("No part in finding the groups", f"{named}: {reason}."))
    pieces = "Each cluster is described by a few simple pieces, which give each row's chances."
    found.append(("Model", pieces if scene.has_tree else f"{_family(scene)} {_shape(scene)}"))
    return found


def python_call(scene: Scene) -> str:
    """The code that fits the same model to the same X."""
    weights = ", sample_weight=weights" * scene.weighted
    fitted = scene.model if scene.has_tree else scene.mixture
    call = f"model = gaussmix.{fitted.__repr__(N_CHAR_MAX=5000)}.fit(X{weights})"
    if scene.model is fitted:
        return call
    return f"{call}\nmodel = gaussmix.merge(model, X, n_clusters={scene.n_clusters})"
