"""What `gaussmix fit` says of its model: as a dictionary, and in words."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.cli.console import say, say_table
from gaussmix.cli.tables import cluster_table, table_summary
from gaussmix.cli.tables.mixtures import headings
from gaussmix.estimates import as_texts
from gaussmix.estimators.joined import mixture_of
from gaussmix.fitting.agreement import rand_index
from gaussmix.io.tables.table import listed
from gaussmix.model.parts.structures import NAMES
from gaussmix.portraits import Portraits
from gaussmix.wording import by_value, count

_MOST_COLUMNS, _MOST_CLASSES = 12, 30
_OF_TABLES = "MixtureClustering", "TableMixture", "RegressionMixture", "AutoencoderMixture"
_PLAIN = {code: name for name, code in NAMES.items()}
_MEANINGS = _PLAIN | {
    "VEI": "diagonal, one shape in several sizes",
    "EVI": "diagonal, equal volumes",
    "VEE": "one shape in several sizes",
    "EVE": "equal volumes, shared axes",
    "VVE": "shared axes",
    "EEV": "one shape and size, turned",
    "VEV": "one shape, turned and in several sizes",
    "EVV": "equal volumes",
}


def _spreads(model: Any) -> Array:
    """Each cluster's; a merged cluster pools its components."""
    if (mixture := mixture_of(model)) is model:
        return model.spreads_
    members = (model.clusters_ == np.arange(model.n_clusters_)[:, None]) * mixture.weights_
    squares = mixture.spreads_**2 + (mixture.means_ - model.means_[model.clusters_]) ** 2
    return np.sqrt(members / model.weights_[:, None] @ squares)


def about_model(model: Any, selection: Any, findings: Sequence[Any] | None) -> dict[str, Any]:
    mixture = mixture_of(model)
    fitted, part = mixture.fitted_, mixture.fitted_.summary
    summary = {
        "model": type(mixture).__name__,
        "title": part.title + " with latent classes" * (len(fitted.summaries) > 1),
        "n_components": len(mixture.weights_),
        "covariance_type": part.covariance_type or None,
        "log_columns": list(mixture.log_columns_),
        "clusters": headings(model),
        "weights": model.weights_,
        "means": model.means_,
        "spreads": _spreads(model),
        "converged": mixture.converged_,
        "log_likelihood": mixture.log_likelihood_,
        "n_parameters": mixture.n_parameters_,
        "bic": mixture.bic_,
        "findings": findings and [asdict(finding) for finding in findings],
    }
    if model.cluster_names_:
        summary["cluster_names"] = model.cluster_names_
    if fitted.model.gate.noise:
        summary["noise_weight"] = fitted.noise_weight
    if part.dof is not None:
        summary["dof"] = part.dof
    if part.active is not None and model is mixture:
        summary["n_active"] = len(part.active)
    if hasattr(model, "tree_"):
        splits = model.splits_.reset_index().to_dict("records")
        found = {"found": model.tree_.count, "defensible": model.defensible_, "splits": splits}
        found |= {"stability": model.stability_, "steadiest": model.steadiest_}
        found |= {"unused_columns": model.unused_columns_}
        summary |= {"model": type(model).__name__, "n_clusters": model.n_clusters_, "groups": found}
    elif hasattr(model, "n_latent"):
        summary |= {"model": type(model).__name__, "title": "Variational autoencoder"}
    elif model is not mixture:
        summary |= {"n_clusters": model.n_clusters_, "merged": model.clusters_}
    if selection is not None:
        summary["selection"] = {
            "criterion": selection.criterion,
            "table": selection.table.to_dict("records"),
            "elbow": selection.elbow,
            "notes": selection.notes,
        }
    return summary


def about_sizes(sizes: Array, labels: Array, weights: Array) -> dict[str, Any]:
    """`sizes` and the shares have an entry for each cluster, and then for the rows in none."""
    shares = np.roll(np.bincount(labels + 1, weights, len(sizes) + 1), -1) / weights.sum()
    present = [*np.flatnonzero(shares[:-1]).tolist(), *[-1] * bool(shares[-1])]
    return {"sizes": sizes[:-1], "strays": sizes[-1], "shares": shares, "present": present}


def about_portraits(portraits: Portraits, said: dict[str, Any]) -> dict[str, Any]:
    k, clusters = len(said["weights"]), portraits.clusters
    each = {"profiles": portraits.columns, "outcome_profiles": portraits.outcomes}
    found: dict[str, Any] = {
        name: {own.name: cluster_table.as_json(own, clusters, k) for own in profiles}
        for name, profiles in (each | {"other_profiles": portraits.others}).items()
    }
    if said["model"] in _OF_TABLES:  # their own means are on other scales, and of fewer columns
        own = found["profiles"].values()
        for name in "mean", "spread":
            found[f"{name}s"] = np.array([each.get(name, [None] * k) for each in own], float).T
        found["log_columns"] = []
    sentences = dict(zip(clusters, portraits.sentences, strict=True))
    return found | {"descriptions": [*map(sentences.get, range(k))], "portraits": portraits}


def for_json(summary: dict[str, Any]) -> dict[str, Any]:
    said = {name: own for name, own in summary.items() if name not in ("portraits", "present")}
    return said | {"shares": summary["shares"][: len(summary["weights"])]}


def about_truth(column: str, classes: list[str], crossed: Array) -> dict[str, Any]:
    """`crossed` counts the rows of each class in each cluster."""
    order = sorted(range(len(classes)), key=classes.__getitem__)
    first, second = np.indices(crossed.shape).reshape(2, -1)
    return {
        "column": column,
        "adjusted_rand_index": rand_index(first, second, crossed.ravel()),
        "classes": [classes[i] for i in order],
        "cross_table": crossed[order],
    }


