"""What a model gives to a model file, and takes from one: numbers, text, lists and arrays."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gaussmix.estimators.validation import check_shape
from gaussmix.kernels.compile import Array

_UNSAVED = {"labels_init", "device"}  # options about single rows, or about one machine
_LARGEST = 1e305  # above any fit's numbers, and low enough to add a few together


class State:
    """A saved model's fields. Each is checked as it is read, since a file can hold anything."""

    def __init__(self, fields: Any) -> None:
        if not isinstance(fields, Mapping):
            raise ValueError("a group of fields is not an object")
        self.fields = fields

    def get(self, name: str, kind: Any) -> Any:
        if name not in self.fields:
            raise ValueError(f"{name} is missing")
        if not isinstance(self.fields[name], kind):
            raise ValueError(f"{name} has the wrong type")
        return self.fields[name]

    def has(self, name: str) -> bool:
        return self.fields.get(name) is not None

    def number(self, name: str) -> float:
        return float(self.array(name))

    def count(self, name: str) -> int:
        if not 0 <= self.get(name, int) < 2**63:
            raise ValueError(f"{name} is out of range")
        return self.get(name, int)

    def array(self, name: str, *shape: int | None) -> Array:
        """A finite float64 array. None in `shape` stands for any length."""
        value = self.get(name, (list, int, float, np.ndarray))
        found = np.shape(np.array(value, dtype=object))
        sizes = zip(shape, (*found, *[0] * len(shape)), strict=False)
        array = check_shape(name, value, tuple(got if n is None else n for n, got in sizes))
        if (np.abs(array) > _LARGEST).any():
            raise ValueError(f"{name} is out of range")
        return array

    def positions(self, name: str, length: int | None, limit: int) -> Array:
        """Whole numbers from 0 to `limit - 1`."""
        array = self.array(name, length)
        if not len(array) or (array != array.astype(np.intp).clip(0, limit - 1)).any():
            raise ValueError(f"{name} must hold whole numbers below {limit}")
        return array.astype(np.intp)

    def names(self, name: str, length: int) -> Array:
        names = self.get(name, list)
        if len(names) != length or not all(isinstance(each, str) for each in names):
            raise ValueError(f"{name} must hold {length} names")
        return np.array(names, dtype=object)

    def rebuild(self, kind: Any) -> Any:
        """A model of this class, from the fields `options` and `fitted`."""
        model, options = kind(), self.get("options", dict)
        if unknown := sorted(set(options) - set(model.get_params(deep=False))):
            raise ValueError(f"{unknown[0]!r:.60} is not an option")
        vars(model).update(options | dict.fromkeys(options.keys() & _UNSAVED))
        return model._restore(State(self.get("fitted", dict)))


class Saveable(BaseEstimator):
    """An estimator that `gaussmix.load` can rebuild."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model as JSON, exact to the bit. `gaussmix.load` reads it."""
        from gaussmix.io.models import save

        save(self, path)

    def _options(self) -> dict[str, Any]:
        """The constructor's arguments, as a file keeps them."""
        options = self.get_params(deep=False)
        return options | dict.fromkeys(options.keys() & _UNSAVED)

    def _state(self) -> dict[str, Any]:
        """The fitted fields."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        return {"columns": None if names is None else names.tolist()}

    def _restore(self, state: State) -> Self:
        """Take back what `_state` gave. Subclasses call this last."""
        if state.has("columns"):
            self.feature_names_in_ = state.names("columns", getattr(self, "n_features_in_", 0))
        return self


def open_checkpoint(path: str | PathLike[str], fingerprint: bytes) -> Any:
    from gaussmix.storage.checkpoints import Checkpoint

    return Checkpoint(path, fingerprint)
