"""`MixtureClustering`."""

from collections.abc import Iterable
from copy import copy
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
from gaussmix.data.observations import weight_of_a_row
from gaussmix.data.sample import pattern_order
from gaussmix.data.schema import Schema
from gaussmix.estimators import options, reading
from gaussmix.estimators.common import Reader
from gaussmix.estimators.cuts import Cut, read_tree
from gaussmix.estimators.inputs import open_inputs
from gaussmix.estimators.joined import JoinedMixture, likeliest
from gaussmix.estimators.table import TableMixture
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import expect
from gaussmix.fitting.result import Result
from gaussmix.fitting.view import one_hot
from gaussmix.grouping import components, strays
from gaussmix.grouping.choice import Choice, choose
from gaussmix.grouping.evidence import Evidence
from gaussmix.grouping.measures import Field
from gaussmix.grouping.prepared import Prepared
from gaussmix.grouping.tree import Split, Tree
from gaussmix.kernels import threads
from gaussmix.model.fitted import Fitted
from gaussmix.model.state import State
from gaussmix.tabular.building import Builder, latent_classes

_CRITERIA = ["n_components", "log_likelihood", "n_parameters", "bic", "aic", "icl"]
_THREADED_CELLS = 60_000
_SAME_CLUSTER = 0.5  # a Jaccard index


def _is_stray(limit: float, fitted: Fitted[Any], clusters: Array, block: Block) -> Array:
    return strays.remoteness(fitted, block) > limit


def _labels(limit: float, fitted: Fitted[Any], clusters: Array, block: Block) -> Array:
    stray = _is_stray(limit, fitted, clusters, block)
    return np.where(stray, -1, likeliest(fitted, clusters, block))


