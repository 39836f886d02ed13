"""`BayesianGaussianMixture`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gaussmix.checks import check_number, check_shape
from gaussmix.estimators import knowledge
from gaussmix.estimators.bayesian_priors import components_prior, weights_prior
from gaussmix.estimators.elliptical import EDITABLE, EllipticalMixture
from gaussmix.model.fitted import Fitted
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.prior import Prior
from gaussmix.model.parts.structures import NAMES, structure
from gaussmix.model.parts.variational import Posterior, Predictive
from gaussmix.model.state import State
from gaussmix.tabular.inputs import Inputs


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianGaussianMixture(EllipticalMixture):
    """A variational Bayesian mixture, which leaves unneeded components without rows.

    It takes the arguments of scikit-learn's class of the same name, and `tol`, `reg_covar`,
    `max_iter`, `n_init` and fixed values as `GaussianMixture` does. The default search merges,
    deletes and splits components for as long as the evidence bound rises.

    Scores, probabilities and samples come from the posterior predictive distribution, which is a
    mixture of Student-t distributions.

    Parameters
    ----------
    n_components : int
        The most components to use.
    covariance_type : {"full", "tied", "diag", "spherical", "tied_diag", "tied_spherical"}
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior, degrees_of_freedom_prior : float, optional
        By default 1 / n_components, and the least that keeps a pilot fit's clusters apart.
    mean_prior : (d,), optional
        By default the mean of X.
    covariance_prior, mean_precision_prior : array and float, optional
        By default fitted to the pilot's clusters, and rescaled for each component.
        If only `covariance_prior` is given, the mean precision is 1.

    Attributes
    ----------
    n_active_ : int
        How many components have rows. They come first, sorted by their means.
    history_ : (n_iter_,)
        The evidence lower bound after each step.
    weight_concentration_, mean_precision_, degrees_of_freedom_
        The posterior's parameters, as in scikit-learn, beside the priors' `*_prior_`.

    Examples
    --------
    >>> import numpy as np
    >>> from gaussmix import BayesianGaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(600, 2)) + np.repeat([0, 8, 16], 200)[:, None]
    >>> BayesianGaussianMixture(10).fit(X).n_active_
    3
    """

    _PART = "variational"
    _EDITABLE = (*EDITABLE, "mean_precision_")

    weight_concentration_prior_type: str = "dirichlet_process"
    weight_concentration_prior: Any = None
    mean_precision_prior: Any = None
    mean_prior: Any = None
    degrees_of_freedom_prior: Any = None
    covariance_prior: Any = None
    verbose_interval: int = 10

    def _counts(self) -> list[int]:
        return [check_number("n_components", self.n_components, 1, whole=True)]

    def _fewest_rows(self, k: int, total: float) -> int:
        return 1  # K is only an upper bound

    def _covariance_types(self, names: Any, inputs: Inputs) -> list[str]:
        if (code := structure(names).code) not in NAMES.values():
            raise ValueError(f"BayesianGaussianMixture does not take covariance_type={code!r}.")
        return [names]

    def compare_models(self, *arguments: Any, **inputs: Any) -> Any:
        raise ValueError("select does not take BayesianGaussianMixture, which chooses K itself.")

    def _model(self, inputs: Inputs, k: int, covariance_type: str) -> Model[Posterior]:
        own_prior = self.mean_prior is not None or self.covariance_prior is not None
        transforms, data, fields = self._settings(inputs, k, covariance_type, own_prior)
        fields["floor"] = data.floor.variances
        part = replace(components_prior(self, data, covariance_type, k), **fields)
        known = {"fixed": knowledge.fixed_weights(self, k), "labelled": data.labelled}
        return Model(k, (part,), weights_prior(self, k, **known), transforms)

    def _warm_params(self) -> Params[Posterior]:
        (own,) = self.fitted_.params.parts
        return Params(own.counts, (own,))

    def _attributes(self, fitted: Fitted[Posterior]) -> dict[str, Any]:
        (part,), (own,) = fitted.model.parts, fitted.params.parts
        assert isinstance(part, Predictive)
        prior, gate = part.prior, weights_prior(self, len(own.counts))
        concentrations, dof = gate.concentrations(own.counts, gate.capacity), part.dof(own.counts)
        return super()._attributes(fitted) | {
            "n_active_": len(fitted.active),
            "weight_concentration_": tuple(concentrations) if gate.process else concentrations,
            "mean_precision_": prior.mean_rows + own.counts,
            "degrees_of_freedom_": dof[0] if part.tied else dof,
            "weight_concentration_prior_": gate.concentration,
            "mean_precision_prior_": prior.mean_rows,
            "degrees_of_freedom_prior_": prior.scatter_rows,
            "mean_prior_": prior.mean,
            "covariance_prior_": prior.scatter[0] if part.structure.spherical else prior.scatter,
        }

    def _assembled(self, edited: set[str]) -> Fitted[Posterior]:
        name, means, covariances = self._edited_fields(edited)
        precision = check_shape("mean_precision_", self._required("mean_precision_"), (len(means),))
        if self._current is None:
            rows = vars(self).get("mean_precision_prior_", 1.0)
            part: Any = Predictive(name, prior=Prior(means[0], rows, covariances[0], 0.0))
            extra = np.mean(self._required("degrees_of_freedom_") - part.dof(precision - rows))
            part = replace(part, prior=replace(part.prior, scatter_rows=extra))
        else:
            (part,) = self._current.model.parts
        counts = precision - part.prior.mean_rows
        return self._with_parameters(part, Posterior(means, covariances, counts))

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        edited = self._current is not self._adopted or "weight_concentration_" not in vars(self)
        shown = self._attributes(self.fitted_) if edited else vars(self)
        state["concentrations"] = np.asarray(shown["weight_concentration_"])
        state["priors"]["weight_concentration"] = shown["weight_concentration_prior_"]
        return state

    def restore(self, state: State) -> Self:
        super().restore(state)
        saved = state.array("concentrations", *np.shape(self._required("weight_concentration_")))
        self.weight_concentration_ = tuple(saved) if saved.ndim == 2 else saved
        self.weight_concentration_prior_ = state.group("priors").number("weight_concentration")
        return self
