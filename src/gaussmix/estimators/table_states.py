"""The fields of a `TableMixture` in a model file."""

from typing import Any

import numpy as np

from gaussmix.data.schema import Schema
from gaussmix.estimators.frames.states import read_schema, schema_fields
from gaussmix.estimators.states import with_training
from gaussmix.kernels.compile import Array
from gaussmix.model.fitted import Fitted
from gaussmix.model.model import Model, Params
from gaussmix.model.parts import PARTS
from gaussmix.model.parts.discrete import Discrete
from gaussmix.model.state import State
from gaussmix.model.transforms.autoencoder import Autoencoder, Layers
from gaussmix.model.transforms.by_kind import ByKind
from gaussmix.model.transforms.covariates import Covariates
from gaussmix.model.transforms.projection import Projection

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
        assert isinstance(projection, Projection | Covariates)
        fields["schema"] = schema_fields(projection.schema)
        if isinstance(projection, Covariates):
            fields["covariates"] = {
                "names": projection.names,
                "coefficients": projection.coefficients,
            }
            continue
        fields["projection"] = {name: getattr(projection, name) for name in (*_BY_COLUMN, "basis")}
        if isinstance(projection, Autoencoder):
            for name in _NETWORKS:
                fields["projection"][name] = [{"weights": w} for w in getattr(projection, name)]
    fields |= {"weights": fitted.weights, "n_parameters": fitted.n_parameters}
    return fields | {group: part.to_state(own) for group, part, own in each}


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


def _read_covariates(state: State, schema: Schema, weights: Array) -> Covariates:
    bare = Covariates(schema, state.words("names"))
    if not {*bare.names} < {*schema.names} or weights.min() <= 0:
        raise ValueError("the covariates are not valid")
    coefficients = state.array("coefficients", len(weights), len(bare.terms))
    return Covariates(schema, bare.names, coefficients, weights)


def _read_scale(state: State, schema: Schema) -> ByKind:
    powers = state.array("powers", len(schema.continuous))
    if ((powers < 0) | (powers > 1)).any():
        raise ValueError("powers must lie between 0 and 1")
    return ByKind(schema, tuple(powers.tolist()))


def read_fitted(state: State) -> tuple[Fitted[Any], ByKind, Projection | Covariates | None]:
    schema, k = read_schema(state.group("schema")), len(state.get("weights", list))
    projection: Projection | Covariates | None = (
        _read_projection(state.group("projection"), schema) if state.has("projection") else None
    )
    if state.has("covariates"):
        projection = _read_covariates(
            state.group("covariates"), schema, state.proportions("weights", k)
        )
    scale = _read_scale(state, projection.narrow if projection else schema)
    each = (PARTS[name].from_state(state.group(group)) for group, name in _groups(scale).items())
    parts, values = zip(*each, strict=True)
    widths = [width for width in (len(scale.powers), len(scale.discrete)) if width]
    sizes = np.diff(parts[-1].starts).tolist() if isinstance(parts[-1], Discrete) else []
    shapes = [own.means.shape for own in values]
    if shapes != [(k, m) for m in widths] or sizes != [each.n_levels for each in scale.discrete]:
        raise ValueError("the parameters do not suit the schema")
    columns = tuple(np.split(np.arange(sum(widths)), widths[:1])) if len(parts) > 1 else ()
    model = Model(k, parts, transforms=(*filter(None, [projection]), scale), columns=columns)
    return (
        with_training(Fitted(model, Params(state.proportions("weights", k), values)), state),
        scale,
        projection,
    )
