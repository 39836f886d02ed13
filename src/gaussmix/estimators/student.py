"""`StudentMixture`."""

from dataclasses import dataclass
from typing import Any, Self

from gaussmix.checks import check_shape
from gaussmix.estimators import knowledge
from gaussmix.estimators.elliptical import EDITABLE
from gaussmix.estimators.online import OnlineMixture
from gaussmix.model.fitted import Fitted
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.student import Student, check_dof


@dataclass(eq=False, repr=False, kw_only=True)
class StudentMixture(OnlineMixture):
    """A mixture of Student-t distributions, whose heavy tails keep outliers from moving it.

    Parameters
    ----------
    dof : "auto", "shared", float or array of shape (K,)
        The degrees of freedom: estimated for each component, estimated once for all, or fixed.
        Estimates lie between 0.5 and 200.

    The other parameters are those of `GaussianMixture`.

    Attributes
    ----------
    dof_ : (K,)
    covariances_ : array
        The scale matrices. A component's covariance is `dof / (dof - 2)` times its own.

    The other attributes are those of `GaussianMixture`.

    Examples
    --------
    >>> import numpy as np
    >>> from gaussmix import StudentMixture
    >>> X = np.random.default_rng(0).standard_t(3, size=(20_000, 1))
    >>> StudentMixture(1).fit(X).dof_.round()
    array([3.])
    """

    _PART = "student"
    _GAUSSIAN = False
    _EDITABLE = (*EDITABLE, "dof_")

    dof: Any = "auto"

    @classmethod
    def from_parameters(cls, *parameters: Any, **options: Any) -> Self:
        """As for `GaussianMixture`, with scale matrices and a numeric `dof`."""
        if isinstance(options.get("dof", "auto"), str):
            raise ValueError("from_parameters needs dof, as a number or one for each component.")
        return super().from_parameters(*parameters, **options)

    def _part(self, k: int, **fields: Any) -> Student:
        return Student(**fields, **knowledge.tails(self.dof, k))

    def _attributes(self, fitted: Fitted[Ellipsoids]) -> dict[str, Any]:
        return super()._attributes(fitted) | {"dof_": fitted.summary.dof}

    def _ellipsoids(self, means: Any, covariances: Any) -> Ellipsoids:
        dof = check_shape("dof_", self._required("dof_"), (len(means),))
        return Ellipsoids(means, covariances, check_dof(dof))
