"""What an estimator gives to a model file, and takes from one: numbers, text, lists and arrays."""

from os import PathLike
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gaussmix.model.state import State
from gaussmix.storage import matlab, models

_UNSAVED = {"labels_init", "device"}  # options about single rows, or about one machine


class Saveable(BaseEstimator):
    """An estimator that `gaussmix.load` can rebuild."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model as JSON, exact to the bit. `gaussmix.load` reads it."""
        if matlab.is_mat_file(path):
            matlab.write(path, self.matlab_variables())
        else:
            models.write(path, self.document())

    def document(self) -> dict[str, Any]:
        """The `kind`, `options` and `fitted` of a model file."""
        options = self._options()
        options |= dict.fromkeys(options.keys() & _UNSAVED)
        # A caller's subclass is saved as the class of ours that it extends.
        kind = next(c for c in type(self).__mro__ if c.__module__.startswith("gaussmix."))
        return {"kind": kind.__name__, "options": options, "fitted": self.to_state()}

    @classmethod
    def from_document(cls, document: State) -> Self:
        """The reverse of `document`."""
        model, options = cls(), document.get("options", dict)
        if unknown := sorted(set(options) - set(model.get_params(deep=False))):
            raise ValueError(f"{unknown[0]!r:.60} is not an option")
        model.__dict__.update(options | dict.fromkeys(options.keys() & _UNSAVED))
        return model.restore(document.group("fitted"))

    def _options(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def to_state(self) -> dict[str, Any]:
        """The fitted fields."""
        check_is_fitted(self)
        names = column_names(self)
        return {"columns": None if names is None else names.tolist()}

    def restore(self, state: State) -> Self:
        """Take back what `to_state` gave. Subclasses call this last."""
        if state.has("columns"):
            self.feature_names_in_ = state.names("columns", self.n_features_in_)
        return self

    def matlab_variables(self) -> Any:
        """The model as MATLAB's `gmdistribution` takes it. It must be a mixture of Gaussians."""
        matlab.refuse(f"a {type(self).__name__}")


def column_names(estimator: Any) -> Any:
    """The names of the columns that an estimator was fitted to, or None."""
    return getattr(estimator, "feature_names_in_", None)


def copy_attributes(source: Any, target: Any, *names: str) -> None:
    """Give the target those of these attributes that are set on the source."""
    vars(target).update({name: vars(source)[name] for name in names if name in vars(source)})
