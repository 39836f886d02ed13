"""Choose the number of components and the covariance structure."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.base import clone

from gaussmix.data.block import Block
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.resampling import bootstrap_test, refit

_FLAT = 0.1  # the share of the criterion's whole fall below which further falls are flat


@dataclass(frozen=True, repr=False)
class Selection:
    """The result of `select`.

    Attributes
    ----------
    table : DataFrame
        One row for each fitted model, best first. One that cannot win is fitted roughly.
    models : list
        The fitted models, in the table's order.
    skipped : DataFrame
        The `covariance_type`, `n_components` and `reason` of each model left out.
    criterion : str
    """

    table: pd.DataFrame
    models: list[Any]
    skipped: pd.DataFrame
    criterion: str

    @property
    def best(self) -> Any:
        """The fitted model with the lowest criterion."""
        return self.models[0]

    @property
    def best_count(self) -> int:
        """Its number of components."""
        return int(self.table["n_components"].iloc[0])

    @property
    def curve(self) -> pd.Series:
        """The lowest criterion at each K."""
        return self.table.groupby("n_components")[self.criterion].min()

    @property
    def elbow(self) -> int:
        """The K after which the criterion flattens."""
        return elbow(self.curve.index.to_numpy(), self.curve.to_numpy())

    @property
    def at_limit(self) -> bool:
        """Whether the best K is the largest of several tried, so that a larger might be better."""
        tried = {*self.table["n_components"], *self.skipped["n_components"]}
        return len(tried) > 1 and bool(self.best_count == max(tried))

    @property
    def notes(self) -> list[str]:
        """What the table alone does not say."""
        notes = []
        if self.at_limit:
            k = self.best_count
            notes.append(f"The best K, {k}, is the largest tried; a larger one may be better.")
        unfitted = self.skipped[~self.skipped["n_components"].isin(self.table["n_components"])]
        for k, reasons in unfitted.groupby("n_components")["reason"]:
            notes.append(f"K = {k} was skipped: {reasons.iloc[0]}.")
        return notes

    def _fitted_closely(self, place: int, block: Block) -> Any:
        """The comparison spares itself the last steps and the search of a model that cannot win."""
        model = self.models[place]
        if not place or model.deconvolved_ or not np.isclose(block.total, model.n_rows_):
            return model
        # One class has one optimum, and more parameters than rows have countless that mean nothing.
        searched = model.n_components_ > 1 and model.n_parameters_ < model.n_rows_
        starts = (True, False) if searched else (True,)
        again = (refit(model, block.rows, block.weights, warm_start=warm) for warm in starts)
        return max([model, *again], key=lambda each: each.log_likelihood_ - each.penalty_)

    def classes(
        self, X: Any, sample_weight: Any = None, n_resamples: int = 0, *, within: int | None = None
    ) -> pd.DataFrame:
        """The table that a latent class paper reports: each K, with the best model's structure.

        X is the table that was fitted, and each model is fitted to it as closely as the best.
        `within` keeps to the counts that near the best.

        `sabic` is Sclove's sample-adjusted BIC, and `entropy` is 1 for certain labels.
        `smallest_class` is the least weight, and `smallest_label` the least share of the labels.
        `lowest_posterior` is the least mean posterior among a label's rows, and `lowest_recall` the
        least share of a class that gets its label. With `n_resamples`, `blrt_p_value` tests each K
        against K - 1.
        """
        table, lines, block = self.table, [], self.best.used_rows(X, sample_weight)
        table = table[table["covariance_type"] == table["covariance_type"].iloc[0]]
        table = table[(table["n_components"] - self.best_count).abs() <= (within or np.inf)]
        for place, row in table.iterrows():
            model, k, q = (
                self._fitted_closely(place, block),
                row["n_components"],
                row["n_parameters"],
            )
            resp, counts, fit = model.fitted_.posteriors(block), block.counts, model.log_likelihood_
            labels, doubt = resp.argmax(axis=1), counts @ entr(resp).sum(axis=1) / counts.sum()
            each = counts, counts * resp.max(axis=1)
            sizes, sure = (np.bincount(labels, w, k)[:k] for w in each)
            certainty = counts @ np.log(resp.max(axis=1)) * model.n_rows_ / block.total
            criteria = dict(row) | model.fitted_.criteria(model.n_rows_, fit, certainty)
            line = {"classes": k, "log_likelihood": fit, "parameters": q}
            line |= {name: criteria[name] for name in ("aic", "bic", "cv") if name in criteria}
            line["sabic"] = q * np.log((model.n_rows_ + 2) / 24) - 2 * fit
            line |= {"icl": criteria["icl"], "entropy": 1 - doubt / np.log(k) if k > 1 else np.nan}
            line |= {
                "smallest_class": model.weights_.min(),
                "smallest_label": sizes.min() / block.total,
            }
            line["lowest_posterior"] = (sure / sizes.clip(1e-300)).min()
            line["lowest_recall"] = (sure / (counts @ resp[:, :k]).clip(1e-300)).min()
            if n_resamples and k > 1:
                test = bootstrap_test(
                    X, k - 1, n_resamples, sample_weight=sample_weight, estimator=model
                )
                line["blrt_p_value"] = test.p_value
            lines.append(line)
        return pd.DataFrame(lines).sort_values("classes", ignore_index=True)

    def __repr__(self) -> str:
        best = self.table.iloc[0]
        title = f"Best by {self.criterion}: {best.covariance_type}, K = {best.n_components}"
        return "\n".join([title, self.table.head().to_string(index=False), *self.notes])


def of_one(model: Any, X: Any, sample_weight: Any = None) -> Selection:
    """A selection in which a fitted model had no rival. Its ICL is of these rows' labels."""
    block = model.used_rows(X, sample_weight)
    certainty = model.fitted_.totals(block, entropy=True)[2] * model.n_rows_ / block.total
    criteria = model.fitted_.criteria(model.n_rows_, model.log_likelihood_, certainty)
    return Selection(_table([(model, criteria)]), [model], _skipped([]), "bic")