def _say_clusters(summary: dict[str, Any]) -> None:
    outside = "noise" if "noise_weight" in summary else "none"
    header = ["cluster", *(str(label) if label >= 0 else outside for label in summary["present"])]
    lines, meanings, rest = [header, *cluster_table.head_lines(summary)], list[str](), 0
    if portraits := summary.get("portraits"):
        telling = [portraits.columns[j] for j in sorted(portraits.telling[:_MOST_COLUMNS])]
        described, meanings = cluster_table.profile_lines([*portraits.outcomes, *telling])
        rest = len(portraits.telling) - _MOST_COLUMNS
        lines += described
    lines = [[*line, ""][: len(header)] for line in lines]
    if len(header) > max(len(lines), 6):
        lines = [list(line) for line in zip(*lines, strict=True)]
    say_table(lines[0], lines[1:])
    more = f" tables.xlsx has the other {count(rest, 'column')}." * (rest > 0)
    say(f"  Figures are {', or '.join(meanings)}.{more}" * bool(meanings))


def _say_portraits(portraits: Portraits, truth: str | None) -> None:
    """The true classes have a table of their own."""
    if len(portraits.clusters) > 1:
        say()
    for c, name, sentence in zip(
        portraits.clusters, portraits.names, portraits.sentences, strict=True
    ):
        if sentence and len(portraits.clusters) <= _MOST_CLASSES:
            say(f"Cluster {c}{f' ({name})' * bool(name)}: {sentence}")
    others = [profile for profile in portraits.others if profile.name != truth]
    if lines := cluster_table.profile_lines(others[:6])[0]:
        say()
        say("The clusters by the columns that were left out:")
        say_table(["cluster", *portraits.clusters], lines)


def _say_tables(summary: dict[str, Any]) -> None:
    """Those that say more than the table of clusters."""
    for name, records in summary["tables"].items():
        lone = name.startswith("Numbers") and len(records) == 1 and "blrt_p_value" not in records[0]
        if records and not lone and name not in ("Class profiles", "Notes on the tables"):
            say()
            say(f"{name}:")
            header, *lines = as_texts(pd.DataFrame(records))
            say_table(header, lines)


def _say_selection(selection: dict[str, Any]) -> None:
    criterion, table = selection["criterion"].upper(), selection["table"]
    if len(table) > 1:
        say(f"Chosen by {criterion} (lower is better) from {len(table)} models.")
    if selection["elbow"] < table[0]["n_components"]:
        say(f"{criterion} gains little after K = {selection['elbow']}.")
    for note in selection["notes"]:
        say(note)


def _say_groups(groups: dict[str, Any], k: int) -> None:
    for reason, names in by_value(groups["unused_columns"]).items():
        say(f"No part in finding the groups ({reason}): {listed(names)}")
    if groups["found"] == 1:
        say("The data has no clear groups.")
        if (steadiest := groups["steadiest"]) and steadiest != k:
            say(f"If you need segments all the same, -k {steadiest} gives the steadiest.")
    elif k != groups["found"]:
        say(f"Without -k, the number would be {groups['found']}.")


def _say_truth(truth: dict[str, Any], clusters: list[str]) -> None:
    say()
    say(f"Adjusted Rand index against {truth['column']}: {truth['adjusted_rand_index']:.3f}")
    pairs = list(zip(truth["classes"], truth["cross_table"], strict=True))
    lines = [[f"{name:.50}", *(f"{n:.10g}" for n in row.round(1))] for name, row in pairs]
    if len(lines) <= _MOST_CLASSES:
        say_table(["cluster", *clusters, "none"][: len(lines[0])], lines)


def say_fit(summary: dict[str, Any]) -> None:
    table_summary.say_read(summary)
    for note in summary["model_notes"]:
        say(note)
    say()
    words = [summary["title"], count(summary["n_components"], "component")]
    if "n_active" in summary:
        words[1] = f"{count(summary['n_active'], 'component')} left of {summary['n_components']}"
    if name := summary["covariance_type"]:
        words.append(f"covariance {name}" + (f" ({_MEANINGS[name]})" if name in _MEANINGS else ""))
    if "groups" in summary:
        words = [count(summary["n_clusters"], "cluster")]
    elif "n_clusters" in summary:
        words.append(f"merged into {count(summary['n_clusters'], 'cluster')}")
    say(", ".join(words) + ":")
    _say_clusters(summary)
    if "groups" in summary and summary["n_clusters"] > 1:
        say("  Stability is how much of a cluster stays together when the rows are resampled.")
    if summary["strays"]:
        say(f"  {count(summary['strays'], 'row')} could not come from any cluster, and got -1.")
    if summary["model"] not in ("MixtureClustering", "AutoencoderMixture"):
        say(
            f"  Log-likelihood {summary['log_likelihood']:.2f}, BIC {summary['bic']:.2f}, "
            f"{count(summary['n_parameters'], 'parameter')}."
        )
    if "groups" in summary:
        _say_groups(summary["groups"], summary["n_clusters"])
    elif "selection" in summary:
        _say_selection(summary["selection"])
    if "portraits" in summary:
        _say_portraits(summary["portraits"], summary.get("truth", {}).get("column"))
    _say_tables(summary)
    if "truth" in summary:
        _say_truth(summary["truth"], summary["clusters"])
    say()
    if summary["findings"] is not None:
        say("Diagnosis:" if summary["findings"] else "The diagnosis found nothing wrong.")
    for finding in summary["findings"] or ():
        say(f"  - {finding['evidence']}")
        say(f"    {finding['advice']}")
    say()
    say(f"Wrote {', '.join(summary['files'])} in {summary['output']}")
