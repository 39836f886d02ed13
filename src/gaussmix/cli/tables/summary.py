"""What `gaussmix fit` says of its model: as a dictionary, and in words."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.cli.console import counted, say, say_table
from gaussmix.cli.tables import cluster_table, table_summary
from gaussmix.cli.tables.mixtures import cluster_names
from gaussmix.estimates import as_texts
from gaussmix.estimators.joined import mixture_of
from gaussmix.fitting.agreement import rand_index
from gaussmix.io.tables.table import listed
from gaussmix.model.parts.structures import NAMES
from gaussmix.profiles import Profile

_MOST_COLUMNS, _MOST_CLASSES, _RUNNERS_UP = 20, 30, 3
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


def _moments(model: Any) -> tuple[Array, Array, Array]:
    """Each cluster's weight, means and spreads; a merged cluster pools its components."""
    mixture = mixture_of(model)
    weights, means, spreads = mixture.weights_, mixture.means_, mixture.spreads_
    if model is mixture:
        return weights, means, spreads
    members = (model.clusters_ == np.arange(model.n_clusters_)[:, None]) * weights
    shares = members / members.sum(axis=1, keepdims=True)
    centres = shares @ means
    variances = shares @ (spreads**2 + (means - centres[model.clusters_]) ** 2)
    return members.sum(axis=1), centres, np.sqrt(variances)


def about_model(model: Any, selection: Any, findings: Sequence[Any]) -> dict[str, Any]:
    mixture, (weights, means, spreads) = mixture_of(model), _moments(model)
    fitted, part = mixture.fitted_, mixture.fitted_.summary
    summary = {
        "model": type(mixture).__name__,
        "title": "Mixture" if len(fitted.summaries) > 1 else part.title,
        "n_components": len(mixture.weights_),
        "covariance_type": part.covariance_type or None,
        "log_columns": list(mixture.log_columns_),
        "clusters": cluster_names(model),
        "weights": weights,
        "means": means,
        "spreads": spreads,
        "converged": mixture.converged_,
        "log_likelihood": mixture.log_likelihood_,
        "n_parameters": mixture.n_parameters_,
        "bic": mixture.bic_,
        "findings": [asdict(finding) for finding in findings],
    }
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


def about_rows(own: list[Profile], others: list[Profile]) -> dict[str, Any]:
    """The clusters as their rows show them, in the model's columns and in the others."""
    profiles = {"profiles": own, "other_profiles": others}
    return cluster_table.moments(own) | {"log_columns": []} | profiles


def for_json(summary: dict[str, Any]) -> dict[str, Any]:
    names = summary.keys() & {"profiles", "other_profiles"}
    return summary | {name: cluster_table.as_json(summary[name]) for name in sorted(names)}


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
    noise = [summary["noise_weight"]] if "noise_weight" in summary else []
    lines = [["cluster", *summary["clusters"]]]
    if "cluster_names" in summary:
        lines.append(["class", *summary["cluster_names"]])
    lines.append(["weight", *(f"{weight:.3f}" for weight in [*summary["weights"], *noise])])
    lines.append(["rows", *(f"{size:,}" for size in summary["sizes"])])
    if "groups" in summary and summary["n_clusters"] > 1:
        lines.append(["stability", *(f"{own:.0%}" for own in summary["groups"]["stability"])])
    if "dof" in summary and "merged" not in summary:
        lines.append(["dof", *(f"{dof:.3g}" for dof in summary["dof"])])
    telling = cluster_table.telling(summary.get("profiles", []), _MOST_COLUMNS)
    described, meanings = cluster_table.profile_lines(telling)
    lines += described
    for j, name in enumerate([] if described else summary["columns"][:_MOST_COLUMNS]):
        means, spreads = summary["means"][:, j], summary["spreads"][:, j]
        figures = cluster_table.with_spreads(means, spreads, j in summary["log_columns"])
        lines.append([f"{name:.40}", *figures])
    width = len(lines[0])
    lines = [(line + [""] * width)[:width] for line in lines]
    if "n_active" in summary:  # without the components that were removed
        width = 1 + max(summary["n_active"], np.flatnonzero(summary["sizes"]).max() + 1)
        lines = [line[:width] for line in lines]
    if width > max(len(lines), 6):
        lines = [list(line) for line in zip(*lines, strict=True)]
    say_table(lines[0], lines[1:])
    spread = "scale" if "dof" in summary else "standard deviation"
    logs = "; for logs, geometric mean (times or over)" * bool(summary["log_columns"])
    rest = len(summary["columns"]) - _MOST_COLUMNS
    more = f" --json has the other {counted(rest, 'column')}." if rest > 0 else ""
    say(f"  Figures are {', or '.join(meanings) or f'mean ({spread})'}{logs}.{more}")


def _say_others(summary: dict[str, Any]) -> None:
    """The true classes have a table of their own."""
    truth = summary.get("truth", {}).get("column")
    others = [profile for profile in summary.get("other_profiles", []) if profile.name != truth]
    if lines := cluster_table.profile_lines(others[:6])[0]:
        say()
        say("The clusters by the columns that were left out:")
        say_table(["cluster", *summary["clusters"]], lines)


