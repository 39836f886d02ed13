"""A saved model's fields, as they are read back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussmix.checks import Array, check_positive_definite, check_proportions, check_shape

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

    def words(self, name: str) -> tuple[str, ...]:
        return tuple(self.names(name, len(self.get(name, list))))

    def group(self, name: str) -> "State":
        return State(self.get(name, dict))

    def groups(self, name: str) -> list["State"]:
        return [State(fields) for fields in self.get(name, list)]

    def proportions(self, name: str, length: int) -> Array:
        return check_proportions(name, self.array(name, length), length)

    def covariances(self, name: str, *shape: int) -> Array:
        return check_positive_definite(name, self.array(name, *shape))
