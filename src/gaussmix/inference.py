"""What a paper reports of a mixture: its parameters, and how outcomes differ across its classes."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import pinvh
from scipy.special import chdtrc, expit, logit, ndtri

from gaussmix.checks import Array
from gaussmix.columns.hints import Hints
from gaussmix.columns.reading import read
from gaussmix.columns.sources import Frames
from gaussmix.data.block import Block
from gaussmix.data.sample import weighty
from gaussmix.data.schema import Design, Table
from gaussmix.estimators import uncertainty
from gaussmix.estimators.joined import mixture_of
from gaussmix.estimators.regression import RegressionMixture
from gaussmix.estimators.structured import StructuredMixture
from gaussmix.estimators.tabular import TabularMixture
from gaussmix.model.model import Params
from gaussmix.model.transforms.by_kind import within_pools

_Z = float(ndtri(0.975))
_FEWEST = 2.0  # rows that a class needs to have a mean, and standard errors that they need above 0
_WITH_ERRORS = TabularMixture, StructuredMixture  # the mixtures that have standard errors
Estimates = Callable[[Params[Any]], Array]  # (K, one for each of some names)
Names = list[tuple[str, str, Any]]  # a parameter, a column and a level


def _of_lines(model: RegressionMixture) -> Iterator[tuple[Names, Estimates]]:
    terms, up = [*model.names], model.response_

    def lines(params: Params[Any]) -> Array:
        (own,) = params.parts
        intercepts = own.means[:, up] - (own.means * own.slopes).sum(axis=1)
        return np.c_[intercepts, np.delete(own.slopes, up, axis=1), np.sqrt(own.variances)]

    sigma = "sigma", terms.pop(up), ""
    yield [*(("coefficient", term, "") for term in ["intercept", *terms]), sigma], lines


def _of_columns(model: Any) -> Iterator[tuple[Names, Estimates]]:
    table = isinstance(model, TabularMixture)
    names = model.scale_names_ if table else model.distribution_.columns or model.schema_.names
    if len(names):
        yield [("mean", str(name), "") for name in names], lambda params: params.parts[0].means
    if not (table and model.scale_.discrete):
        return
    found, maps = Names(), []
    for j, _, n_levels in model.scale_.discrete:
        column, marks = model.schema_.columns[j], np.eye(n_levels)
        if column.kind == "count":
            found.append(("mean", column.name, ""))
            maps.append(np.arange(n_levels)[:, None])
            continue
        found += [("probability", column.name, level) for level in column.masses or column.levels]
        maps.append(
            marks[:, 1:] if column.masses else marks[:, column.pools] * within_pools(column)
        )
    blend = sparse.block_diag(maps, "csr")
    yield found, lambda params: params.parts[-1].probabilities @ blend


def _shares(model: Any, cells: Block) -> Callable[[Params[Any]], Array]:
    """Each row's prior weights, of which a few thousand stand for all."""
    gate, rows = model.fitted_.model.gate, model.fitted_.model.forward(cells)
    return lambda params: np.exp(gate.log_weights(params.gate) + gate.offsets(params.gate, rows))


def _with_intervals(table: pd.DataFrame, bounded: Any) -> pd.DataFrame:
    """The interval of a `bounded` estimate, which is a probability, is even in its log odds."""
    values, reach = table["estimate"], _Z * table["standard_error"]
    inner = values.clip(1e-12, 1 - 1e-12)
    for name, side in ("lower", -1), ("upper", 1):
        odds = expit(logit(inner) + side * reach / (inner * (1 - inner)))
        odds = np.where((inner * (1 - inner) < 1e-6) & (reach < 1e-4), values, odds)
        table[name] = np.where(bounded, odds, values + side * reach)
    return table


