"""`StudentMixture`."""

from typing import Any, Self

import numpy as np

from gaussmix.checks import check_choice, check_shape
from gaussmix.estimators.elliptical import EDITABLE
from gaussmix.estimators.structured import StructuredMixture
from gaussmix.model.fitted import Fitted
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.student import Student, check_dof
from gaussmix.storage import matlab


class StudentMixture(StructuredMixture):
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
    _EDITABLE = (*EDITABLE, "dof_")

    def __init__(
        self,
        n_components: int | str = 1,
        *,
        dof: Any = "auto",
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int | str = "auto",
        n_init: int | str = "auto",
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        labels_init: Any = None,
        assignment: str = "soft",
        equal_weights: bool = False,
        fixed_weights: Any = None,
        fixed_means: Any = None,
        fixed_covariances: Any = None,
        prior: Any = None,
        log_columns: Any = None,
        device: str | None = None,
        random_state: Any = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.dof = dof
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.labels_init = labels_init
        self.assignment = assignment
        self.equal_weights = equal_weights
        self.fixed_weights = fixed_weights
        self.fixed_means = fixed_means
        self.fixed_covariances = fixed_covariances
        self.prior = prior
        self.log_columns = log_columns
        self.device = device
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_parameters(cls, *parameters: Any, **options: Any) -> Self:
        """As for `GaussianMixture`, with scale matrices and a numeric `dof`."""
        if isinstance(options.get("dof", "auto"), str):
            raise ValueError("from_parameters needs dof, as a number or one for each component.")
        return super().from_parameters(*parameters, **options)

    def _part(self, k: int, **fields: Any) -> Student:
        if isinstance(self.dof, str):
            check_choice("dof", self.dof, ("auto", "shared"))
            return Student(**fields, shared=self.dof == "shared")
        dof = check_shape("dof", self.dof, (k,) if np.ndim(self.dof) else ())
        return Student(**fields, dof=check_dof(dof))

    def _attributes(self, fitted: Fitted[Ellipsoids]) -> dict[str, Any]:
        return super()._attributes(fitted) | {"dof_": fitted.summary.dof}

    def _ellipsoids(self, means: Any, covariances: Any) -> Ellipsoids:
        dof = check_shape("dof_", self._required("dof_"), (len(means),))
        return Ellipsoids(means, covariances, check_dof(dof))

    def check_matlab(self) -> None:
        matlab.refuse(f"a {type(self).__name__}")
