"""The fields of a table's mixture in a model file."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.schema import Schema
from gaussmix.kernels.levels import FREE
from gaussmix.model.charts import NoErrors
from gaussmix.model.fitted import Fitted
from gaussmix.model.gates import Gate, Weights
from gaussmix.model.logit import Logit
from gaussmix.model.model import Model, Params
from gaussmix.model.parts import PARTS
from gaussmix.model.parts.discrete import Discrete
from gaussmix.model.parts.regression import Lines, Regression
from gaussmix.model.state import State
from gaussmix.model.transforms.autoencoder import Autoencoder, Layers
from gaussmix.model.transforms.by_kind import ByKind
from gaussmix.model.transforms.by_schema import BySchema, ByTerm
from gaussmix.model.transforms.projection import Projection
from gaussmix.storage.mixtures import read_weights, weight_fields
from gaussmix.storage.schemas import read_schema, schema_fields
from gaussmix.tabular.covariates import Deferred

_BY_COLUMN = ("knees", "centre", "scales", "noise")
_NETWORKS = ("encoder", "decoder")


def _groups(scale: ByKind) -> dict[str, str]:
    """The group of fields for each part that a table has, and the part's name."""
    groups = {"gaussian": "censored"} if scale.powers else {}
    return groups | ({"discrete": "discrete"} if scale.discrete else {})


def fitted_fields(fitted: Fitted[Any]) -> dict[str, Any]:
    *before, scale = fitted.model.transforms
    assert isinstance(scale, ByKind)
    each = zip(_groups(scale), fitted.model.parts, fitted.params.parts, strict=True)
    fields: dict[str, Any] = {"schema": schema_fields(scale.schema), "powers": scale.powers}
    for projection in before:
        assert isinstance(projection, Projection)
        fields["schema"] = schema_fields(projection.schema)
        fields["projection"] = {name: getattr(projection, name) for name in (*_BY_COLUMN, "basis")}
        if isinstance(projection, Autoencoder):
            for name in _NETWORKS:
                fields["projection"][name] = [{"weights": w} for w in getattr(projection, name)]
    return fields | gate_fields(fitted) | {group: part.to_state(own) for group, part, own in each}


def gate_fields(fitted: Fitted[Any]) -> dict[str, Any]:
    if not isinstance(gate := fitted.model.gate, Logit):
        return weight_fields(fitted)
    errors = None
    with suppress(NoErrors):
        errors = gate.errors and np.nan_to_num(gate.errors())
    logit = {"coefficients": fitted.params.gate[:, 1:], "standard_errors": errors}
    return weight_fields(fitted) | {"logit": logit}


def _read_layers(layers: list[State], inputs: int) -> Layers:
    found = []
    for layer in layers or [State({})]:
        found.append(layer.array("weights", inputs + 1, None))
        inputs = found[-1].shape[1]
    return tuple(found)