def class_profiles(
    model: Any, X: Any, sample_weight: Any = None, *, labels: Any = None, errors: bool = True
) -> pd.DataFrame:
    """Each class's weight, means and probabilities, with standard errors and 95% intervals.

    X, `sample_weight` and `labels` are those of the fit. Means are on the fitted scales, and a
    regression gives its coefficients. A parameter that the rows cannot identify has no standard
    error. With `errors=False` none has, which saves the work.
    """
    if not isinstance(model, _WITH_ERRORS) or getattr(model, "projection_", None):
        raise ValueError("class_profiles takes a Gaussian, Student-t, table or regression mixture.")
    fitted, k = model.fitted_, model.n_components_
    cells = uncertainty.with_labels(model.fitted_rows(X, sample_weight), labels, fitted)
    cells = weighty(cells)
    parts = [*(_of_lines if isinstance(model, RegressionMixture) else _of_columns)(model)]
    some = cells[:: 1 + len(cells) // 20_000]
    priors = _shares(model, some)

    def estimates(params: Params[Any]) -> Array:
        weights = priors(params)
        weights = some.counts @ weights / some.total if weights.ndim > 1 else weights
        return np.column_stack([weights, *(own(params) for _, own in parts)]).T.ravel()

    names = [("weight", "", ""), *(name for own, _ in parts for name in own)]
    keys = [(*name, c) for name in names for c in range(k)]
    table = pd.DataFrame(keys, columns=["parameter", "column", "level", "class"])
    values, spreads = estimates(fitted.params), np.full(len(table), np.nan)
    values[:k] = fitted.weights
    if errors:
        if getattr(model, "labelled_", False) != (labels is not None):
            raise ValueError("Give labels if, and only if, the model was fitted with them.")
        information = uncertainty.information(model, fitted, cells, model.weight_type)
        spreads = information.errors(estimates)
        if fitted.model.gate.by_row:  # the covariates are a sample too
            gaps = priors(fitted.params) - fitted.weights
            squares = some.counts ** (1 + information.survey) @ gaps**2
            spreads[:k] = np.sqrt(spreads[:k] ** 2 + squares / some.total / cells.total)
        if np.isnan(spreads).any():
            warnings.warn(uncertainty.UNIDENTIFIED, stacklevel=2)
    table = table.assign(estimate=values, standard_error=spreads)
    return _with_intervals(table, table["parameter"].isin(["weight", "probability"]))


class Outcomes(NamedTuple):
    """The result of `compare_outcomes`."""

    means: pd.DataFrame  # each class's mean, or its share of each level
    tests: pd.DataFrame  # for each outcome, the Wald test that the classes are alike


def bch_weights(resp: Array, labels: Array, counts: Array) -> Array:
    """Each row's weight in each class, which undoes the errors of its label. -1 is in none."""
    marks = labels[:, None] == np.arange(resp.shape[1])
    used = counts @ marks > 0
    confusion = (resp.T * counts)[used] @ marks[:, used]
    confusion /= confusion.sum(axis=1, keepdims=True)
    if np.linalg.cond(confusion) > 1e4:
        raise ValueError("The classes overlap too much to compare outcomes; fit fewer of them.")
    return marks[:, used] @ np.linalg.inv(confusion) @ np.eye(len(used))[used]


def read_outcomes(outcomes: Any) -> Table:
    if isinstance(outcomes, Table):
        return outcomes
    names = [*(frames := Frames(outcomes)).head.frame]
    schema = read(frames, names, Hints(roles=dict.fromkeys(names, "outcome"), rest="outcome"))
    return Table(schema, np.asarray(frames.cells(schema, False)))


class _Means(NamedTuple):
    """Each class's means of an outcome's m terms."""

    known: Array  # (K,): whether the class has enough values
    values: Array  # (K, m)
    influence: Array  # (n, K, m), whose products add up to the covariance
    # If the classes are alike, the covariance is the Kronecker product of these two.
    classes: Array
    terms: Array

    def lines(self, shares: bool) -> Array:
        """(K, m, 4): the estimate, its error and its interval.

        A share's interval adds two rows at each end (Agresti and Coull 1998), since a level that
        few of a class's rows have gets too small an error.
        """
        values = centres = self.values
        errors = spreads = np.linalg.norm(self.influence, axis=0)
        if shares:
            n, values = 1 / self.classes.diagonal().clip(1e-300)[:, None], values.clip(0, 1)
            centres = (n * values + _Z**2 / 2) / (n + _Z**2)
            added = centres * (1 - centres) - values * (1 - values)
            spreads = np.sqrt((n * errors**2 + added) / (n + _Z**2))
        ends = np.array([centres - _Z * spreads, centres + _Z * spreads])
        lines = np.dstack([values, errors, *(ends.clip(0, 1) if shares else ends)])
        return np.where(self.known[:, None, None], lines, np.nan)

    def test(self, shares: bool) -> tuple[float, int, float]:
        """That the classes are alike. Shares take their covariance under that hypothesis, as in
        Pearson's test, since thin cells would spoil the sandwich."""
        if self.known.sum() < 2 or np.isnan(self.influence[:, self.known]).any():
            return np.nan, 0, np.nan
        first, *others = np.eye(len(self.known))[self.known]
        contrasts = np.array(others) - first
        spread = (contrasts @ np.nan_to_num(self.influence)).reshape(len(self.influence), -1)
        alike = np.kron(contrasts @ self.classes @ contrasts.T, self.terms)
        inverse, dof = pinvh(alike if shares else spread.T @ spread, rtol=1e-10, return_rank=True)
        gaps = (contrasts @ self.values).ravel()
        return (wald := float(gaps @ inverse @ gaps)), dof, chdtrc(dof, wald) if dof else np.nan


class _ThirdStep:
    """The classes' means of any columns, and each row's influence on them."""

    def __init__(self, model: Any, X: Any, weights: Any, weight_type: Any, errors: bool) -> None:
        mixture, k, self.information = mixture_of(model), len(model.weights_), None
        cells = mixture.block_of(X, weights)
        self.counts, self.errors = cells.counts, errors
        if len({weight_type, mixture.weight_type} - {None}) > 1:
            raise ValueError(f"The model was fitted with weight_type={mixture.weight_type!r}.")
        self.survey = errors and uncertainty.is_survey(cells, weight_type or mixture.weight_type)
        if model is mixture:
            resp, labels = model.fitted_.posteriors(cells), model.fitted_.labels(cells)
        else:  # such clusters are their rows, and have no hidden classes
            resp = np.eye(k)[labels := model.predict(X)]
        self.resp = np.asarray(resp[:, :k], float)
        self.shares = bch_weights(self.resp, labels, self.counts)
        if errors and model is mixture and isinstance(model, _WITH_ERRORS):
            kind = "survey" if self.survey else "counts"
            self.information = uncertainty.information(
                model, model.fitted_, model.fitted_rows(X, weights), kind
            )

    def _through_the_fit(self, gaps: Array, sizes: Array) -> Array:
        """The labels' errors are estimated too. `gaps` (K, K, m) say how far, in all, each class's
        rows lie from each class's mean."""
        pulls = -gaps / (self.counts @ self.resp + 1e-300)[:, None, None] / sizes[:, None]
        found = self.shares[:, :, None] * np.einsum("na,acm->ncm", self.resp, pulls)
        if self.information:
            places = [*np.ndindex(pulls.shape[1:])]
            each = self.information.influences(
                np.outer(self.shares[:, c], pulls[:, c, m]) for c, m in places
            )
            fitted = self.information.block.counts > 0
            found += np.reshape(np.transpose([*each]), found.shape) * fitted[:, None, None]
        return found

    def means(self, y: Array) -> _Means:
        seen = ~np.isnan(y[:, 0])
        y, rows = np.nan_to_num(y), self.counts * seen
        squares = rows**2 if self.survey else rows
        sizes, totals = rows @ self.shares, (self.shares.T * rows) @ y
        unit = squares.sum() / rows.sum()
        known = sizes >= _FEWEST * np.maximum(np.sqrt(squares @ self.shares**2), unit)
        safe = np.where(known, sizes, 1.0)
        means, shares = totals / safe[:, None] * known[:, None], self.shares * seen[:, None] / safe
        influence = np.full((1, *means.shape), np.nan)
        if self.errors:
            influence = shares[:, :, None] * (y[:, None] - means)
            influence += self._through_the_fit(totals[:, None] - sizes[:, None, None] * means, safe)
            influence *= (self.counts if self.survey else np.sqrt(self.counts))[:, None, None]
        shifts = y - rows @ y / rows.sum()
        alike = (shares.T * squares) @ shares, (shifts.T * squares) @ shifts / squares.sum()
        return _Means(known, means, influence, *alike)


def compare_outcomes(
    model: Any,
    X: Any,
    outcomes: Any,
    sample_weight: Any = None,
    *,
    weight_type: str | None = None,
    errors: bool = True,
) -> Outcomes:
    """Compare columns that are outside a model across its classes.

    This is the three-step method of Bolck, Croon and Hagenaars (2004). Its sandwich errors allow
    for the fit of the classes too. `outcomes` is a Series or frame with a row for each of X's. A
    class with hardly any values of an outcome has no mean, and no part in its test.
    `weight_type` is by default the model's, and `errors` is as for `class_profiles`.
    """
    step = _ThirdStep(model, X, sample_weight, weight_type, errors)
    schema, cells = read_outcomes(outcomes)
    if len(cells) != len(step.resp):
        raise ValueError(f"X has {len(step.resp)} rows, and outcomes has {len(cells)}.")
    lines, tests = [], []
    for j, column in enumerate(schema.columns):
        # Numbers and truth values get their mean, and a category a share for each level.
        marked = column.kind == "category" or any(isinstance(own, str) for own in column.levels)
        table = np.eye(len(column.levels)) if marked else np.c_[list(column.levels)] * 1.0
        means = step.means(Design(schema, {j: table if column.coded else None}).rows(cells))
        shares = marked or (column.coded and {*table.flat} == {0, 1})
        levels = [own if own != "" else "not ticked" for own in column.levels] if marked else [""]
        each = zip(levels, means.lines(shares).swapaxes(0, 1), strict=True)
        lines += [
            (column.name, level, c, *line) for level, own in each for c, line in enumerate(own)
        ]
        tests.append((column.name, *means.test(shares)))
        if errors and np.isnan(means.influence[:, means.known]).any():
            warnings.warn(uncertainty.UNIDENTIFIED, stacklevel=2)
    names = ["outcome", "level", "class", "estimate", "standard_error", "lower", "upper"]
    return Outcomes(
        pd.DataFrame(lines, columns=names),
        pd.DataFrame(tests, columns=["outcome", "wald", "dof", "p_value"]),
    )
