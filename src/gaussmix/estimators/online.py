"""`partial_fit`, for Gaussian and Student-t mixtures."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.checks import Array, check_number
from gaussmix.data.block import Block
from gaussmix.data.sample import merge_duplicates
from gaussmix.estimators import knowledge, options
from gaussmix.estimators.structured import StructuredMixture
from gaussmix.estimators.validation import check_rows
from gaussmix.fitting import online
from gaussmix.fitting.em import expect
from gaussmix.fitting.online import Running
from gaussmix.fitting.sketch import Sketch
from gaussmix.model import layout
from gaussmix.model.fitted import Fitted
from gaussmix.model.floor import CONSTANT_VARIANCE, find_floor
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.structures import structure, variances
from gaussmix.model.state import State
from gaussmix.storage.mixtures import read_gaussians

_DRAWS = 8000  # that stand for rows which were fitted without a sketch


class Online(NamedTuple):
    """What `partial_fit` carries from one call to the next."""

    running: Running[Ellipsoids]
    floor: Array
    weight_factor: float  # so that the weights of all chunks are on one scale


class OnlineMixture(StructuredMixture):
    _online: Online | None = None

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the model with more rows, which may come in any order, in bounded memory.

        The first call fits its rows as `fit` does. In later calls, a component keeps its number
        for as long as it keeps its group.
        """
        for name in ("noise", "prior"):
            if getattr(self, name):
                raise ValueError(f"partial_fit does not work with {name}.")
        half_life = None if self.half_life is None else check_number("half_life", self.half_life, 1)
        with self._fitting():
            if first := not self.__sklearn_is_fitted__():
                self.fit(X, sample_weight=sample_weight)
            if sample_weight is not None and not np.any(sample_weight):
                return self
            fitted, given = self.fitted_, check_rows(self, X, False, sample_weight)
            raw = np.broadcast_to(1.0 if sample_weight is None else sample_weight, len(given))
            factor = self._online.weight_factor if self._online else given.counts.sum() / raw.sum()
            block = fitted.model.forward(replace(given, weights=factor * raw))
            model = self._online_model(floor := self._floor(block, first))
            if first:
                sums = expect(model, block, fitted.params).sums / self.n_rows_
                running = Running(fitted.params, sums, self.n_rows_, _sketch(fitted, block))
            else:
                running = online.advance(model, self._running(), block, half_life)
                self.adopt(replace(fitted, params=running.params))
            self._keep(Online(running, floor, float(factor)))
        return self

    def _keep(self, state: Online) -> None:
        self._online, self.n_rows_ = state, state.running.seen
        if "result_" in vars(self) and self.result_.n_rows != self.n_rows_:
            self.__dict__.pop("log_likelihood_", None)  # it was that of the first rows alone
            self.alternatives_ = []

    def _floor(self, block: Block, first: bool) -> Array:
        """A column that has been constant so far gets its floor when it first varies."""
        unknown = np.full((2, self.n_features_in_), CONSTANT_VARIANCE)
        floor = self._online.floor if self._online else unknown
        if (constant := floor[0] == CONSTANT_VARIANCE).any() and len(block) > 1:
            some = merge_duplicates(block[block.counts > 0][:: 1 + len(block) // 10_000])
            floor = np.where(constant, find_floor(some).variances, floor)
        if first or self._online:
            return floor
        # One chunk may look coarser than the rows of an earlier fit have shown the columns to be.
        own = self.fitted_.summary.covariances
        thinnest = 1 / variances(layout.inverse(own)).max(axis=0) / own.shape[1]
        return np.where(floor == CONSTANT_VARIANCE, floor, np.minimum(floor, thinnest))

    def _running(self) -> Running[Ellipsoids]:
        """The state so far, or one made from the parameters if they were fitted or edited since."""
        fitted = self.fitted_
        if self._online and self._online.running.params is fitted.params:
            return self._online.running
        (part,), seen = fitted.model.parts, vars(self).get("n_rows_", 100.0 * len(fitted.weights))
        sums = fitted.weights[:, None] * part.typical_stats(fitted.params.parts[0])
        return Running(fitted.params, sums, seen, _sketch(fitted, _draws(fitted, seen)))

    def _online_model(self, floor: Array) -> Model[Ellipsoids]:
        (k, d), name = self.fitted_.means.shape, self.covariance_type_
        part = self._part(
            k, covariance_type=name, floor=floor, ridge=options.ridge("reg_covar", self.reg_covar),
            fixed_means=knowledge.fixed_means(self, k, d),
            fixed_covariances=knowledge.fixed_covariances(self, structure(name), k, d),
        )  # fmt: skip
        gate = Weights(fixed=knowledge.fixed_weights(self, k), equal=bool(self.equal_weights))
        return Model(k, (part,), gate, hard=self.assignment == "hard")

    def to_state(self) -> dict[str, Any]:
        fields = super().to_state()
        if self._online:
            running, (_, floor, factor) = self._running(), self._online
            own = {"sums": running.sums, "seen": running.seen, "clouds": running.sketch._asdict()}
            fields["online"] = (
                {"floor": floor} | own | ({"weight_factor": factor} if factor != 1 else {})
            )
        return fields

    def restore(self, state: State) -> Self:
        super().restore(state)
        if not state.has("online"):
            return self
        saved, fitted = state.group("online"), self.fitted_
        (k, d), seen = fitted.means.shape, saved.number("seen")
        if saved.has("clouds"):
            sketch = _read_sketch(saved.group("clouds"), k, fitted.summary.covariances[0].shape)
        else:  # releases before 0.3 kept at most a finer mixture
            finer = read_gaussians(saved.group("sketch"), d) if saved.has("sketch") else fitted
            sketch = _sketch(fitted, _draws(finer, max(seen, 1.0)))
        if min(seen, sketch.counts.min()) <= 0 or sketch.reviewed.min() < 0:
            raise ValueError("the counts of online must be positive")
        sums = saved.array("sums", k, fitted.model.parts[0].n_stats(fitted.params.parts[0]))
        factor = saved.number("weight_factor") if saved.has("weight_factor") else 1.0
        running = Running(fitted.params, sums, seen, sketch)
        self._keep(Online(running, saved.array("floor", 2, d), abs(factor)))
        return self


def _draws(fitted: Fitted[Ellipsoids], total: float) -> Block:
    rows = fitted.untransformed.draw(_DRAWS, np.random.default_rng(0))[0]
    return Block(rows, np.full(_DRAWS, total / _DRAWS))


def _sketch(fitted: Fitted[Ellipsoids], block: Block) -> Sketch:
    empty, rng = Sketch.empty(*fitted.summary.covariances[0].shape), np.random.default_rng(0)
    sketch = online.sketched(fitted.untransformed, empty, block, rng)
    return sketch._replace(reviewed=sketch.counts)


def _read_sketch(state: State, k: int, shape: tuple[int, ...]) -> Sketch:
    m = len(owners := state.positions("owners", None, k))
    counts, reviewed = state.array("counts", m), state.array("reviewed", m)
    means = state.array("means", m, shape[0])
    return Sketch(counts, reviewed, owners, means, state.array("scatter", m, *shape))