def _read_projection(state: State, schema: Schema) -> Projection:
    d = len(schema.continuous)
    knees, centre, scales, noise = (state.array(name, d) for name in _BY_COLUMN)
    basis = state.array("basis", d, None)
    if not basis.any() or min(scales.min(), noise.min()) <= 0:
        raise ValueError("the projection is not valid")
    if not state.has("encoder"):
        return Projection(schema, knees, centre, scales, basis, noise)
    encoder = _read_layers(state.groups("encoder"), basis.shape[1])
    decoder = _read_layers(state.groups("decoder"), encoder[-1].shape[1] // 2)
    if encoder[-1].shape[1] % 2 or decoder[-1].shape[1] != d:
        raise ValueError("the networks do not suit the columns")
    return Autoencoder(schema, knees, centre, scales, basis, noise, encoder, decoder)


def read_gate(
    state: State, scale: BySchema, shape: tuple[int, int], n_discrete: int = 0
) -> tuple[Gate, Array]:
    """For means of this shape."""
    (weights, noise), k = read_weights(state, *shape), shape[0]
    noise = noise and replace(noise, n_discrete=n_discrete)
    if (q := 1 + len(scale.covariates.terms)) == 1:
        return Weights(noise=noise), weights
    own = state.group("covariates" if state.has("covariates") else "logit")
    logits, errors = own.array("coefficients", k, q), None
    if not np.isfinite(scale.term_units).all():
        raise ValueError("a covariate has no range")
    if state.has("covariates"):  # version 2 has them in the covariates' own units
        logits = np.linalg.solve(scale.term_units, logits.T).T
    if own.has("standard_errors"):
        saved = own.array("standard_errors", (k - 1) * q)
        errors = Deferred(np.where(saved > 0, saved, np.nan))
    return Logit(n_terms=q, errors=errors, noise=noise), np.c_[weights, logits]


def _with_covariates(state: State, schema: Schema) -> tuple[Schema, State]:
    """Version 2 names them apart from the schema, and orders their terms by those names."""
    own = state.group("covariates")
    if not {*(names := own.words("names"))} < {*schema.names}:
        raise ValueError("the covariates are not valid")
    columns = (replace(c, role="covariate") if c.name in names else c for c in schema.columns)
    schema = replace(schema, columns=tuple(columns))
    ranks = [-1, *(names.index(schema.names[j]) for j in schema.design("covariate").sources)]
    places, k = np.argsort(np.argsort(ranks, kind="stable")), len(state.get("weights", list))
    errors = own.array("standard_errors", (k - 1) * len(ranks)).reshape(k - 1, len(ranks))
    moved = {"coefficients": own.array("coefficients", k, len(ranks))[:, places]}
    moved["standard_errors"] = errors[:, places].ravel()
    return schema, State({**state.fields, "covariates": moved})


def _read_scale(state: State, schema: Schema) -> ByKind:
    powers = state.array("powers", len(schema.continuous))
    if ((powers < 0) | (powers > 1)).any():
        raise ValueError("powers must lie between 0 and 1")
    return ByKind(schema, tuple(powers.tolist()))


def read_fitted(state: State) -> Fitted[Any]:
    schema, k = read_schema(state.group("schema")), len(state.get("weights", list))
    if state.has("covariates"):
        schema, state = _with_covariates(state, schema)
    projected = state.has("projection")
    projection = _read_projection(state.group("projection"), schema) if projected else None
    scale = _read_scale(state, projection.narrow if projection else schema)
    names = _groups(scale)
    names |= {"gaussian": "student"} if scale.powers and state.group("gaussian").has("dof") else {}
    each = (PARTS[name].from_state(state.group(group)) for group, name in names.items())
    parts, values = zip(*each, strict=True)
    widths = [width for width in (len(scale.powers), len(scale.discrete)) if width]
    sizes = np.diff(parts[-1].starts).tolist() if isinstance(parts[-1], Discrete) else []
    shapes = [own.means.shape for own in values]
    if shapes != [(k, m) for m in widths] or sizes != [each.n_levels for each in scale.discrete]:
        raise ValueError("the parameters do not suit the schema")
    scale = replace(scale, free_ratings=FREE in getattr(parts[-1], "families", ()))
    columns = tuple(np.split(np.arange(sum(widths)), widths[:1])) if len(parts) > 1 else ()
    gate, own = read_gate(state, scale, (k, sum(widths)), len(scale.discrete))
    model = Model(k, parts, gate, (*filter(None, [projection]), scale), columns)
    return Fitted(model, Params(own, values))


def read_regressions(state: State, schema: Schema) -> Fitted[Lines]:
    (part, own), scale = Regression.from_state(state), ByTerm(schema)
    if len(schema.positions("response")) != 1 or len(scale.design.terms) != own.means.shape[1]:
        raise ValueError("the parameters do not suit the schema")
    gate, weights = read_gate(state, scale, own.means.shape)
    return Fitted(Model(len(weights), (part,), gate, (scale,)), Params(weights, (own,)))