def _table(ranked: list[tuple[Any, dict[str, float]]]) -> pd.DataFrame:
    names = "covariance_type", "n_components", "log_likelihood", "n_parameters"
    rows = [{name: getattr(model, f"{name}_", "") for name in names} | own for model, own in ranked]
    return pd.DataFrame(rows)


def _skipped(reasons: list[Any]) -> pd.DataFrame:
    return pd.DataFrame(reasons, columns=["covariance_type", "n_components", "reason"])


def elbow(counts: Any, values: Any) -> int:
    """The first count from which no further step, on average, falls by a tenth of the whole."""
    fall = values[0] - np.min(values)
    for i in range(len(counts) - 1):
        if ((values[i] - values[i + 1 :]) / (counts[i + 1 :] - counts[i])).max() <= _FLAT * fall:
            return int(counts[i])
    return int(counts[-1])


def select(
    X: Any,
    n_components: int | str | Iterable[int] = "auto",
    covariance_types: str | Iterable[str] = "auto",
    criterion: str = "bic",
    *,
    sample_weight: Any = None,
    labels: Any = None,
    checkpoint: Any = None,
    errors: Any = None,
    estimator: Any = None,
    **options: Any,
) -> Selection:
    """Fit every combination of K and covariance structure, and rank them.

    Parameters
    ----------
    X : array or DataFrame of shape (n, d)
    n_components : int, iterable of int or "auto"
        "auto" tries 1 to 9, and goes on while the best is among the last three.
    covariance_types : "auto", "all", a name, or several
        "auto" is any that `options` name, or the estimator's unless that is its default, or else
        the eight structures that ignore units. "all" is the 14.
    criterion : {"bic", "aic", "icl", "cv"}
        Lower is better. "cv" is -2 x the five-fold held-out log-likelihood.
    sample_weight, labels, checkpoint, errors : optional
        As for `GaussianMixture.fit`.
    estimator : optional
        The model to vary; `GaussianMixture()` by default.
    **options
        Options for that model, such as `random_state`, `n_jobs` or `verbose`.

    Examples
    --------
    >>> from gaussmix import select
    >>> from sklearn.datasets import load_iris
    >>> select(load_iris().data, covariance_types="all").best.n_components
    2
    """
    if not isinstance(estimator, BaseMixture | None):
        raise ValueError(f"select compares mixtures, and does not take {type(estimator).__name__}.")
    template = (GaussianMixture() if estimator is None else clone(estimator)).set_params(**options)
    stated = (
        "covariance_type" in options or template.covariance_type != type(template).covariance_type
    )
    if stated and isinstance(covariance_types, str) and covariance_types == "auto":
        covariance_types = template.covariance_type
    inputs = {"sample_weight": sample_weight, "labels": labels, "checkpoint": checkpoint}
    ranked, reasons = template.compare_models(
        X, n_components, covariance_types, criterion, errors=errors, **inputs
    )
    return Selection(_table(ranked), [model for model, _ in ranked], _skipped(reasons), criterion)
