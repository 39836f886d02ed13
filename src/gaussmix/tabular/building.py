"""`Builder`: the models of one table's cells."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gaussmix.checks import Array, check_number
from gaussmix.columns.points import Points
from gaussmix.data.block import Block
from gaussmix.data.schema import Schema
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.result import Result
from gaussmix.kernels.levels import CATEGORY, RATING
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model
from gaussmix.model.noise import Noise
from gaussmix.model.part import Part
from gaussmix.model.parts.censored import Censored
from gaussmix.model.parts.discrete import Discrete
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.regression import Lines, Regression
from gaussmix.model.parts.structures import check_size, structure
from gaussmix.model.parts.student import Student
from gaussmix.model.transforms.by_kind import ByKind
from gaussmix.model.transforms.by_schema import ByTerm
from gaussmix.model.transforms.projection import Projection
from gaussmix.tabular.inputs import Inputs
from gaussmix.tabular.powers import best_powers, choose_powers, ladder
from gaussmix.tabular.variant import USUAL, Variant

_WILD = 4.0
_FIRST_ROUND_ROWS = 400


@dataclass(frozen=True)
class Builder:
    scale: ByKind
    smoothing: float = 1.0
    projection: Projection | None = None  # which the rows have been through already

    def __post_init__(self) -> None:
        check_number("smoothing", self.smoothing, 0)

    @staticmethod
    def of(
        schema: Schema,
        data: Dataset,
        counts: Sequence[int],
        logged: Collection[str],
        smoothing: float,
    ) -> "Builder":
        """With the scales that suit these rows, for models with these numbers of components."""

        def pilot(rows: Dataset, scale: ByKind, k: int) -> Model[Any]:
            m = len(scale.powers)
            name = "VVV" if rows.total >= 10 * k * m else "EEE" if rows.total >= 5 * m else "VVI"
            model = Builder(scale, smoothing).models_of(rows)(k, name if m <= 30 else "VVI")
            return replace(model, gate=Weights())

        unlabelled = replace(data, labelled=False)
        unlabelled.sample = replace(data.sample, block=replace(data.sample.block, offsets=None))
        return Builder(choose_powers(schema, logged, unlabelled, counts, pilot), smoothing)

    @staticmethod
    def for_groups(
        schema: Schema, block: Block, resp: Array, logged: Collection[str], smoothing: float
    ) -> "Builder":
        """With the scales that suit rows whose groups are known."""
        scale = ByKind(
            schema, tuple(ladder(schema.columns[j], logged)[0] for j in schema.continuous)
        )
        # The first round only puts the other columns on fair scales for the second.
        for some in slice(_FIRST_ROUND_ROWS), slice(None):
            scale = ByKind(schema, best_powers(scale, logged, block[some], resp[some]))
        return Builder(scale, smoothing)

    @staticmethod
    def on_axes(projection: Projection, smoothing: float = 1.0) -> "Builder":
        narrow = projection.narrow
        return Builder(ByKind(narrow, (1.0,) * len(narrow.continuous)), smoothing, projection)

    def inputs(self, data: Dataset) -> "TableInputs":
        """A table of plain measurements is fitted just as `GaussianMixture` fits it."""
        scale, m = self.scale, len(self.scale.powers)
        plain = not scale.discrete and {*scale.powers} == {1} and data.n_columns == m
        return TableInputs(data, () if plain else (scale,), None, m, builder=self)

    def model(
        self, inputs: Inputs, k: int, covariance_type: str, variant: Variant = USUAL
    ) -> Model[Any]:
        scale, shape, floored = self.scale, structure(covariance_type), math.isnan(variant.ridge)
        censored = inputs.data.n_columns > len(scale.schema.columns)
        if (variant.noise or variant.tails is not None) and (censored or not scale.powers):
            lack = (
                "do not work with censored cells" if censored else "need a column of measurements"
            )
            raise ValueError(f"Noise and Student-t tails {lack}.")
        transforms = inputs.transforms(shape if scale.powers and floored and not censored else None)
        data, parts, sizes = inputs.data.through(transforms), list[Part[Any]](), ()
        columns = np.split(np.arange(data.n_columns), [m := data.n_columns - len(scale.discrete)])
        if m:
            check_size(k, m, shape.diagonal)
            family = Censored if censored else Gaussian if variant.tails is None else Student
            fields: dict[str, Any] = {
                "floor": np.ascontiguousarray(data.floor.variances[:, :m]) * floored
            }
            parts.append(
                family(covariance_type, ridge=variant.ridge, **fields, **variant.tails or {})
            )
        if scale.discrete:
            _, families, sizes = zip(*scale.discrete, strict=True)
            cells = data.block.with_columns(columns[1])
            parts.append(Discrete.of(cells, families, sizes, self.smoothing))
        gate = variant.gate(
            scale, data.labelled, inputs.noise(data, sizes) if variant.noise else None
        )
        split = tuple(columns) if len(parts) > 1 else ()
        return Model(k, tuple(parts), gate, transforms, split, variant.hard)

    def models_of(self, data: Dataset) -> Callable[[int, str], Model[Any]]:
        """What builds a model of these rows, from K and a covariance type."""
        return partial(self.model, self.inputs(data))

    def kept(self, result: Result[Any]) -> Result[Any]:
        """Whatever was fitted, the model that is kept reads cells of any kind, censored or not."""
        model, (first, *others) = result.fitted.model, result.fitted.model.parts
        first = Censored(first.covariance_type) if type(first) is Gaussian else first
        transforms = (*filter(None, [self.projection]), self.scale)
        model = replace(model, parts=(first, *others), transforms=transforms)
        rivals = tuple(map(self.kept, result.alternatives))
        return replace(result, fitted=replace(result.fitted, model=model), alternatives=rivals)


def latent_classes(points: Points) -> Discrete | None:
    """The part that models the discrete columns of the points that groups are looked for in."""
    if not points.levels.size:
        return None
    sizes = np.nanmax(points.levels, axis=0).astype(int) + 1
    families = np.where(points.ordered & (sizes > 2), RATING, CATEGORY)
    return Discrete.of(Block(points.levels), families, sizes, 1.0)


@dataclass
class TableInputs(Inputs):
    builder: Builder = field(kw_only=True)


def has_wild_responses(inputs: Inputs) -> bool:
    """Whether a few residuals from one line are several times as large as nearly all the others."""
    (scale,), block = inputs.scales, inputs.scaled.block
    assert isinstance(scale, ByTerm)
    part = Regression.suited_to(block, scale.response)
    squares = part.distances(part.start(block, np.ones((len(block), 1)))[0], block)[:, 0]
    usual = np.quantile(squares, 0.95, weights=block.counts, method="inverted_cdf")
    return bool(squares.max() > _WILD**2 * usual > 1e-12)


def regressions(inputs: Inputs, k: int, covariance_type: str, variant: Variant) -> Model[Lines]:
    """Any noise is uniform over the response's range, whatever the predictors."""
    (scale,), data, noise = inputs.scales, inputs.scaled, None
    assert isinstance(scale, ByTerm)
    tails = None if variant.tails is None else Student(**variant.tails)
    tied = "V" not in structure(covariance_type).code
    part = replace(Regression.suited_to(data.block, scale.response), tied=tied, tails=tails)
    if variant.noise:
        box, own = inputs.noise(data), np.arange(data.n_columns) == scale.response
        noise = Noise(*np.where(own, [box.low, box.high, box.widths], [[-1e99], [1e99], [1.0]]))
    return Model(k, (part,), variant.gate(scale, data.labelled, noise), (scale,), hard=variant.hard)
