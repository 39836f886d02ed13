"""The priors of `BayesianGaussianMixture`, from its options and from the rows."""

from typing import Any

import numpy as np

from gaussmix.checks import check_choice, check_number, check_shape
from gaussmix.estimators import knowledge
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Stop, climb
from gaussmix.fitting.starts import one_hot
from gaussmix.kernels.compile import Array
from gaussmix.model.gates import Dirichlet
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.prior import Prior, overall
from gaussmix.model.parts.structures import Structure

_KINDS = ("dirichlet_process", "dirichlet_distribution")


def _positive(estimator: Any, name: str, default: float, above: float = 0.0) -> float:
    given = getattr(estimator, name)
    value = default if given is None else check_number(name, given, above)
    if value <= above:
        raise ValueError(f"{name} must be greater than {above:g}; got {given!r}.")
    return value


def weights_prior(estimator: Any, k: int, labelled: bool = False) -> Dirichlet:
    kind = estimator.weight_concentration_prior_type
    check_choice("weight_concentration_prior_type", kind, _KINDS)
    concentration = _positive(estimator, "weight_concentration_prior", 1 / k)
    process = kind == "dirichlet_process"
    return Dirichlet(concentration=concentration, process=process, capacity=k, labelled=labelled)


def components_prior(estimator: Any, data: Dataset, structure: Structure, k: int) -> Prior:
    mean, scatter = overall(data.block, data.floor.variances, structure.diagonal)
    d, precision = len(mean), 1.0
    if estimator.mean_prior is not None:
        mean = check_shape("mean_prior", estimator.mean_prior, (d,))
    if (given := estimator.covariance_prior) is not None:
        scatter = knowledge.one_covariance("covariance_prior", given, d, structure.diagonal)
    else:
        scatter, precision = _typical_spread(data, scatter, k)
    return Prior(
        mean,
        _positive(estimator, "mean_precision_prior", precision),
        np.full(d, scatter.mean()) if structure.spherical else scatter,
        _positive(estimator, "degrees_of_freedom_prior", d, 0 if structure.diagonal else d - 1),
    )


def _typical_spread(data: Dataset, whole: Array, capacity: int) -> tuple[Array, float]:
    """A default prior that is on the clusters' scale: their pooled covariance in a quick pilot
    fit, and the mean precision that lets their means range over all the data.

    With the `whole` table's covariance and a mean precision of 1, as in scikit-learn, the prior
    widens distant clusters until they merge.
    """
    block, rng, diagonal = data.block, np.random.default_rng(0), whole.ndim == 1
    part = Gaussian("EEI" if diagonal else "EEE", data.floor.variances)
    price, pilots = (data.n_columns + 1) * np.log(block.counts.sum()) / 2, {}
    for k in sorted({min(size, capacity) for size in (1, 2, 3, 5, 8, 12, 20, 32, capacity)}):
        model, resp = Model(k, (part,)), one_hot(data.starts.standard.kmeans(k, rng, 10), k)
        pilots[k] = climb(model, block, model.start(block, resp), Stop(10, 0.1))
    k = max(pilots, key=lambda k: pilots[k].score - k * price)
    if k == 1:
        return whole, 1.0
    pooled = pilots[k].params.parts[0].covariances[0]
    ratios = whole / pooled if diagonal else np.linalg.solve(pooled, whole).diagonal()
    return pooled, min(1 / ratios.mean(), 1.0)
