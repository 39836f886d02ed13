"""`MixtureClustering`."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from gaussmix import progress
from gaussmix.checks import Array, check_number
from gaussmix.columns.hints import Hints, as_names
from gaussmix.data.block import Block
from gaussmix.data.sample import take_sample
from gaussmix.data.schema import Schema
from gaussmix.estimators import options, reading
from gaussmix.estimators.common import Reader
from gaussmix.estimators.inputs import open_inputs
from gaussmix.estimators.joined import JoinedMixture, likeliest
from gaussmix.estimators.table import TableMixture
from gaussmix.fitting.dataset import Dataset, arranged
from gaussmix.fitting.result import Result
from gaussmix.grouping import components, rows, strays
from gaussmix.grouping.evidence import Evidence, Wide, gather
from gaussmix.grouping.neighbours import neighbour_map
from gaussmix.grouping.projecting import comparable, find_projection
from gaussmix.grouping.tree import Split, Tree, grow
from gaussmix.model.fitted import Fitted
from gaussmix.model.state import State
from gaussmix.model.transforms.projection import Projection
from gaussmix.tabular.building import Builder

_SAMPLE_ROWS, _ROWS_A_GROUP = 5000, 50
_MAPPED_ROWS, _MAP_AXES, _HELD_CELLS = 40_000, 10, 20_000_000  # for a wide table
_CRITERIA = ["n_components", "log_likelihood", "n_parameters", "bic", "aic", "icl"]


def _is_stray(limit: float, fitted: Fitted[Any], clusters: Array, block: Block) -> Array:
    return strays.remoteness(fitted, block) > limit


def _labels(limit: float, fitted: Fitted[Any], clusters: Array, block: Block) -> Array:
    stray = _is_stray(limit, fitted, clusters, block)
    return np.where(stray, -1, likeliest(fitted, clusters, block))


@dataclass(eq=False, repr=False)
class MixtureClustering(ClusterMixin, JoinedMixture, Reader):
    """Finds the groups in a table with columns of any kind. A group is one component or several.

    Rows are parted where their density dips, and where a panel of mixtures agrees that groups
    overlap. The splits form a tree, and a `TableMixture` gives each group's density.

    Parameters
    ----------
    n_clusters : int, list or "auto"
        Of a list, the number that is nearest to what "auto" finds.
    kinds, missing, real, log_columns, smoothing : optional
        How to read and model the columns, as for `TableMixture`.
    random_state : int, RandomState, Generator or None
    n_jobs : int, optional
        Threads; by default, all usable cores. The result does not depend on it.
    verbose : int
        As in `GaussianMixture`.

    Attributes
    ----------
    labels_ : (n,)
        Those of the training rows, if they are in memory. A model file does not keep them.
    n_clusters_ : int
    weights_, means_ : array
        Each cluster's, the largest first. The means are as `mixture_` has its own.
    splits_ : DataFrame
        The tree. A row for each `n_clusters` from 2, with the support for the split that makes
        it: the depth of its `dip`, whether that is `clear`, and the panel's `agreement`.
    defensible_ : list of int
        The other numbers of clusters that the rows support about as well.
    has_groups_ : bool
        False if the rows look like one group, whatever number was asked for.
    criteria_ : DataFrame
        BIC, AIC and ICL of the panel's mixtures, on the rows that it saw.
    mixture_ : TableMixture
    clusters_ : (K,)
        The cluster of each of its components.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from gaussmix import MixtureClustering
    >>> from sklearn.datasets import make_moons
    >>> X, _ = make_moons(600, noise=0.06, random_state=0)
    >>> MixtureClustering().fit(X).n_clusters_
    2
    """

    n_clusters: Any = "auto"
    _: KW_ONLY
    log_columns: Any = None
    smoothing: float = 1.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _allowed(self) -> list[int] | None:
        given = self.n_clusters
        if isinstance(given, Iterable) and not isinstance(given, str) and (given := list(given)):
            return sorted(check_number("n_clusters", k, 1, whole=True) for k in given)
        return (k := check_number("n_clusters", given, 1, whole=True, auto=True)) and [k]

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, checkpoint: Any = None
    ) -> Self:
        """Find the groups in X, which may be anything that `TableMixture.fit` takes.

        Weights say how much of the table each row stands for. Their size adds no certainty,
        unless they count the repeats of a few possible rows.
        """
        allowed, shared = self._allowed(), self.get_params()
        del shared["n_clusters"]
        mixture, counts = TableMixture(**shared), list(options.DEFAULT_COUNTS)
        with self._fitting():
            table = reading.read_table(self, X, sample_weight, Hints.of(self, projected=True))
            rows = reading.open_cells(self, table.cells, X, sample_weight)
            with open_inputs(self, rows, counts, checkpoint) as inputs:
                options.check_distinct_rows(inputs.data, allowed[0] if allowed else 1, "n_clusters")
                self._find(mixture.with_columns_of(self), table.schema, inputs.data, allowed)
            self.__dict__.pop("labels_", None)
            if reading.in_memory(X):
                self.labels_ = self.predict(table)
        return self

    def fit_predict(self, X: Any, y: Any = None, **fit_options: Any) -> Array:
        """Fit, and return the rows' labels."""
        self.fit(X, y, **fit_options)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def _find(
        self, mixture: TableMixture, schema: Schema, data: Dataset, allowed: list[int] | None
    ) -> None:
        wanted, whole = allowed[0] if allowed else 1, data
        size, mapped = max(_SAMPLE_ROWS, _ROWS_A_GROUP * wanted), None
        if schema.wide:
            projection, data, mapped = _projected(schema, data)
            builder = Builder.on_axes(projection, self.smoothing)
        else:
            logged = as_names(self.log_columns)
            builder = Builder.of(schema, data, options.DEFAULT_COUNTS, logged, self.smoothing)
        scale, sample = builder.scale, data.sample
        given = take_sample(sample.block, size, data.seed).block
        wild = rows.wild_rows(scale.forward(given).rows[:, : len(scale.powers)])
        wild |= np.isnan(given.rows[:, : len(scale.schema.columns)]).all(axis=1)
        given = given[~wild] if len(given) - wild.sum() >= wanted else given
        block = rows.as_observed(given)

        wide = None if mapped is None else mapped(block)
        evidence = gather(block, scale, builder.models_of, wanted, data.seed, data.threads, wide)
        tree, leaves = grow(evidence, allowed, data.seed)
        count = tree.nearest(allowed)
        if count > tree.n_leaves:
            raise ValueError(f"n_clusters={count} is more than the rows can be split into.")

        own = Dataset(block, data.n_columns, block.total, tree.n_leaves, data.seed, gaps=block.gaps)
        codes = ["EEE", "VVI", "VVV"] if 0 < len(scale.powers) <= 60 else ["VVI"]
        block = replace(block, weights=given.counts * block.total / given.total)
        models, groups = cache(builder.models_of(own)), tree.groups(count)
        with progress.track("Fitting groups"):
            model, end, owners = components.fit_components(
                models, codes, block, evidence.points, leaves, groups, data.seed
            )
        if not sample.whole or len(sample.block) > size:
            unit = rows.weight_of_a_row(sample.block)[0] if sample.whole else 1.0
            end = components.refined(model, end.params, groups[owners], data.rows, unit)
        model = replace(model, transforms=(*filter(None, [builder.projection]), *model.transforms))
        result = Result.of(model, whole, replace(end, converged=True), renumber=False, sampled=True)
        mixture.adopt(builder.kept(result)).pinned()
        self.stray_limit_ = strays.stray_limit(mixture.fitted_, whole.sample.block)
        self.criteria_ = _criteria(evidence)
        self.adopt(mixture, tree, owners, count)

    def adopt(self, mixture: TableMixture, tree: Tree, leaves: Array, count: int) -> Self:
        """`leaves` are the components'. Clusters are numbered from the largest."""
        self.tree_, self.leaves_, groups = tree, leaves, tree.groups(count)[leaves]
        order = np.argsort(-np.bincount(groups, mixture.weights_).round(9), kind="stable")
        return self._hold(mixture, np.argsort(order)[groups])

    def cut(self, n_clusters: int) -> Self:
        """A copy with another number of clusters, from the same tree and with no refit.

        The tree reaches a few splits past the number that was fitted. The copy has no `labels_`.
        """
        check_is_fitted(self)
        if (count := check_number("n_clusters", n_clusters, 1, whole=True)) > self.tree_.n_leaves:
            raise ValueError(f"The tree has {self.tree_.n_leaves} leaves; fit again for {count}.")
        twin = type(self)(**self.get_params() | {"n_clusters": count})
        twin.stray_limit_, twin.criteria_ = self.stray_limit_, self.criteria_
        return twin.adopt(self.mixture_, self.tree_, self.leaves_, count)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest cluster, or -1 if no cluster could have produced it."""
        check_is_fitted(self)
        return self._each_row(X, partial(_labels, self.stray_limit_))

    def is_stray(self, X: Any) -> Array:
        """Whether each row is one that `predict` labels -1."""
        check_is_fitted(self)
        return self._each_row(X, partial(_is_stray, self.stray_limit_))

    @property
    def splits_(self) -> pd.DataFrame:
        table = pd.DataFrame(self.tree_.splits, columns=Split._fields).drop(columns="parent")
        return table.set_axis(pd.RangeIndex(2, len(table) + 2, name="n_clusters"))

    @property
    def defensible_(self) -> list[int]:
        return sorted({self.tree_.count, *self.tree_.defensible} - {self.n_clusters_})

    @property
    def has_groups_(self) -> bool:
        return self.tree_.count > 1

    def to_state(self) -> dict[str, Any]:
        splits = [split._asdict() for split in self.tree_.splits]
        return super().to_state() | {
            "leaves": self.leaves_,
            "splits": splits,
            "found": self.tree_.count,
            "n_clusters": self.n_clusters_,
            "stray_limit": self.stray_limit_,
            "criteria": self.criteria_.to_dict("list"),
        }

    def restore(self, state: State) -> Self:
        mixture = TableMixture.from_document(state.group("mixture"))
        splits = tuple(
            Split(s.count("parent"), s.number("dip"), s.number("agreement"), s.get("clear", bool))
            for s in state.groups("splits")
        )
        tree, count = Tree(splits, state.count("found")), state.count("n_clusters")
        leaves = state.positions("leaves", mixture.n_components_, tree.n_leaves)
        rooted = all(split.parent <= i for i, split in enumerate(splits))
        within = all(1 <= each <= tree.n_leaves for each in (count, tree.count))
        if not (rooted and within) or len({*leaves}) < tree.n_leaves:
            raise ValueError("the tree is not valid")
        saved = state.group("criteria")
        names = saved.words("covariance_type")
        table = {"covariance_type": names} | {c: saved.array(c, len(names)) for c in _CRITERIA}
        self.criteria_ = pd.DataFrame(table).astype({"n_components": int, "n_parameters": int})
        self.stray_limit_ = state.number("stray_limit")
        return self.adopt(mixture, tree, leaves, count)


def _projected(
    schema: Schema, data: Dataset
) -> tuple[Projection, Dataset, Callable[[Block], Wide]]:
    """A wide table's rows on a few axes, and what places some of those rows on a map."""
    rng = np.random.default_rng(data.seed)
    some = data.sample.block[rng.permutation(len(data.sample.block))]
    projection = find_projection(schema, some, data.seed)
    narrow = arranged(data.rows, projection.forward)
    if data.total * len(projection.narrow.columns) <= _HELD_CELLS:
        narrow = Block.concat(narrow.map(lambda block: [block], data.n_columns * 50.0))
    own = replace(data, rows=narrow, n_columns=len(projection.narrow.columns), transformed={})
    own.sample = take_sample(narrow, _MAPPED_ROWS, data.seed)
    axes = comparable(projection, own.sample.block.rows[:, : projection.n_axes])
    placed = neighbour_map(axes, _MAP_AXES, data.seed)
    places = {row.tobytes(): i for i, row in enumerate(own.sample.block.rows)}

    def mapped(block: Block) -> Wide:
        which = [places[row.tobytes()] for row in block.rows]
        return Wide(axes[which], placed[which])

    return projection, own, mapped


def _criteria(evidence: Evidence) -> pd.DataFrame:
    """As `Selection.table`."""
    panel = evidence.panel
    lines = [
        (family.code, o.k, o.log_likelihood, o.n_parameters, o.bic, o.aic, o.bic - 2 * o.certainty)
        for o in panel.opinions
        if (family := panel.families[o.family]).of_cells
    ]
    table = pd.DataFrame(lines, columns=["covariance_type", *_CRITERIA])
    return table.sort_values("bic", ignore_index=True)
