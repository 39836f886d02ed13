"""The priors of `BayesianGaussianMixture`, from its options and from the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from gaussmix.checks import Array, check_choice, check_number, check_shape
from gaussmix.estimators import knowledge
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Climb, Stop, climb
from gaussmix.fitting.moves import Moves
from gaussmix.fitting.view import one_hot
from gaussmix.model.gates import Dirichlet
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.prior import Prior, overall
from gaussmix.model.parts.structures import structure
from gaussmix.model.parts.variational import Posterior, Variational

_KINDS = ("dirichlet_process", "dirichlet_distribution")
_REFITS = 6
_REJECTED = 10.0  # a shortfall in the evidence bound, for each cluster


def _positive(estimator: Any, name: str, default: float, above: float = 0.0) -> float:
    given = getattr(estimator, name)
    value = default if given is None else check_number(name, given, above)
    if value <= above:
        raise ValueError(f"{name} must be greater than {above:g}; got {given!r}.")
    return value


def weights_prior(estimator: Any, k: int, **known: Any) -> Dirichlet:
    kind = estimator.weight_concentration_prior_type
    check_choice("weight_concentration_prior_type", kind, _KINDS)
    concentration = _positive(estimator, "weight_concentration_prior", 1 / k)
    process = kind == "dirichlet_process"
    return Dirichlet(concentration=concentration, process=process, capacity=k, **known)


def components_prior(estimator: Any, data: Dataset, covariance_type: str, k: int) -> Variational:
    """The part with its prior. What the options leave open is put on the clusters' scale.

    With the whole table's covariance and a mean precision of 1, as in scikit-learn, the prior
    widens distant clusters until they merge.
    """
    shape, floor = structure(covariance_type), data.floor.variances
    mean, whole = overall(data.block, floor, shape.diagonal)
    d, precision, resp = len(mean), 1.0, None
    if estimator.mean_prior is not None:
        mean = check_shape("mean_prior", estimator.mean_prior, (d,))
    if (given := estimator.covariance_prior) is not None:
        scatter = knowledge.one_covariance("covariance_prior", given, d, shape.diagonal)
    else:
        scatter, resp = _pilot(data, whole, k)
        ratios = whole / scatter if shape.diagonal else np.linalg.solve(scatter, whole).diagonal()
        precision = min(1 / ratios.mean(), 1.0)
    prior = Prior(
        mean,
        _positive(estimator, "mean_precision_prior", precision),
        np.full(d, scatter.mean()) if shape.spherical else scatter,
        _positive(estimator, "degrees_of_freedom_prior", d, 0 if shape.diagonal else d - 1),
    )
    part = Variational(covariance_type, floor=floor, prior=prior, capacity=k)
    if resp is None or part.tied:
        return part
    if shape.diagonal:  # these cost little each, and a wider prior would only add components
        return replace(part, rescaled=True, largest_scale=1.0)
    rows = [prior.scatter_rows]
    if estimator.degrees_of_freedom_prior is None:
        more = data.block.counts.sum() / resp.shape[1] * 4.0 ** np.arange(-3, 1)
        rows = [d, *(d + more)]
    part = _by_evidence(replace(part, rescaled=True), rows, data, resp)
    own = _positive(estimator, "mean_precision_prior", part.prior.mean_rows)
    return replace(part, prior=replace(part.prior, mean_rows=own))


def _pilot(data: Dataset, whole: Array, most: int) -> tuple[Array, Array]:
    """The pooled covariance and the responsibilities of a quick clustering."""
    block = replace(data.block, offsets=None)
    rng = np.random.default_rng(0)
    most = min(most, len(data.block))
    part = Gaussian("EEI" if whole.ndim == 1 else "EEE", floor=data.floor.variances)
    price, pilots = (data.n_columns + 1) * np.log(block.counts.sum()) / 2, {}
    for k in sorted({min(size, most) for size in (1, 2, 3, 5, 8, 12, 20, 32, most)}):
        model, resp = Model(k, (part,)), one_hot(data.starts.standard.kmeans(k, rng, 10), k)
        pilots[k] = climb(model, block, model.start(block, resp), Stop(10, 0.1))
    if (k := max(pilots, key=lambda k: pilots[k].score - k * price)) == 1:
        return whole, np.ones((len(block), 1))
    params = pilots[k].params
    return params.parts[0].covariances[0], Model(k, (part,)).responsibilities(params, block)


def _by_evidence(part: Variational, rows: list[float], data: Dataset, resp: Array) -> Variational:
    """The part with the weakest prior, among those worth so many `rows`, that suits the pilot.

    In many columns, a weak prior charges so much for each covariance that distant clusters merge.
    A stronger one is taken only if that would happen, and the evidence clearly prefers it.
    """
    k, prior, block = resp.shape[1], part.prior, replace(data.block, offsets=None)
    gate = Dirichlet(concentration=1.0, process=False, capacity=k)

    def tried(part: Variational, resp: Array = resp) -> Climb[Params[Posterior]]:
        model = Model(k, (part,), gate)
        return climb(model, block, model.start(block, resp), Stop(3, 0.1))

    priors = (replace(prior, scatter=prior.scatter * n, scatter_rows=n) for n in rows)
    parts = [replace(part, prior=each) for each in priors]
    if k == 1:
        return parts[0]
    for _ in range(_REFITS):  # the weakest prior must suit the thinnest cluster too
        parts[0] = parts[0].with_fitted_prior(tried(parts[0]).params.parts[0])
    merged = Moves(resp, data.starts, np.random.default_rng(0)).merged(0)
    apart, joined = np.array([[tried(p, own).score for p in parts] for own in (resp, merged)])
    best = np.maximum(apart, joined)
    keeps_apart, as_good = apart > joined + _REJECTED, best >= best.max() - _REJECTED * k
    return parts[np.argmax(keeps_apart | as_good)]
