"""What a paper reports of a latent class model: its profiles, and how outcomes differ."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, logit, ndtri

from gaussmix.estimators.covariates import complete_rows
from gaussmix.estimators.frames.reading import as_frame
from gaussmix.estimators.table import TableMixture
from gaussmix.estimators.table_attributes import by_value
from gaussmix.estimators.weights import check_weights
from gaussmix.kernels.compile import Array
from gaussmix.limits import CATEGORY_LEVELS, INFORMATION_CELLS
from gaussmix.model.information import standard_errors
from gaussmix.model.transforms.covariates import Covariates

_Z = float(ndtri(0.975))


def class_profiles(model: Any, X: Any, sample_weight: Any = None) -> pd.DataFrame:
    """Each class's weight, means and probabilities, with standard errors and 95% intervals.

    X is the table that a `TableMixture` was fitted to. Means are on the scales of `scale_names_`.
    A parameter that the rows cannot identify has no standard error.
    """
    if not isinstance(model, TableMixture) or not isinstance(model.projection_, Covariates | None):
        raise ValueError("class_profiles takes a fitted TableMixture.")
    cells, fitted = model.block_of(X, sample_weight), model.fitted_
    if (model.n_parameters_ + len(cells)) * model.n_parameters_ > INFORMATION_CELLS:
        raise ValueError("There are too many rows and parameters for standard errors.")
    design = np.ones((len(cells), 1))
    if covariates := model.projection_:
        design = covariates.design((cells := complete_rows(covariates, cells)).rows)
    errors = standard_errors(fitted, fitted.model.forward(cells), design)
    if not errors.identified:
        message = "The model is not identified: other parameters fit as well. Fit fewer classes."
        warnings.warn(message, stacklevel=2)
    lines = [("weight", "", "", model.weights_, errors.weights)]
    means = zip(model.scale_names_, model.means_.T, errors.means.T, strict=True)
    lines += [("mean", name, "", mean, error) for name, mean, error in means]
    columns = [model.scale_.schema.columns[each.position] for each in model.scale_.discrete]
    for column, table in zip(columns, errors.probabilities, strict=True):
        own = model.probabilities_[column.name]
        if column.kind == "count":
            lines += [("mean", column.name, "", own.to_numpy() @ range(own.shape[1]), table[:, 0])]
            continue
        spreads = by_value(column, table)
        lines += [("probability", column.name, v, own[v], spreads[v]) for v in own.columns]
    table = pd.DataFrame(
        [(*line[:3], c, line[3][c], line[4][c]) for line in lines for c in range(len(line[3]))],
        columns=["parameter", "column", "level", "class", "estimate", "standard_error"],
    )
    values, reach = table["estimate"], _Z * table["standard_error"]
    inner = values.clip(1e-12, 1 - 1e-12)  # a probability's interval is even in its log odds
    for name, side in ("lower", -1), ("upper", 1):
        bounded = expit(logit(inner) + side * reach / (inner * (1 - inner)))
        table[name] = (values + side * reach).where(table["parameter"] == "mean", bounded)
    return table


class Outcomes(NamedTuple):
    """The result of `compare_outcomes`."""

    means: pd.DataFrame  # each class's mean, or its share of each level
    tests: pd.DataFrame  # for each outcome, the Wald test that the classes are alike


def bch_weights(resp: Array, counts: Array) -> Array:
    """Each row's weight in each class, which undoes the errors of its likeliest label."""
    labels = np.eye(resp.shape[1])[resp.argmax(axis=1)]
    confusion = (resp.T * counts) @ labels / (counts @ resp)[:, None]
    if np.linalg.cond(confusion) > 1e4:
        raise ValueError("The classes overlap too much to compare outcomes; fit fewer of them.")
    return labels @ np.linalg.inv(confusion)


def _as_numbers(series: pd.Series) -> tuple[pd.DataFrame, bool]:
    """An outcome's known values as they are, or as a mark for each level; and which of the two."""
    if pd.api.types.is_numeric_dtype(series := series.dropna().infer_objects()):
        return series.astype(float).to_frame(""), False
    if series.nunique() > CATEGORY_LEVELS:
        raise ValueError(f"The outcome {series.name!r} has over {CATEGORY_LEVELS} levels.")
    return pd.get_dummies(series.astype(str).str.strip(), dtype=float), True


def compare_outcomes(model: Any, X: Any, outcomes: Any, sample_weight: Any = None) -> Outcomes:
    """Compare columns that are outside a model across its classes.

    This is the three-step method of Bolck, Croon and Hagenaars (2004), with the sandwich standard
    errors of Vermunt (2010). `outcomes` is a Series or frame with a row for each of X's.
    """
    resp, frame = np.asarray(model.predict_proba(X), float), as_frame(outcomes)
    if len(frame) != len(resp):
        raise ValueError(f"X has {len(resp)} rows, and outcomes has {len(frame)}.")
    counts, k = check_weights(sample_weight, len(resp)), resp.shape[1]
    counts = np.ones(len(resp)) if counts is None else counts
    shares, means, tests = bch_weights(resp, counts), [], []
    for name, series in frame.reset_index(drop=True).items():
        values, marked = _as_numbers(series)
        own, rows, y = shares[values.index], counts[values.index], values.to_numpy()
        if len(y) < 2 or not np.isfinite(y).all() or not np.ptp(y, axis=0).any():
            raise ValueError(f"The outcome {name!r} needs finite values that vary.")
        own = own / (rows @ own)
        centres = (own.T * rows) @ y
        influence = own[:, :, None] * (y[:, None] - centres) * np.sqrt(rows)[:, None, None]
        errors = np.linalg.norm(influence, axis=0)
        means += [
            (name, level, c, centres[c, i], errors[c, i])
            for i, level in enumerate(values.columns)
            for c in range(k)
        ]
        gaps = (centres[1:] - centres[0])[:, int(marked) :].ravel()
        spread = (influence[:, 1:] - influence[:, :1])[:, :, int(marked) :].reshape(len(y), -1)
        wald = float(gaps @ np.linalg.pinv(spread.T @ spread, hermitian=True) @ gaps)
        tests.append((name, wald, len(gaps), chdtrc(len(gaps), wald)))
    table = pd.DataFrame(means, columns=["outcome", "level", "class", "estimate", "standard_error"])
    reach = _Z * table["standard_error"]
    table = table.assign(lower=table["estimate"] - reach, upper=table["estimate"] + reach)
    return Outcomes(table, pd.DataFrame(tests, columns=["outcome", "wald", "dof", "p_value"]))
