"""What `GaussianMixture` and `StudentMixture` share: given starts, parameters and knowledge."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from gaussmix.checks import (
    check_choice,
    check_labels,
    check_positive_definite,
    check_proportions,
    check_shape,
)
from gaussmix.estimators import knowledge, options
from gaussmix.estimators.elliptical import EllipticalMixture
from gaussmix.fitting.view import one_hot
from gaussmix.model import layout
from gaussmix.model.fitted import Fitted
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.structures import structure
from gaussmix.tabular.inputs import Inputs


@dataclass(eq=False, repr=False, kw_only=True)
class StructuredMixture(EllipticalMixture):
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    labels_init: Any = None
    assignment: str = "soft"
    equal_weights: bool = False
    prior: Any = None
    half_life: float | None = None

    def _part(self, k: int, **fields: Any) -> Gaussian:
        return Gaussian(**fields)

    def _model(self, inputs: Inputs, k: int, covariance_type: str) -> Model[Ellipsoids]:
        check_choice("assignment", self.assignment, ("soft", "hard"))
        own_prior = isinstance(self.prior, dict)
        transforms, data, fields = self._settings(inputs, k, covariance_type, own_prior)
        prior = knowledge.conjugate_prior(self.prior, data, structure(covariance_type), k)
        gate = Weights(
            fixed=knowledge.fixed_weights(self, k),
            noise=inputs.noise(data) if self.noise else None,
            labelled=data.labelled,
            equal=bool(self.equal_weights),
        )
        part = self._part(k, prior=prior, **fields)
        part = part.with_errors() if data.errors else part
        return Model(k, (part,), gate, transforms, hard=self.assignment == "hard")

    def _ellipsoids(self, means: Any, covariances: Any) -> Ellipsoids:
        return Ellipsoids(means, covariances)

    def _assembled(self, edited: set[str]) -> Fitted[Ellipsoids]:
        name, means, covariances = self._edited_fields(edited)
        part = self._part(len(means), covariance_type=name)
        return self._with_parameters(part, self._ellipsoids(means, covariances))

    @classmethod
    def from_parameters(
        cls,
        weights: Any,
        means: Any,
        covariances: Any,
        covariance_type: str | None = None,
        **options: Any,
    ) -> Self:
        """A model that is ready to predict, score and sample.

        The covariance type follows from the shape of `covariances` unless it is given, which it
        must be for a square matrix when K = d. For one column, `means` and `covariances`
        (variances) may be flat.
        """
        k = np.size(weights)
        if np.ndim(means) == 1:
            means = np.reshape(means, (1, -1) if k == 1 else (-1, 1))
            if np.shape(means) == (k, 1) and np.shape(covariances) == (k,) and not covariance_type:
                covariances = np.reshape(covariances, (k, 1, 1))
        means = check_shape("means", means, (k, *np.shape(means)[-1:]))
        name = covariance_type or layout.type_of(np.shape(covariances), *means.shape)
        model = cls(k, covariance_type=name, **options)
        held = layout.covariances({"covariances_": covariances}, name, *means.shape)
        part = model._part(k, covariance_type=name)
        own = Ellipsoids(means, held, part.first_dof(k))
        return model.adopt(Fitted.of(check_proportions("weights", weights, k), part, own))

    def _given_starts(self, model: Model[Any], inputs: Inputs) -> Iterator[Params[Ellipsoids]]:
        """Starts that take what the caller gave, and the rest from a partition."""
        if all(getattr(self, name) is None for name in options.STARTS):
            return
        (part,), k, d = model.parts, model.n_components, inputs.data.n_columns
        assert isinstance(part, Gaussian)
        weights, means, covariances = np.zeros(k), np.zeros((k, d)), np.zeros((k, d))
        if self.weights_init is not None:
            weights = check_proportions("weights_init", self.weights_init, k)
            weights *= 0.99 if self.noise else 1.0
        if self.means_init is not None:
            means = check_shape("means_init", self.means_init, (k, d))
        if self.precisions_init is not None:
            name = "precisions_init"
            held = layout.spread_out(part.covariance_type, name, self.precisions_init, k, d)
            covariances = layout.inverse(check_positive_definite(name, held))
        given = model.reduced(Params(weights, (Ellipsoids(means, covariances, part.first_dof(k)),)))
        inits = {"gate": self.weights_init, "means": self.means_init}
        inits["covariances"] = self.precisions_init
        if not (absent := [name for name, value in inits.items() if value is None]):
            yield given
            return
        for start in self._partition_starts(model, inputs, given.means):
            own = {name: getattr(start.parts[0], name) for name in absent if name != "gate"}
            gate = start.gate if "gate" in absent else given.gate
            yield Params(gate, (given.parts[0]._replace(**own),))

    def _partition_starts(
        self, model: Model[Any], inputs: Inputs, means: Any
    ) -> Iterator[Params[Ellipsoids]]:
        data, k = inputs.data.through(model.transforms), model.n_components
        if self.labels_init is not None:
            if (block := inputs.in_order) is None:
                raise ValueError("labels_init needs X in memory, and not on a device.")
            labels = check_labels("labels_init", self.labels_init, len(block), k)
            if (labels < 0).all():
                raise ValueError("labels_init gives no row a component.")
            yield model.start(model.forward(block[labels >= 0]), one_hot(labels[labels >= 0], k))
        elif self.means_init is not None:
            yield model.start(data.block, data.starts.around(means, model.unit_free))
        else:
            chosen = options.fit_options(self)
            for resp in islice(chosen.partitions(model, data), chosen.n_init or 1):
                yield model.start(data.block, resp)
