"""Why this number of clusters, for a model that keeps a tree of groups."""

from typing import Any

from gaussmix.reporting.method import Choice
from gaussmix.wording import count


def _support(model: Any) -> str:
    splits = model.tree_.splits[: model.n_clusters_ - 1]
    if all(split.clear for split in splits):
        return "The rows thin out between the clusters, so each stands apart."
    some = any(split.clear for split in splits)
    those = "Some clusters stand apart. The others" if some else "The clusters"
    boundary = "the boundary is where models of several kinds put it"
    return f"{those} shade into each other, and {boundary}."


def choice(model: Any) -> Choice:
    k, found = model.n_clusters_, model.tree_.count
    paragraphs = ["Many ways to group the rows were scored, and a single group was one of them."]
    if found == 1:
        paragraphs[0] += (
            " It scored best: no gap stands out from chance, and models of several kinds either "
            "see one group or disagree on where to cut it. The data has no clear groups."
        )
    elif k == found:
        paragraphs[0] += f" This one scored best. {_support(model)}"
    if k != found:
        own = f"The number was set to {k}; left to itself, the method finds {found}."
        paragraphs.append(own if found == 1 or k == 1 else f"{own} {_support(model)}")
    return Choice(f"Why {count(k, 'cluster')}?", paragraphs, "cluster", [], "")
