"""The mixtures and the tree of a `MixtureClustering`, as a model file holds them."""

from itertools import takewhile
from typing import Any, NamedTuple

from gaussmix.checks import Array
from gaussmix.estimators.table import TableMixture
from gaussmix.grouping.tree import Split, Tree
from gaussmix.model.state import State


class Cut(NamedTuple):
    """A mixture whose components each lie in one of the tree's first leaves."""

    mixture: TableMixture
    leaves: Array  # of the components
    stray_limit: float

    def document(self) -> dict[str, Any]:
        return self._asdict() | {"mixture": self.mixture.document()}

    @staticmethod
    def read(state: State, tree: Tree) -> "Cut":
        mixture = TableMixture.from_document(state.group("mixture"))
        leaves = state.positions("leaves", mixture.n_components_, tree.n_leaves)
        if len({*leaves}) <= leaves.max():
            raise ValueError("the tree is not valid")
        return Cut(mixture, leaves, state.number("stray_limit"))


def _defensible_before_version_4(splits: tuple[Split, ...], found: int) -> list[int]:
    """Those files hold no list. It was the counts on which the mixtures agreed about as well."""
    least = min((splits[found - 2].agreement if found > 1 else 1.0) - 0.05, 0.85)
    fewer = [k for k in range(max(found - 3, 2), found) if splits[k - 2].agreement >= least]
    later = splits[found - 1 :] if found > 1 else ()
    more = takewhile(lambda split: split.agreement >= least and split.dip >= 0.45, later)
    return fewer + [found + i for i, _ in enumerate(more, 1)]


def read_tree(state: State) -> Tree:
    splits = tuple(
        Split(s.count("parent"), s.number("dip"), s.number("agreement"), s.get("clear", bool))
        for s in state.groups("splits")
    )
    found, listed = state.count("found"), state.has("defensible")
    rooted = all(split.parent <= i for i, split in enumerate(splits))
    if not (rooted and found and (listed or found <= len(splits) + 1)):
        raise ValueError("the tree is not valid")
    others = (
        state.array("defensible", None) if listed else _defensible_before_version_4(splits, found)
    )
    steadiest = state.count("steadiest") if state.has("steadiest") else None
    return Tree(splits, found, tuple(map(int, others)), steadiest)
