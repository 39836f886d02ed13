"""A mixture's parameters as attributes that a caller may read, edit and assign."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from gaussmix.checks import Array
from gaussmix.model.fitted import Fitted
from gaussmix.model.model import Params


class AttributesMixin:
    _EDITABLE: ClassVar[tuple[str, ...]] = ()
    _adopted: Fitted[Any] | None = None  # as it was fitted, loaded or first assigned
    _current: Fitted[Any] | None = None  # the same, after any edits by hand
    _seen: Mapping[str, Array] = {}  # the editable attributes, as `_current` reflects them

    # An estimator that lacks one of these options has its default.
    covariance_type: Any = "auto"
    reg_covar: float | str = "auto"
    init_params: str = "kmeans"
    noise: bool = False

    def _assembled(self, edited: set[str]) -> Fitted[Any]:
        """The mixture that the attributes describe, of which these have changed."""
        raise NotImplementedError

    def _attributes(self, fitted: Fitted[Any]) -> dict[str, Any]:
        return {"weights_": fitted.weights, "means_": fitted.means}

    def __sklearn_is_fitted__(self) -> bool:
        return "means_" in vars(self)

    def _hold(self, fitted: Fitted[Any]) -> None:
        for name in self._EDITABLE:
            self.__dict__.pop(name, None)
        self._adopted = self._current = fitted
        self._seen = {}
        if not getattr(self, "_schema", None):  # a table may have columns that are left out
            self.n_features_in_ = fitted.means.shape[1]
        for name, value in self._attributes(fitted).items():
            setattr(self, name, self._shown(name, value))

    def _shown(self, name: str, value: Any) -> Any:
        """The caller's own copy of a parameter, which `fitted_` will watch for edits."""
        if name in self._EDITABLE:
            self._seen = {**self._seen, name: value}
        return value.copy() if isinstance(value, np.ndarray) else value

    @property
    def fitted_(self) -> Fitted[Any]:
        """The mixture that the methods use. It follows edits of the attributes."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # raises, in scikit-learn's words
        own, seen = vars(self), self._seen
        given = [name for name in self._EDITABLE if name in own]
        edited = {name for name in given if not np.array_equal(own[name], seen.get(name, ()))}
        if edited or self._current is None:
            self._current = self._assembled(edited)
            self._adopted = self._adopted or self._current
            self._seen = {name: np.array(own[name]) for name in given}
        return self._current

    def _with_parameters(self, part: Any, own: Any) -> Fitted[Any]:
        """The present mixture with `weights_` and these parameters, or a new one of `part`."""
        weights, before = np.array(self._required("weights_"), float), self._current
        if weights.shape != own.means.shape[:1]:
            raise ValueError("weights_ and means_ have shapes that do not agree.")
        if before is None:
            return Fitted.of(weights, part, own)
        count = before.n_fitted if own.means.shape == before.means.shape else None
        model = replace(before.model, n_components=len(weights), parts=(part,))
        return Fitted(model, Params(weights, (own,)), count)

    def _required(self, name: str) -> Any:
        if name not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} has no {name}; assign it, or fit.")
        return vars(self)[name]

    @cached_property
    def n_features_in_(self) -> int:
        return self.fitted_.means.shape[1]
