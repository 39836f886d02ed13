"""Fits a `TableMixture` whose weights depend on covariates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, softmax

from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.data.schema import Schema
from gaussmix.estimators.base import Skipped
from gaussmix.estimators.frames import sources
from gaussmix.estimators.frames.reading import Encoded
from gaussmix.estimators.frames.survey import Wishes
from gaussmix.fitting.em import Stop, converge
from gaussmix.fitting.logit import DESIGN, LogitModel
from gaussmix.fitting.result import Result, SingularFit
from gaussmix.kernels.compile import Array
from gaussmix.model.fitted import Fitted
from gaussmix.model.floor import find_floor
from gaussmix.model.information import standard_errors
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.transforms.covariates import Covariates

_STOP = Stop(3000, 1e-6)
_SEPARATED = 12.0  # log odds over one spread of a number, or between two levels


def among(schema: Schema, names: Sequence[str]) -> Covariates:
    for name in names:
        if name not in schema.names:
            raise ValueError(f"The covariate {name!r} cannot be used: {schema.left_out[name]}.")
        if schema.columns[schema.names.index(name)].censored:
            raise ValueError(f"The covariate {name!r} has censored cells.")
    if len(names) == len(schema.columns):
        raise ValueError("Every column is a covariate, so there is nothing to fit.")
    return Covariates(schema, tuple(names))


def complete_rows(covariates: Covariates, block: Block) -> Block:
    """Those with every covariate. The others are left out of a fit, as poLCA and Mplus do."""
    return block[np.flatnonzero(~np.isnan(block.rows[:, covariates.positions]).any(axis=1))]


def standardiser(design: Array, terms: Sequence[str], role: str) -> Array:
    """The matrix that centres and scales a design, whose first term is the intercept."""
    if len(design) <= len(terms):
        raise ValueError(f"Only {len(design)} rows have every {role}; that is too few.")
    centres, spreads = design.mean(axis=0), design.std(axis=0)
    spreads[spreads <= 1e-12 * np.abs(centres)] = np.inf
    matrix = np.diag(1 / spreads)
    matrix[0] = np.append(1.0, -(centres / spreads)[1:])
    left = np.abs(np.diagonal(np.linalg.qr(design @ matrix, mode="r"))) / np.sqrt(len(design))
    if (left < 1e-6).any():
        raise ValueError(
            f"The {role} {terms[(left < 1e-6).argmax()]!r} is constant, or collinear with those "
            "before it; leave it out."
        )
    return matrix


def with_logit(starts: Sequence[Fitted[Any]], covariates: Covariates, cells: Block) -> Result[Any]:
    """The joint fit, from each optimum that the search found without the covariates.

    The classes are then numbered from the largest, which is the reference.
    """
    design = covariates.design(cells.rows)
    matrix, ends = standardiser(design, covariates.terms, "covariate"), []
    for start in starts:
        rows = start.model.forward(covariates.forward(cells))
        rows = replace(rows, extras={**rows.extras, DESIGN: design @ matrix})
        gated = LogitModel(_floored(start.untransformed.model, rows))
        ends.append(converge(gated, rows, gated.start(start.params, len(matrix)), _STOP))
    if not np.isfinite((end := max(ends, key=lambda each: each.score)).objective):
        raise SingularFit
    coefficients = end.params.coefficients @ matrix.T
    weights = np.average(softmax(design @ coefficients.T, axis=1), 0, cells.counts).clip(1e-300)
    order = np.argsort(-weights, kind="stable")
    own = replace(
        covariates,
        coefficients=coefficients[order] - coefficients[order[0]],
        weights=weights[order],
    )
    _refuse_separation(own, design)
    model = replace(starts[0].model, transforms=(own, *starts[0].model.transforms))
    params = Params(weights, end.params.params.parts).take(order)
    fitted = Fitted(model, params, starts[0].n_parameters + own.n_parameters)
    total = float(fitted.totals(cells)[1])
    return Result(fitted, cells.total, total, end.trace, end.converged, False, 0.0)


def _floored(model: Model[Any], rows: Block) -> Model[Any]:
    """A frozen model has lost its floor."""
    first, *others = model.parts
    if isinstance(first, Gaussian):
        first = replace(first, floor=find_floor(model.split(rows)[0]).variances)
    return replace(model, parts=(first, *others))


def _refuse_separation(covariates: Covariates, design: Array) -> None:
    assert covariates.coefficients is not None
    marks = np.isin(design, (0, 1)).all(axis=0)
    reach = np.ptp(covariates.coefficients, axis=0) * np.where(marks, 1, design.std(axis=0))
    if reach[1:].max() > _SEPARATED:
        raise ValueError(
            f"The covariate {covariates.terms[1 + reach[1:].argmax()]!r} separates the classes "
            "perfectly, so its odds ratio has no finite estimate. Join its levels, fit fewer "
            "classes, or make it one of the modelled columns."
        )


def coefficient_table(fitted: Fitted[Any], cells: Block) -> pd.DataFrame:
    covariates = fitted.model.transforms[0]
    assert isinstance(covariates, Covariates)
    design = covariates.design(cells.rows)
    errors = standard_errors(fitted, fitted.model.forward(cells), design).coefficients
    return odds_table(covariates, errors.ravel())


def odds_table(covariates: Covariates, errors: Array) -> pd.DataFrame:
    assert covariates.coefficients is not None
    k, q = covariates.coefficients.shape
    values, reach = covariates.coefficients[1:].ravel(), ndtri(0.975) * errors
    odds = np.exp(np.clip([values, values - reach, values + reach], -700, 700))
    table = {"class": np.arange(1, k).repeat(q), "term": covariates.terms * (k - 1)}
    table |= {"coefficient": values, "standard_error": errors}
    table |= {"p_value": 2 * ndtr(-np.abs(values / errors))}
    return pd.DataFrame(table | dict(zip(("odds_ratio", "lower", "upper"), odds, strict=True)))


def compare_with_covariates(
    template: Any,
    X: Any,
    counts: Any,
    covariance_types: Any,
    criterion: str,
    sample_weight: Any = None,
    labels: Any = None,
    checkpoint: Any = None,
) -> tuple[list[tuple[Any, dict[str, float]]], list[Skipped]]:
    """As `compare_models`. Each K's best structure is found without them, and then refitted."""
    if criterion == "cv" or checkpoint or labels is not None or not sources.in_memory(X):
        raise ValueError("covariates do not work with streams, labels, checkpoints or cv.")
    if template.fixed_weights is not None:
        raise ValueError("covariates do not work with fixed_weights.")
    names = [str(name) for name in np.ravel(template.covariates)]
    if unknown := [name for name in names if name not in map(str, getattr(X, "columns", names))]:
        raise ValueError(f"covariates has {unknown[0]!r}, which is not a column of X.")
    wishes = Wishes.of(template.kinds, template.missing, template.real)
    kinds = dict.fromkeys(names, "auto") | dict.fromkeys(template.logged_names(), "amount")
    wishes = replace(wishes, kinds=kinds | {**wishes.kinds})
    schema, every, named = sources.survey(X, sample_weight, wishes)
    aside = among(schema, names)
    rows = sources.open_cells(X, schema, 1, schema.censored, sample_weight, None)
    assert isinstance(rows, Memory)
    cells, options = complete_rows(aside, rows.block), template.get_params(deep=False)
    standardiser(aside.design(cells.rows), aside.terms, "covariate")
    plain = type(template)(**options | {"covariates": None, "kinds": None})
    inputs = {"sample_weight": cells.weights, "labels": None, "checkpoint": None}
    rest, found = Encoded(aside.narrow, aside.forward(cells).rows), []
    ranked, skipped = plain.compare_models(rest, counts, covariance_types, criterion, **inputs)
    for k, start in {model.n_components_: model for model, _ in reversed(ranked)}.items():
        try:
            result = with_logit([m.fitted_ for m in (start, *start.alternatives_)], aside, cells)
        except ValueError as error:
            skipped.append((start.covariance_type_, k, str(error).rstrip(".")))
            continue
        twin, fitted = type(template)(**options), result.fitted
        twin.projection_, twin.training_scale = fitted.model.transforms
        twin.n_features_in_, twin.coefficients_ = len(every), coefficient_table(fitted, cells)
        if named:
            twin.feature_names_in_ = np.array(every, object)
        scores = fitted.criteria(*fitted.totals(cells, entropy=True))
        found.append((twin.adopt(result).pinned(), scores))
    if not found:
        raise ValueError(f"{skipped[-1][2]}.")
    return sorted(found, key=lambda each: each[1][criterion]), skipped
