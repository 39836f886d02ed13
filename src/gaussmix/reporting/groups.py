"""Why this number of clusters, for a model that keeps a tree of groups."""

from typing import Any

from gaussmix.reporting.method import Choice
from gaussmix.reporting.words import count, listing, percent

_ROWS = 12  # in the table of splits


def gaps(model: Any) -> tuple[int, int]:
    """How many of the splits that were taken are at a clear dip, and how many there are."""
    taken = model.tree_.splits[: model.n_clusters_ - 1]
    return sum(split.clear for split in taken), len(taken)


def _support(model: Any) -> str:
    (clear, splits), k = gaps(model), model.n_clusters_
    agreement = percent(max(model.tree_.splits[k - 2].agreement, 0.0))
    if clear == splits:
        return "The rows thin out between the clusters, so each stands apart."
    opening = f"The rows thin out at {clear} of the {splits} splits. At the rest there is no gap"
    opening = opening if clear else "The rows do not thin out between the clusters"
    return (
        f"{opening}, so the evidence is that models of several kinds draw similar boundaries. "
        f"Their agreement is {agreement}, where chance gives 0% and a perfect match 100%."
    )


def choice(model: Any, best: int | None) -> Choice:
    """`best` is BIC's number of components."""
    k, found, others = model.n_clusters_, model.tree_.count, model.defensible_
    paragraphs = ["Many ways to group the rows were scored, and a single group was one of them."]
    if found == 1:
        paragraphs[0] += (
            " It scored best: no gap stands out from chance, and models of several kinds either "
            "see one group or disagree on where to cut it. The data has no clear groups."
        )
    elif k == found:
        paragraphs[0] += f" {_support(model)}"
    if k != found:
        own = f"The number was set to {k}; left to itself, the method finds {found}."
        paragraphs.append(own if found == 1 or k == 1 else f"{own} {_support(model)}")
    caveat = ""
    if rivals := [str(other) for other in others if other > 1]:
        numbers = listing(rivals).replace(" and ", " or ")
        paragraphs.append(
            f"You could also defend {numbers} clusters. The tree shows how they nest."
        )
        caveat = f"{numbers} clusters would be defensible too."
    if best and best != k:
        paragraphs.append(
            f"The usual score for mixtures, BIC, is best at {count(best, 'bell curve')}. It counts "
            "the curves that fit the rows' shape, and a lopsided or curved group takes several."
            if best > k
            else f"The usual score for mixtures, BIC, is best at only {count(best, 'bell curve')}."
        )
    first = max(min(k + 2, model.tree_.n_leaves) - _ROWS, 0)
    splits = [
        (number, "yes" if split.clear else "no", percent(max(split.agreement, 0.0)), number == k)
        for number, split in enumerate(model.tree_.splits, 2)
    ][first : first + _ROWS]
    return Choice(f"Why {count(k, 'cluster')}?", paragraphs, "bell curve", [], caveat, splits)
