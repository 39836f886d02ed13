"""A mixture's fields in a model file, as docs/model-format.md lists them."""

from dataclasses import replace
from typing import Any

import numpy as np

from gaussmix.checks import Array, check_proportions, column_name
from gaussmix.fitting.result import Result
from gaussmix.model.fitted import Fitted
from gaussmix.model.noise import Noise
from gaussmix.model.part import P, Part
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import gaussian_mixture
from gaussmix.model.state import State
from gaussmix.model.transforms.logs import Logs

_BOX = ("low", "high", "widths")


def fitted_fields(fitted: Fitted[P]) -> dict[str, Any]:
    (part,), (own,) = fitted.model.parts, fitted.params.parts
    if abs(fitted.weights.sum() + fitted.noise_weight - 1) > 1e-6:
        raise ValueError("weights_ must sum to 1 for the model to be saved.")
    fields: dict[str, Any] = {"logs": None}
    for logs in fitted.model.transforms:
        assert isinstance(logs, Logs)
        fields["logs"] = {"columns": logs.columns, "shifts": logs.shifts}
    return fields | weight_fields(fitted) | part.to_state(own)


def weight_fields(fitted: Fitted[P]) -> dict[str, Any]:
    noise = fitted.model.gate.noise
    box = noise and dict(zip(_BOX, (noise.low, noise.high, noise.widths), strict=True))
    return {"n_parameters": fitted.n_parameters, "noise": box, "weights": fitted.weights}


def read_weights(state: State, k: int, d: int) -> tuple[Array, Noise | None]:
    weights, noise = state.array("weights", k), None
    if state.has("noise"):
        low, high, widths = (state.group("noise").array(name, d) for name in _BOX)
        noise = Noise(low, high, widths)
        if (noise.widths <= 0).any() or (noise.high < noise.low).any():
            raise ValueError("the noise's box is empty")
    check_proportions("weights", np.append(weights, max(1 - weights.sum(), 0) * bool(noise)), k + 1)
    return weights, noise


def read_fitted(state: State, kind: type[Part[P]]) -> Fitted[P]:
    part, own = kind.from_state(state)
    (k, d), transforms = own.means.shape, []
    weights, noise = read_weights(state, k, d)
    if state.has("logs"):
        logs = state.group("logs")
        names = state.names("columns", d) if state.has("columns") else None
        columns = logs.positions("columns", None, d)
        labels = tuple(column_name(names, j) for j in columns)
        transforms.append(Logs(columns, logs.array("shifts", len(columns)), labels))
    return with_training(Fitted.of(weights, part, own, noise, tuple(transforms)), state)


def with_training(fitted: Fitted[P], state: State) -> Fitted[P]:
    """With what the information criteria need."""
    excess = state.group("training").number("grid_excess") if state.has("training") else 0.0
    return replace(fitted, n_fitted=state.count("n_parameters"), grid_excess=excess)


def training_fields(result: Result[P]) -> dict[str, Any]:
    names = "n_rows", "log_likelihood", "converged", "labelled", "trace"
    fields = {name: getattr(result, name) for name in names}
    fields["grid_excess"] = result.fitted.grid_excess
    if result.deconvolved:
        fields["deconvolved"] = True
    if result.penalty is not None:
        fields["penalty"] = result.penalty
    return fields


def read_result(state: State, fitted: Fitted[P]) -> Result[P]:
    saved = state.group("training")
    trace, total = saved.array("trace", None), saved.number("n_rows")
    if not len(trace) or total <= 0:
        raise ValueError("the record of training is empty")
    flags = saved.get("converged", bool), saved.get("labelled", bool)
    penalty = saved.number("penalty") if saved.has("penalty") else None
    errors = saved.has("deconvolved") and saved.get("deconvolved", bool)
    return Result(fitted, total, saved.number("log_likelihood"), trace, *flags, penalty, (), errors)


def gaussian_fields(mixture: Fitted[Ellipsoids]) -> dict[str, Any]:
    """A plain Gaussian mixture, for a model that holds several."""
    own = mixture.summary
    return {"weights": mixture.weights, "means": own.means, "covariances": own.covariances}


def read_gaussians(state: State, d: int, covariance_type: str | None = None) -> Fitted[Ellipsoids]:
    means = state.array("means", None, d)
    diagonal = np.array(state.get("covariances", list), object).ndim == 2
    covariances = state.covariances("covariances", *means.shape, *[d] * (not diagonal))
    weights = state.proportions("weights", len(means))
    return gaussian_mixture(weights, means, covariances, covariance_type)