def _structure(name: str) -> str:
    return f"{name} ({_PLAIN[name]})" if name in _PLAIN else name


def _say_selection(selection: dict[str, Any], structured: bool, plain: str) -> None:
    criterion, table = selection["criterion"], selection["table"]
    if len(table) > 1:
        say()
        say(f"Chosen by {criterion.upper()} (lower is better) from {len(table)} models:")
        # After the nearest rivals comes the best at another K, which may tell another story.
        shown = table[: _RUNNERS_UP + 1]
        if len({row["n_components"] for row in shown}) == 1:
            shown += [row for row in table if row["n_components"] != shown[0]["n_components"]][:1]
        lines = [
            [
                _structure(row["covariance_type"]) if structured else plain,
                row["n_components"],
                f"{row[criterion]:.1f}",
                f"+{max(row[criterion] - table[0][criterion], 0):.1f}" if place else "",
            ]
            for place, row in enumerate(shown)
        ]
        say_table(["covariance", "K", criterion.upper(), "behind"], lines)
    if selection["elbow"] < table[0]["n_components"]:
        say(f"{criterion.upper()} gains little after K = {selection['elbow']}.")
    for note in selection["notes"]:
        say(note)


def _say_tables(tables: dict[str, list[dict[str, Any]]]) -> None:
    for name, records in tables.items():
        if records and name != "Class profiles":
            say()
            say(f"{name}:")
            header, *lines = as_texts(pd.DataFrame(records))
            say_table(header, lines)


def _say_groups(groups: dict[str, Any], k: int) -> None:
    say()
    for reason in dict.fromkeys((unused := groups["unused_columns"]).values()):
        names = [name for name in unused if unused[name] == reason]
        say(f"No part in finding the groups ({reason}): {listed(names)}")
    if groups["found"] == 1:
        say("The data has no clear groups.")
        if (steadiest := groups["steadiest"]) and steadiest != k:
            say(f"If you need segments all the same, -k {steadiest} gives the steadiest.")
        return
    say("Each number of clusters, with the support for its last split:")
    lines = [
        [
            f"{s['n_clusters']}{' *' * (s['n_clusters'] == k)}",
            "yes" if s["clear"] else "no",
            f"{s['agreement']:.0%}",
        ]
        for s in groups["splits"][max(k - 7, 0) :]
    ]
    say_table(["clusters", "at a gap", "models agree"], lines)
    if k != groups["found"] > 1:
        say(f"Without -k, the number would be {groups['found']}.")
    if others := [str(count) for count in groups["defensible"] if count != groups["found"]]:
        say(f"Also defensible: -k {', '.join(others)}")


def _say_truth(truth: dict[str, Any], clusters: list[str]) -> None:
    say()
    say(f"Adjusted Rand index against {truth['column']}: {truth['adjusted_rand_index']:.3f}")
    pairs = list(zip(truth["classes"], truth["cross_table"], strict=True))
    lines = [[f"{name:.50}", *(f"{n:.10g}" for n in row.round(1))] for name, row in pairs]
    if len(lines) <= _MOST_CLASSES:
        say_table(["cluster", *clusters, "none"][: len(lines[0])], lines)


def say_fit(summary: dict[str, Any]) -> None:
    table_summary.say_read(summary)
    say()
    words = [summary["title"], counted(summary["n_components"], "component")]
    if "n_active" in summary:
        words[1] = f"{counted(summary['n_active'], 'component')} left of {summary['n_components']}"
    if name := summary["covariance_type"]:
        words.append(f"covariance {name}" + (f" ({_MEANINGS[name]})" if name in _MEANINGS else ""))
    if "groups" in summary:
        words = [counted(summary["n_clusters"], "cluster")]
    elif "n_clusters" in summary:
        words.append(f"merged into {counted(summary['n_clusters'], 'cluster')}")
    say(", ".join(words) + ":")
    _say_clusters(summary)
    if "groups" in summary and summary["n_clusters"] > 1:
        say("  Stability is how much of a cluster stays together when the rows are resampled.")
    if summary["strays"]:
        say(f"  {counted(summary['strays'], 'row')} could not come from any cluster, and got -1.")
    if summary["model"] not in ("MixtureClustering", "AutoencoderMixture"):
        say(
            f"  Log-likelihood {summary['log_likelihood']:.2f}, BIC {summary['bic']:.2f}, "
            f"{counted(summary['n_parameters'], 'parameter')}."
        )
    _say_others(summary)
    if "groups" in summary:
        _say_groups(summary["groups"], summary["n_clusters"])
    elif "selection" in summary and "tables" in summary:
        for note in summary["selection"]["notes"]:
            say(note)
    elif "selection" in summary:
        plain = "factors" if summary["model"] == "FactorMixture" else "none"
        _say_selection(summary["selection"], summary["covariance_type"] is not None, plain)
    _say_tables(summary.get("tables", {}))
    if "truth" in summary:
        _say_truth(summary["truth"], summary["clusters"])
    say()
    say("Diagnosis:" if summary["findings"] else "The diagnosis found nothing wrong.")
    for finding in summary["findings"]:
        say(f"  - {finding['evidence']}")
        say(f"    {finding['advice']}")
    say()
    say(f"Wrote {', '.join(summary['files'])} in {summary['output']}")
