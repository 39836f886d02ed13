"""Estimators whose components have a mean and a covariance matrix."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gaussmix.checks import Array, check_shape
from gaussmix.estimators import knowledge, options
from gaussmix.estimators.base import BaseMixture
from gaussmix.fitting.dataset import Dataset
from gaussmix.model import layout
from gaussmix.model.parts.structures import as_matrices, check_size, structure
from gaussmix.model.transform import Transform
from gaussmix.tabular.inputs import Inputs

_SPREADS = ("precisions_cholesky_", "covariances_", "precisions_")  # the first that is edited rules
EDITABLE = ("weights_", "means_", *_SPREADS)


@dataclass(eq=False, repr=False, kw_only=True)
class EllipticalMixture(BaseMixture):
    """As in scikit-learn, the three attributes for the spread are independent of each other:
    editing one changes the model, and leaves the other two as they were."""

    _EDITABLE: ClassVar[tuple[str, ...]] = EDITABLE

    covariance_type: Any = "full"
    reg_covar: float | str = "auto"
    init_params: str = "kmeans"
    fixed_covariances: Any = None
    device: str | None = None

    def _settings(
        self, inputs: Inputs, k: int, name: str, every_column: bool
    ) -> tuple[tuple[Transform, ...], Dataset, dict[str, Any]]:
        """A model's transforms, the rows after them, and the fields of its `Elliptical` part.

        `every_column` says that an option speaks of every column, so none can be set aside.
        """
        shape, d = structure(name), inputs.data.n_columns
        check_size(k, d, shape.diagonal)
        ridge = options.ridge("reg_covar", self.reg_covar)
        means = knowledge.fixed_means(self, k, d)
        covariances = knowledge.fixed_covariances(self, shape, k, d)
        whole = every_column or inputs.data.errors or means or covariances or not math.isnan(ridge)
        data = inputs.data.through(transforms := inputs.transforms(None if whole else shape))
        floor = data.floor.variances if math.isnan(ridge) else np.zeros((2, d))
        fields = {"covariance_type": name, "floor": floor, "ridge": ridge}
        return transforms, data, fields | {"fixed_means": means, "fixed_covariances": covariances}

    def _spread(self, attribute: str) -> Array:
        """One of the three, which is built only when it is first read."""
        own = (self._adopted or self.fitted_).summary
        return self._shown(
            attribute, layout.attribute(attribute, own.covariance_type, own.covariances)
        )

    @cached_property
    def covariances_(self) -> Array:
        return self._spread("covariances_")

    @cached_property
    def precisions_(self) -> Array:
        return self._spread("precisions_")

    @cached_property
    def precisions_cholesky_(self) -> Array:
        return self._spread("precisions_cholesky_")

    def _edited_fields(self, edited: set[str]) -> tuple[str, Array, Array]:
        """The covariance type, the means and the covariances that the attributes describe."""
        before = self._current.summary if self._current else None
        name = before.covariance_type if before else self.covariance_type
        means = check_shape("means_", self.means_, np.atleast_2d(self.means_).shape)
        spreads = [attribute for attribute in _SPREADS if attribute in edited]
        if not spreads and before and before.means.shape == means.shape:
            return name, means, before.covariances
        given = {each: self._required(each) for each in spreads or ["covariances_"]}
        return name, means, layout.covariances(given, name, *means.shape)

    @property
    def covariance_matrices_(self) -> Array:
        """One matrix for each component, of shape (K, d, d), whatever the covariance type."""
        return as_matrices(self.fitted_.summary.covariances).copy()