@dataclass(eq=False, repr=False)
class MixtureClustering(ClusterMixin, JoinedMixture, Reader):
    """Finds the groups in a table with columns of any kind. A group is one component or several.

    Mixtures of several families and the modes of the density propose partitions, and one score
    chooses among them. A `TableMixture` gives each group's density.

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
    stability_ : array
        Each cluster's mean Jaccard index with its best match on resampled rows. From 0.75, a
        cluster can be relied on. NaN after `cut`, and in a file that does not hold it.
    splits_ : DataFrame
        The tree. A row for each `n_clusters` from 2, with the support for the split that makes
        it: the depth of its `dip`, whether that is `clear`, and the mixtures' `agreement`.
    defensible_ : list of int
        The other numbers of clusters that the rows support about as well.
    has_groups_ : bool
        False if the rows look like one group, whatever number was asked for.
    steadiest_ : int or None
        If there are no groups, the number of clusters that would vary least on resampled rows.
    unused_columns_ : dict
        The columns that took no part in finding the groups, each with the reason. They are
        still in the model.
    criteria_ : DataFrame
        BIC, AIC and ICL of some of the proposed mixtures, on the sample's standardised columns.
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

    _INPUT_TAGS = ("sparse", "categorical", "string")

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
        prepared, seed = Prepared.of(schema, data, allowed[-1] if allowed else 1), data.seed
        classes = latent_classes(prepared.points)
        mixture.constrain(schema, data.sample.block)

        def look(wanted: int | None) -> tuple[Evidence, Choice]:
            evidence = Evidence.of(prepared.points, classes, wanted or 1, seed)
            with threads.only_if(prepared.points.weighted.size > _THREADED_CELLS):
                return evidence, choose(Field(evidence, wanted or 1, seed), wanted, seed)

        evidence, choice = look(allowed[0] if allowed and len(allowed) == 1 else None)
        if allowed and choice.k not in allowed:
            evidence, choice = look(min(allowed, key=lambda count: abs(count - choice.k)))
        with progress.track("Fitting groups"):
            match, cuts = self._cuts(mixture, prepared, data, choice)
            # The family of counts is never narrower than Poisson's, so it cannot part close ones.
            freer = schema.with_measured_counts(Hints.of(self).kinds)
            if match.min() < _SAME_CLUSTER and freer != schema and not prepared.projection:
                second = self._cuts(mixture, replace(prepared, schema=freer), data, choice)
                match, cuts = second if second[0].mean() > match.mean() else (match, cuts)
        # A cluster is no surer than its match with the rows that the model gives it.
        self.adopt(choice.tree, choice.k, *cuts, np.minimum(choice.stability, match))
        cuts[0].mixture.couple(data.sample.block)
        self.criteria_, self.unused_columns_ = _criteria(evidence), prepared.points.unused

    def _cuts(
        self, mixture: TableMixture, prepared: Prepared, whole: Dataset, choice: Choice
    ) -> tuple[Array, tuple[Cut, Cut]]:
        """Each group's match with its rows under its mixture; that mixture, and a finer one."""
        data, block, (tree, count, leaves, _) = prepared.data, prepared.block, choice
        groups = tree.groups(count)
        if prepared.projection:
            builder = Builder.on_axes(prepared.projection, self.smoothing)
        else:
            logged, resp = as_names(self.log_columns), one_hot(groups[leaves], count)
            builder = Builder.for_groups(prepared.schema, block, resp, logged, self.smoothing)
        order = pattern_order(builder.scale.forward(block).rows)
        block, leaves = block[order], leaves[order]
        own = Dataset(block, data.n_columns, block.total, tree.n_leaves, data.seed, gaps=block.gaps)
        codes = ["EEE", "VVI", "VVV"] if 0 < len(builder.scale.powers) <= 60 else ["VVI"]
        models = cache(builder.models_of(own))
        fit = components.fit_components(models, codes, block, groups[leaves], data.seed)
        if block.total != data.total or not (data.sample.block.counts % 1 == 0).all():
            unit = weight_of_a_row(data.sample.block)[0] if data.sample.whole else 1.0
            fit = components.refined(fit, data.rows, unit, data.total)

        def kept(found: components.Grouped) -> Cut:
            transforms = (*filter(None, [builder.projection]), *found.model.transforms)
            model, end = replace(found.model, transforms=transforms), found.end
            result = Result.of(model, whole, replace(end, converged=True), False, sampled=True)
            into = copy(mixture).adopt(builder.kept(result)).pinned()
            return Cut(into, found.owners, strays.stray_limit(into.fitted_, whole.sample.block))

        finer = kept(components.subdivided(models, fit, block, leaves, groups))
        given = components.predicted(fit, fit.model.forward(block))
        votes = one_hot(groups[leaves], count) + one_hot(given, count)
        match = (votes == 2).sum(axis=0) / (votes > 0).sum(axis=0).clip(1)  # Jaccard's index
        return match, (kept(fit), finer)

    def adopt(
        self, tree: Tree, count: int, cut: Cut, finer: Cut, stability: Array | None = None
    ) -> Self:
        """`finer` reaches all the tree's leaves. Clusters are numbered from the largest."""
        self.tree_, self.leaves_, self.stray_limit_ = tree, cut.leaves, cut.stray_limit
        self._finer, groups = finer, tree.groups(count)[cut.leaves]
        order = np.argsort(-np.bincount(groups, cut.mixture.weights_).round(9), kind="stable")
        self.stability_ = np.full(count, np.nan) if stability is None else stability[order]
        return self._hold(cut.mixture, np.argsort(order)[groups])

    @property
    def _cut(self) -> Cut:
        return Cut(self.mixture_, self.leaves_, self.stray_limit_)

    def cut(self, n_clusters: int) -> Self:
        """A copy with another number of clusters, from the same tree and with no refit.

        The tree reaches a few splits past the number that was fitted. The copy has no `labels_`,
        and its `stability_` is not known.
        """
        check_is_fitted(self)
        if (count := check_number("n_clusters", n_clusters, 1, whole=True)) > self.tree_.n_leaves:
            raise ValueError(f"The tree has {self.tree_.n_leaves} leaves; fit again for {count}.")
        twin = type(self)(**self.get_params() | {"n_clusters": count})
        twin.criteria_, twin.unused_columns_ = self.criteria_, self.unused_columns_
        enough = count <= self.leaves_.max() + 1
        return twin.adopt(self.tree_, count, self._cut if enough else self._finer, self._finer)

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

    @property
    def steadiest_(self) -> int | None:
        return self.tree_.steadiest

    def to_state(self) -> dict[str, Any]:
        tree, finer, known = self.tree_, self._finer, not np.isnan(self.stability_).any()
        return (
            super().to_state()
            | self._cut.document()
            | {
                "finer": None if finer.mixture is self.mixture_ else finer.document(),
                "splits": [split._asdict() for split in tree.splits],
                "found": tree.count,
                "defensible": tree.defensible,
                "steadiest": tree.steadiest,
                "n_clusters": self.n_clusters_,
                "stability": self.stability_ if known else None,
                "criteria": self.criteria_.to_dict("list"),
                "unused_columns": self.unused_columns_,
            }
        )

    def restore(self, state: State) -> Self:
        tree, count = read_tree(state), state.count("n_clusters")
        cut = Cut.read(state, tree)
        finer = Cut.read(state.group("finer"), tree) if state.has("finer") else cut
        if not 1 <= count <= cut.leaves.max() + 1 or finer.leaves.max() + 1 < tree.n_leaves:
            raise ValueError("the tree is not valid")
        saved = state.group("criteria")
        names = saved.words("covariance_type")
        table = {"covariance_type": names} | {c: saved.array(c, len(names)) for c in _CRITERIA}
        self.criteria_ = pd.DataFrame(table).astype({"n_components": int, "n_parameters": int})
        unused = state.group("unused_columns") if state.has("unused_columns") else State({})
        self.unused_columns_ = {name: unused.get(name, str) for name in unused.fields}
        self.adopt(tree, count, cut, finer)
        if state.has("stability"):
            self.stability_ = state.array("stability", count)
        return self


def _criteria(evidence: Evidence) -> pd.DataFrame:
    """As `Selection.table`, for the families that model the same columns as the first."""
    first, lines = evidence.families[0], []
    for place, (model, end, size, _), resp in evidence.members:
        family = evidence.families[place]
        if family.numbers is first.numbers and family.block.rows.shape == first.block.rows.shape:
            fit = expect(model, family.block, end.params).log_likelihood
            bic, doubt = size * np.log(len(resp)) - 2 * fit, -2 * np.log(resp.max(axis=1)).sum()
            code = family.code * bool(first.numbers.size)
            lines.append((code, model.n_components, fit, size, bic, 2 * (size - fit), bic + doubt))
    table = pd.DataFrame(lines, columns=["covariance_type", *_CRITERIA]).sort_values("bic")
    return table.drop_duplicates(["covariance_type", "n_components"], ignore_index=True)
