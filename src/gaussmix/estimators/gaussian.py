"""`GaussianMixture`."""

from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, Self

from gaussmix.estimators.errors import ErrorsMixin
from gaussmix.estimators.online import OnlineMixture
from gaussmix.estimators.saving import copy_attributes
from gaussmix.fitting.em import expect
from gaussmix.model import layout
from gaussmix.model.adaptation import adapted
from gaussmix.model.parts.structures import structure


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianMixture(ErrorsMixin, OnlineMixture):
    """A Gaussian mixture, fitted by EM. It takes the place of scikit-learn's.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" keeps the best by BIC of 1 to 9, and of more while the largest is the best.
    covariance_type : str
        "full", "tied", "diag", "spherical", "tied_diag", "tied_spherical", one of mclust's 14
        codes ("EII" to "VVV"), or "auto" for the best by BIC of those that ignore units.
    tol : float or "auto"
        A number stops plain EM when the mean log-likelihood gains less in a step. "auto"
        accelerates EM, and stops when the estimated remaining gain is negligible.
    reg_covar : float or "auto"
        A number is added to each variance. "auto" sets a floor from how finely each column is
        recorded, and shrinks components that have too few rows.
    max_iter : int or "auto"
        The most steps from any one start.
    n_init : int or "auto"
        A number of plain restarts, or "auto" for a search with races and merge-split moves.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}
        How starts are drawn. With the default, the search mixes several kinds.
    weights_init, means_init, precisions_init : array, optional
        A start, in the shapes of the fitted attributes. It skips the search.
    labels_init : array of shape (n,), optional
        A starting partition, from 0. It skips the search.
    assignment : {"soft", "hard"}
        "hard" is classification EM: each row counts only toward its likeliest component.
    equal_weights : bool
        Hold each weight at 1 / K. With "EII" and "hard", this is k-means.
    fixed_weights, fixed_means, fixed_covariances : dict, optional
        Values to keep, by component: `{0: [0, 0]}`. They do not count as parameters.
    prior : bool, float or dict, optional
        A conjugate prior, for MAP estimates. True is weak, and a number is its worth in rows.
        A dict gives any of "mean", "shrinkage", "dof" and "scale".
    noise : bool
        Add a uniform component for outliers, whose rows are labelled -1.
    log_columns : list of names or positions, optional
        Columns to fit as logarithms. Methods take and give plain amounts.
    weight_type : {"counts", "survey"}, optional
        What whole weights are. Standard errors and tests need it where they could be either.
    half_life : float, optional
        For `partial_fit` on drifting data: the rows after which a row counts half as much.
    device : str, optional
        Move NumPy data to this device, such as "cuda". Tensors are fitted where they are.
    random_state : int, RandomState, Generator or None
    warm_start : bool
        Continue from the last fit.
    n_jobs : int, optional
        Threads; by default, all usable cores. The result does not depend on it.
    verbose : int
        1 shows progress bars on stderr, and -1 nothing. At 0, a fit of over two seconds shows a
        status line at a terminal or in a notebook.
    verbose_interval : int
        Taken for scikit-learn's sake; the bar does not use it.

    Attributes
    ----------
    weights_ : (K,)
    means_ : (K, d)
        Sorted by the first column that varies, unless a start was given.
    covariances_, precisions_, precisions_cholesky_ : array
        (K, d, d) for "full" and every code, (d, d) for "tied", (K, d) for "diag", (K,) for
        "spherical", (d,) for "tied_diag" and () for "tied_spherical".
    covariance_matrices_, spreads_ : (K, d, d) and (K, d)
        The covariances and standard deviations, in one shape for every type.
    distribution_ : Mixture
    noise_weight_ : float
    n_components_, covariance_type_, n_parameters_
        What was fitted or chosen.
    log_likelihood_, bic_ : float
        On the training rows. The first is their total.
    penalty_ : float
        What the fit owes to small samples and tied values. Fits are ranked by the difference.
    history_ : (n_iter_,)
        The total after each step from the winning start.
    labelled_, deconvolved_ : bool
        Whether the fit was given known labels, and whether it was given errors.
    alternatives_ : list of GaussianMixture
        Other good optima that cluster the rows differently.
    converged_, n_iter_, lower_bound_, lower_bounds_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from gaussmix import GaussianMixture
    >>> from sklearn.datasets import load_iris
    >>> model = GaussianMixture(3).fit(load_iris().data)
    >>> round(model.log_likelihood_, 1)
    -180.2
    """

    _PART = "gaussian"

    noise: bool = False
    verbose_interval: int = 10

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """The same fitted mixture as a `sklearn.mixture.GaussianMixture`."""
        if type(model).__name__ != "GaussianMixture" or not hasattr(model, "covariances_"):
            raise ValueError("from_sklearn needs a fitted sklearn.mixture.GaussianMixture.")
        ours = cls.from_parameters(
            model.weights_, model.means_, model.covariances_, model.covariance_type
        )
        if hasattr(model, "feature_names_in_"):
            ours.feature_names_in_ = model.feature_names_in_.copy()
        return ours

    def to_sklearn(self) -> Any:
        """The same fitted mixture as a `sklearn.mixture.GaussianMixture`.

        A structure that scikit-learn lacks becomes the simplest of its own that holds it.
        """
        from sklearn import mixture

        fitted = self.fitted_
        if fitted.model.gate.noise or fitted.model.transforms:
            raise ValueError("scikit-learn has no noise component and no log columns.")
        own, names = structure(self.covariance_type_), ("spherical", "diag", "tied", "full")
        name = next(name for name in names if structure(name).nests(own))
        theirs = mixture.GaussianMixture(self.n_components_, covariance_type=name)
        theirs.weights_, theirs.means_ = fitted.weights.copy(), fitted.means.copy()
        for which in ("covariances_", "precisions_", "precisions_cholesky_"):
            setattr(theirs, which, layout.attribute(which, name, fitted.summary.covariances))
        theirs.n_features_in_ = self.n_features_in_
        copy_attributes(self, theirs, "feature_names_in_", "converged_", "n_iter_", "lower_bound_")
        return theirs

    def adapt(
        self,
        X: Any,
        relevance: float = 16,
        *,
        weights: bool = False,
        covariances: bool = False,
        sample_weight: Any = None,
    ) -> Self:
        """A new model, with its means moved toward these rows (Reynolds, Quatieri and Dunn 2000).

        Each component counts as `relevance` rows, so one that gets few of X's hardly moves. The
        `weights` and `covariances` move too on request, and the latter then share nothing.
        """
        fitted = self.fitted_
        if not (isinstance(relevance, Real) and 0 < float(relevance) < inf):
            raise ValueError(f"relevance must be a number above 0; got {relevance!r}.")
        rows = self.rows_of(X, sample_weight).changed(fitted.model.forward)
        stats = expect(fitted.model, rows, fitted.params)
        return self.holding(adapted(fitted, stats, relevance, weights, covariances), pinned=True)

    def matlab_variables(self, covariance_type: str = "full") -> dict[str, Any]:
        return super().matlab_variables(self.covariance_type_)
