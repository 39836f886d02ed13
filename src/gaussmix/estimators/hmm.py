"""`GMMHMM`."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from gaussmix.checks import Array, check_choice, check_number, check_proportions
from gaussmix.data.sequences import Sequences
from gaussmix.distribution import Mixture
from gaussmix.estimators import hmm_parameters as parameters
from gaussmix.estimators.common import Estimator
from gaussmix.estimators.hmm_parameters import ATTRIBUTES, check_letters
from gaussmix.estimators.options import ridge
from gaussmix.estimators.saving import column_names
from gaussmix.estimators.validation import check_rows, draw_seed, require_values
from gaussmix.kernels.threads import thread_count
from gaussmix.limits import COVARIANCE_CELLS
from gaussmix.model.parts.structures import as_matrices
from gaussmix.model.state import State
from gaussmix.sequences.fit import ChainOptions, fit
from gaussmix.sequences.model import ChainParams, Decoder, Shape

_ALGORITHMS = ("viterbi", "map")


@dataclass(eq=False, repr=False)
class GMMHMM(Estimator):
    """A hidden Markov model whose states emit Gaussian mixtures, with hmmlearn's names.

    X holds the frames of all sequences end to end, with NaN for a missing cell, and `lengths`
    says how many belong to each. A Series or a flat array is one column. Assigning the five
    parameters makes a model without `fit`.

    Parameters
    ----------
    n_components : int
        States, S.
    n_mix : int
        Gaussians in each state, M.
    covariance_type : {"auto", "diag", "full", "tied", "spherical"}
        "tied" is one matrix for each state. "auto" is "full" if the columns are correlated, and
        otherwise "diag"; assigned `covars_` may be either.
    topology : {"ergodic", "left-to-right"}
        Left to right, a sequence starts in state 0, and at each frame stays or moves up one.
    n_iter : int or "auto"
        The most Baum-Welch steps. "auto" accelerates them, and runs until they converge.
    tol : float
        The gain in total log-likelihood at which to stop.
    n_init : int or "auto"
        Starts. "auto" races eight, or takes the likeliest of three if `n_iter` is a number.
        If many sequences share a course, as takes of a word do, it starts once, from stages.
    min_covar : float or "auto"
        A number is added to each variance. "auto" is `GaussianMixture`'s floor and shrinkage.
    algorithm : {"viterbi", "map"}
        What `decode` and `predict` do.
    params, init_params : str
        Which parameters are learned, and which get a fresh start and not the assigned one:
        s for `startprob_`, t `transmat_`, m `means_`, c `covars_` and w `weights_`.
    random_state, n_jobs, verbose
        As for `GaussianMixture`. Threads share the sequences.

    Attributes
    ----------
    startprob_ : (S,)
    transmat_ : (S, S)
    weights_ : (S, M)
    means_ : (S, M, d)
    covars_ : array
        (S, M, d) for "diag", (S, M, d, d) for "full", (S, d, d) for "tied" and (S, M) for
        "spherical".
    covariance_type_ : str
        What was fitted or assigned.
    usual_range_ : (2, d) or None
        Each column's low and high. A frame outside them that no state explains is a glitch.
    log_likelihood_, history_, n_iter_, converged_
        The total over the training sequences, and each step's objective, shifted to end there.

    Examples
    --------
    >>> import numpy as np
    >>> from gaussmix import GMMHMM
    >>> frames = np.random.default_rng(0).normal(np.repeat([0, 5, 0], 40))
    >>> GMMHMM(2).fit(frames).predict(frames)[::40].tolist()
    [0, 1, 0]
    """

    n_components: int = 1
    n_mix: int = 1
    _: KW_ONLY
    covariance_type: str = "auto"
    topology: str = "ergodic"
    n_iter: int | str = "auto"
    tol: float = 0.01
    n_init: int | str = "auto"
    min_covar: float | str = "auto"
    algorithm: str = "viterbi"
    params: str = "stmcw"
    init_params: str = "stmcw"

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in ATTRIBUTES.values())

    def _shape(self, d: int, covariances: Any) -> Shape:
        """Under "auto", any `covariances` settle the covariance type."""
        kind = self.covariance_type
        check_choice("covariance_type", kind, ("auto", "diag", "full", "tied", "spherical"))
        check_choice("topology", self.topology, ("ergodic", "left-to-right"))
        if kind == "auto" and covariances is not None:
            kind = "full" if np.ndim(covariances) == 4 else "diag"
        states = check_number("n_components", self.n_components, 1, whole=True)
        n_mix = check_number("n_mix", self.n_mix, 1, whole=True)
        return Shape(states, n_mix, d, kind, self.topology == "left-to-right")

    def _fitted_shape(self) -> Shape:
        if absent := [name for name in ATTRIBUTES.values() if getattr(self, name, None) is None]:
            raise NotFittedError(f"This GMMHMM has no {absent[0]}; call fit first, or assign it.")
        self.n_features_in_ = d = np.shape(np.atleast_1d(self.means_))[-1]
        return self._shape(d, self.covars_)

    def _fields(self, fields: Iterable[str], shape: Shape) -> dict[str, Array]:
        names = {field: ATTRIBUTES[field] for field in fields}
        return {f: parameters.to_field(n, getattr(self, n), shape) for f, n in names.items()}

    def _params(self) -> ChainParams:
        return ChainParams(**self._fields(ATTRIBUTES, self._fitted_shape()))

    def _usual_range(self) -> Array | None:
        return parameters.check_range(getattr(self, "usual_range_", None), self.n_features_in_)

    @property
    def covariance_type_(self) -> str:
        return self._fitted_shape().covariance_type

    def _plan(self, frames: int, d: int) -> ChainOptions:
        fresh = check_letters("init_params", self.init_params)
        kept = [f for f, name in ATTRIBUTES.items() if f not in fresh and hasattr(self, name)]
        shape = self._shape(d, self.covars_ if "covariances" in kept else None)
        s, k = shape.states, shape.states * shape.n_mix
        if frames < k and "means" not in kept:
            raise ValueError(f"X has {frames} frames, fewer than the model's {k} Gaussians.")
        cells = s * s + k * (d * d if shape.covariance_type in ("full", "tied") else d)
        if cells > COVARIANCE_CELLS:
            raise ValueError(
                f"The model would hold {cells:,} numbers, and the limit is {COVARIANCE_CELLS:,}; "
                "use fewer states or columns, or diagonal covariances."
            )
        return ChainOptions(
            shape,
            self._fields(kept, shape),
            check_letters("params", self.params),
            ridge("min_covar", self.min_covar),
            check_number("n_iter", self.n_iter, 0, whole=True, auto=True),
            # hmmlearn's users turn the test off with a tolerance of -inf.
            0.0 if self.tol == -math.inf else check_number("tol", self.tol, 0),
            check_number("n_init", self.n_init, 1, whole=True, auto=True),
            draw_seed(self.random_state),
        )

    def _sequences(self, X: Any, lengths: Any, fitting: bool) -> Sequences:
        if np.ndim(X) == 1:
            X = X.to_frame() if hasattr(X, "to_frame") else np.reshape(X, (-1, 1))
        block = check_rows(self, X, fitting)
        sizes = parameters.check_lengths(lengths, len(block))
        return Sequences(block, sizes, thread_count(self.n_jobs) if len(sizes) > 1 else 1)

    def fit(self, X: Any, lengths: Any = None) -> Self:
        """Fit by Baum-Welch. Ergodic states are sorted by their means, unless a start is given."""
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        with self._fitting():
            data = self._sequences(X, lengths, True)
            require_values(self, data.block)
            end, self.usual_range_ = fit(self._plan(*data.block.rows.shape), data)
        self.__dict__.update(parameters.to_attributes(end.params, self.covariance_type))
        self.__dict__.pop("generator", None)
        self._record(end.trace, end.converged)
        if self.n_iter == "auto" and not end.converged:
            message = f"The fit did not converge in {self.n_iter_} steps; raise tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _record(self, trace: Array, converged: bool) -> None:
        self._trace, self.history_, self.n_iter_ = trace, trace[1:], len(trace) - 1
        self.log_likelihood_, self.converged_ = float(trace[-1]), converged

    @property
    def monitor_(self) -> SimpleNamespace:
        """hmmlearn's `converged`, `iter` and `history`, which is the score before each step."""
        history = self._trace[:-1].tolist()
        return SimpleNamespace(converged=self.converged_, iter=self.n_iter_, history=history)

    def _each(self, task: Callable[..., Any], X: Any, lengths: Any) -> list[Any]:
        decoder = Decoder(self._params())
        return decoder.each(task, self._sequences(X, lengths, False), self._usual_range())

    def score_sequences(self, X: Any, lengths: Any = None) -> Array:
        """The log-likelihood of each sequence."""
        return np.concatenate(self._each(Decoder.scores, X, lengths))

    def score(self, X: Any, lengths: Any = None) -> float:
        """The total log-likelihood."""
        return float(self.score_sequences(X, lengths).sum())

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Array]:
        """`score` and `predict_proba` together."""
        found = self._each(lambda decoder, block: decoder.smoothed(block)[:2], X, lengths)
        return sum(score for score, _ in found), np.concatenate([part for _, part in found])

    def predict_proba(self, X: Any, lengths: Any = None) -> Array:
        """The states' probabilities at each frame, given its whole sequence: (n, S)."""
        return self.score_samples(X, lengths)[1]

    def filter_proba(self, X: Any, lengths: Any = None) -> Array:
        """The same, given only the frames so far. A backtest needs this one."""
        return np.concatenate(self._each(Decoder.filtered, X, lengths))

    def decode(self, X: Any, lengths: Any = None, algorithm: Any = None) -> tuple[float, Array]:
        """The likeliest path of states, after its log probability together with the frames.

        "map" gives each frame's likeliest state and, as hmmlearn does, the expected number of
        frames that are right.
        """
        check_choice("algorithm", algorithm := algorithm or self.algorithm, _ALGORITHMS)
        if algorithm == "map":
            posteriors = self.predict_proba(X, lengths)
            return float(posteriors.max(axis=1).sum()), posteriors.argmax(axis=1)
        found = self._each(Decoder.path, X, lengths)
        return sum(score for score, _ in found), np.concatenate([path for _, path in found])

    def predict(self, X: Any, lengths: Any = None) -> Array:
        """The path that `decode` finds."""
        return self.decode(X, lengths)[1]

    @property
    def n_parameters_(self) -> int:
        return self._fitted_shape().n_parameters(check_letters("params", self.params))

    def aic(self, X: Any, lengths: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        return -2 * self.score(X, lengths) + 2 * self.n_parameters_

    def bic(self, X: Any, lengths: Any = None) -> float:
        """The Bayesian information criterion, counting frames. Lower is better."""
        return -2 * self.score(X, lengths) + self.n_parameters_ * math.log(len(X))

    def get_stationary_distribution(self) -> Array:
        """The share of time that a very long sequence spends in each state."""
        return self._params().stationary()

    def distribution(self, state_probabilities: Any) -> Mixture:
        """The `Mixture` of one frame, given the probability of each state, or a state's number."""
        params = self._params()
        states = len(params.weights)
        if np.ndim(state_probabilities) == 0:
            state_probabilities = self._one_state("The state", state_probabilities)
        shares = check_proportions("state_probabilities", state_probabilities, states)
        weights = (shares[:, None] * params.weights).ravel()
        kept, names = weights > 0, column_names(self)
        covariances = as_matrices(params.covariances[kept])
        return Mixture(weights[kept], params.means[kept], covariances, columns=names)

    def _one_state(self, name: str, state: Any) -> Array:
        if check_number(name, state, 0, whole=True) >= self.n_components:
            raise ValueError(f"{name} must be below {self.n_components}; got {state}.")
        return np.eye(1, self.n_components, state)[0]

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """One random sequence and its states, starting from `currstate` if it is given.

        Without `random_state`, each call continues one stream, which the model's own seeds.
        """
        params, n = self._params(), check_number("n_samples", n_samples, 1, whole=True)
        rng = self.generator if random_state is None else np.random.default_rng(random_state)
        if currstate is not None:
            params = params._replace(first=self._one_state("currstate", currstate))
        path = params.walk(n, rng)
        frames = np.empty((n, self.n_features_in_))
        for state, count in zip(*np.unique(path, return_counts=True), strict=True):
            frames[path == state] = self.distribution(state).rvs(count, rng).reshape(count, -1)
        return frames, path

    def to_state(self) -> dict[str, Any]:
        self._params()  # Assigned parameters are checked before they are saved.
        state = super().to_state() | {n[:-1]: getattr(self, n) for n in ATTRIBUTES.values()}
        if (usual := self._usual_range()) is not None:
            state["usual_range"] = usual
        if hasattr(self, "history_"):
            state["training"] = {"trace": self._trace, "converged": self.converged_}
        return state

    def restore(self, state: State) -> Self:
        state.array("means", None, None, None)  # The number of columns is read from its shape.
        self.__dict__.update({name: state.get(name[:-1], list) for name in ATTRIBUTES.values()})
        self.__dict__.update(parameters.to_attributes(self._params(), self.covariance_type))
        usual = state.fields.get("usual_range")
        self.usual_range_ = parameters.check_range(usual, self.n_features_in_)
        if state.has("training"):
            training = state.group("training")
            if not len(trace := training.array("trace", None)):
                raise ValueError("the record of training is empty")
            self._record(trace, training.get("converged", bool))
        return super().restore(state)
