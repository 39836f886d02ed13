"""`MixtureAnomalyDetector`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from gaussmix import progress
from gaussmix.anomalies.calibration import Calibration
from gaussmix.anomalies.counting import deal, quantiles
from gaussmix.anomalies.ensemble import CLEARLY_ODD, Ensemble, Member, Relations
from gaussmix.anomalies.training import fit_groups, fit_trimmed
from gaussmix.anomalies.units import Units, group_spread, overall_spread
from gaussmix.checks import Array, check_choice, check_number
from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.data.sample import weighty
from gaussmix.estimators.features import FeatureEstimator
from gaussmix.estimators.validation import draw_seed, require_values
from gaussmix.kernels import threads
from gaussmix.model.state import State
from gaussmix.storage.mixtures import gaussian_fields, read_gaussians
from gaussmix.tabular.features import UNSEEN

_FOLDS = 5
_SAMPLE = 10_000  # a large table is fitted on this many rows, and the others are held out


def _needs(novelty: bool) -> Callable[[Any], bool]:
    def check(detector: Any) -> bool:
        if bool(detector.novelty) != novelty:
            raise AttributeError(
                "Use novelty=True and predict to judge new rows, or novelty=False and "
                "fit_predict to judge the training rows."
            )
        return True

    return check


@dataclass(eq=False, repr=False)
class MixtureAnomalyDetector(OutlierMixin, FeatureEstimator):
    """Finds odd rows with an ensemble of mixtures, and says which cells are odd.

    The training rows may hold anomalies and missing cells, and need no scaling. A DataFrame may
    have columns of any kind.

    Parameters
    ----------
    contamination : float in (0, 0.5]
        The share of rows like the training rows that is flagged. With clean training rows,
        that is the rate of false alarms. It is a share of the weight, if `fit` is given weights.
    novelty : bool
        True judges new rows, with `predict` and `decision_function`, against held-out scores.
        False judges the training rows, with `fit_predict`, against each other.
    kinds, missing, real, log_columns : optional
        How to read a frame, as for `TableMixture`.
    random_state, n_jobs, verbose
        As for `GaussianMixture`.

    Attributes
    ----------
    offset_ : float
        Rows that score below it are flagged.
    training_scores_ : (n,)
        `score_samples` of the training rows. A model file does not keep it.
    kinds_, left_out_, missing_codes_ : dict
        As for `TableMixture`, if the fit read a frame.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from gaussmix import MixtureAnomalyDetector
    >>> from sklearn.datasets import load_iris
    >>> detector = MixtureAnomalyDetector(0.01).fit(load_iris().data)
    >>> detector.predict([[5.0, 3.4, 1.5, 0.2], [5.0, 3.4, 1.5, 2.2]]).tolist()
    [1, -1]
    """

    _ROLE = "modelled"

    contamination: float = 0.05
    _: KW_ONLY
    novelty: bool = True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn what is ordinary in X, of shape (n, d). NaN marks a missing cell.

        Weights are as for `GaussianMixture`: whole numbers are counts, and others are relative.
        """
        rate = check_number("contamination", self.contamination, 0)
        if not 0 < rate <= 0.5:
            raise ValueError(f"contamination must be above 0 and at most 0.5; got {rate:g}.")
        check_choice("novelty", self.novelty, (True, False))
        with self._fitting():
            block = self._training_block(X, sample_weight)
            used = weighty(block)
            if (n := max(len(used), used.counts.sum())) < _FOLDS:
                raise ValueError(f"X needs at least {_FOLDS} rows; n_samples={n:g}.")
            require_values(self, used)
            reference = self._train(block)
            self._calibration = Calibration.of(*reference)
            self.offset_ = (
                self._calibration.threshold(rate)
                if self.novelty
                else float(quantiles(*reference, rate))
            )
        return self

    def _train(self, block: Block) -> tuple[Array, Array]:
        """Fit the ensemble, and return the scores that rows are judged against, with counts."""
        seed = draw_seed(self.random_state)
        rows, counts = deal(block, np.random.default_rng(seed))
        large = len(rows) >= 2 * _SAMPLE
        used = _sample(block, rows) if large else np.ones(len(rows), bool)
        sample = Block(np.asarray(block.rows[rows[used]], float), counts[used], gaps=block.gaps)
        overall, within = Units.of(sample, overall_spread), Units.of(sample, group_spread)
        n, folds = round(sample.counts.sum()), np.arange(len(sample)) % _FOLDS
        left_out = [-1, *range(_FOLDS if self.novelty and not large else 0)]
        with progress.track("Fitting", len(left_out)) as advance:

            def without(fold: int) -> Ensemble:
                rng, part = np.random.default_rng([seed, fold + 1]), sample[folds != fold]
                ensemble = fit_trimmed(overall, part, n, rng)
                ensemble = replace(ensemble, groups=fit_groups(within, part, n, rng))
                advance(1)
                return ensemble

            workers = threads.thread_count(self.n_jobs)
            self._ensemble, *others = threads.run(without, left_out, workers)
        self.training_scores_ = self._each_row(block, Ensemble.scores)
        if not self.novelty:
            return self.training_scores_[block.counts > 0], block.counts[block.counts > 0]
        if large:
            return self.training_scores_[rows[~used]], counts[~used]
        held_out = np.empty(len(sample))
        for fold, ensemble in enumerate(others):
            held_out[folds == fold] = ensemble.scores(sample[folds == fold])
        return held_out, counts

    def _each_row(self, block: Block, task: Callable[[Ensemble, Block], Array]) -> Array:
        rows = Memory(block, threads.thread_count(self.n_jobs))
        return rows.collect(lambda part: task(self._ensemble, part), self._ensemble.cost)

    def score_samples(self, X: Any) -> Array:
        """How ordinary each row is: about 0 for a median row, and lower for an odder one."""
        scores = self._each_row(block := self._block(X), Ensemble.scores)
        if UNSEEN in block.extras:  # a level that no row has shown is odder than any row was
            new = block.extras[UNSEEN].any(axis=1)
            scores[new] = np.minimum(scores[new], self._calibration.scores.min()) - 1
        return scores

    @available_if(_needs(novelty=True))
    def decision_function(self, X: Any) -> Array:
        """`score_samples(X) - offset_`, which is negative for an anomaly."""
        return self.score_samples(X) - self.offset_

    @available_if(_needs(novelty=True))
    def predict(self, X: Any) -> Array:
        """-1 for an anomaly and 1 for an ordinary row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    @available_if(_needs(novelty=False))
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return -1 for the oddest rows of X and 1 for the others."""
        self.fit(X, sample_weight=sample_weight)
        return np.where(self.training_scores_ < self.offset_, -1, 1)

    def p_values(self, X: Any = None) -> Array:
        """For each row, the share of rows like the training rows that are at least as odd.

        Past the oddest score seen, at about 1 / n, it is extrapolated. X is by default those rows.
        """
        if X is None and not hasattr(self, "training_scores_"):
            raise ValueError("Only a detector that has just been fitted knows its rows; give X.")
        scores = self.training_scores_ if X is None else self.score_samples(X)
        return self._calibration.p_values(scores, new=bool(self.novelty))

    def explain(self, X: Any) -> Array:
        """Signed z-scores of shape (n, d): how far each cell is from what the others predict.

        A category's has no sign. A missing cell, or a column that is left out, gives NaN.
        """
        return self._by_column(self.surprises(X))

    def surprises(self, X: Any) -> Array:
        """The same for each column of the schema, where a list has one for each option."""
        scores = self._each_row(block := self._block(X), Ensemble.surprises)
        scores = np.where(block.extras.get(UNSEEN, False), CLEARLY_ODD, scores)
        return self.features_.by_column(scores) if self._features else scores

    def to_state(self) -> dict[str, Any]:
        groups, counts = self._ensemble.groups, self._calibration.counts
        return super().to_state() | {
            **_ensemble_fields(self._ensemble),
            "groups": groups and _ensemble_fields(groups),
            "reference_scores": self._calibration.scores,
            "reference_counts": None if (counts == 1).all() else counts,
            "offset": self.offset_,
        }

    def restore(self, state: State) -> Self:
        check_choice("novelty", self.novelty, (True, False))
        self._restore_features(state, d := len(state.array("centre", None)))
        groups = _ensemble(state.group("groups"), d) if state.has("groups") else None
        self._ensemble = replace(_ensemble(state, d), groups=groups)
        scores = state.array("reference_scores", None)
        counts = np.ones(len(scores))
        if state.has("reference_counts"):
            counts = state.array("reference_counts", len(scores))
        if not len(scores) or counts.min() <= 0:
            raise ValueError("reference_scores is empty, or a count is not positive")
        self._calibration, self.offset_ = Calibration.of(scores, counts), state.number("offset")
        return super().restore(state)


def _sample(block: Block, rows: Array) -> Array:
    """Marks the first of these rows, and one with a value for each column that those lack."""
    used = np.arange(len(rows)) < _SAMPLE
    for column in block.rows.T:
        if np.isnan(column[rows[:_SAMPLE]]).all():
            used[np.isnan(column[rows]).argmin()] = True
    return used


def _ensemble(state: State, d: int) -> Ensemble:
    units = Units(*(state.array(name, d) for name in ("centre", "scale", "floor")))
    members = [_member(each, d) for each in state.groups("members")]
    if not (d and members) or units.scale.min() <= 0:
        raise ValueError("the detector is empty, or a scale is not positive")
    sharp = _relations(state.group("relations"), d) if state.has("relations") else None
    return Ensemble(units, members, sharp)


def _relations(state: State, d: int) -> Relations:
    members = [_member(each, d) for each in state.groups("members")]
    if not members or state.number("spread") <= 0:
        raise ValueError("relations is empty, or its spread is not positive")
    return Relations(members, state.number("limit"), state.number("spread"))


def _member(state: State, d: int) -> Member:
    cell, median, spread = (state.number(name) for name in ("cell", "median", "spread"))
    if spread <= 0:
        raise ValueError("spread is not positive")
    return Member(read_gaussians(state, d), cell, median, spread)


def _ensemble_fields(ensemble: Ensemble) -> dict[str, Any]:
    sharp = ensemble.relations
    return asdict(ensemble.units) | {
        "members": _fields(ensemble.members),
        "relations": sharp and vars(sharp) | {"members": _fields(sharp.members)},
    }


def _fields(members: list[Member]) -> list[dict[str, Any]]:
    return [
        gaussian_fields(m.mixture) | {"cell": m.cell, "median": m.median, "spread": m.spread}
        for m in members
    ]
