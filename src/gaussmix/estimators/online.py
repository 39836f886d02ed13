"""`partial_fit`, for `GaussianMixture`."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.checks import check_number, check_positive_definite, check_proportions
from gaussmix.data.block import Block
from gaussmix.data.sample import merge_duplicates
from gaussmix.estimators import knowledge, options
from gaussmix.estimators.structured import StructuredMixture
from gaussmix.estimators.validation import check_rows
from gaussmix.fitting import online
from gaussmix.fitting.online import Running
from gaussmix.kernels.compile import Array
from gaussmix.kernels.em_pass import FIRST
from gaussmix.model.fitted import Fitted
from gaussmix.model.floor import CONSTANT_VARIANCE, find_floor
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.structures import structure
from gaussmix.model.state import State

_SETTLED = 400  # rows a component, after which the first search is trusted
_SKETCH_ROWS = 4000


@dataclass(frozen=True)
class Online:
    floor: Array
    sums: Array
    seen: float
    # A first chunk may be too small to show the best optimum. Until enough rows have passed, a
    # mixture of more components follows them too, and is searched each time their number doubles.
    sketch: Running | None = None


class OnlineMixture(StructuredMixture):
    _online: Online

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the model with more rows, by stepwise EM.

        The first call fits its rows as `fit` does. Later calls keep the components' numbers.
        Rows should come in random order, unless they drift and `half_life` is set.
        """
        for name in ("noise", "prior"):
            if getattr(self, name):
                raise ValueError(f"partial_fit does not work with {name}.")
        half_life = None if self.half_life is None else check_number("half_life", self.half_life, 1)
        with self._fitting():
            first = not self.__sklearn_is_fitted__()
            if first:
                self.fit(X, sample_weight=sample_weight)
            block = check_rows(self, X, False, sample_weight)
            block = self.fitted_.model.forward(block)
            if "_online" not in vars(self):
                self._online = self._begin(block, sketched=first)
            if not first:
                self._advance(block, half_life)
        return self

    def _begin(self, block: Block, sketched: bool) -> Online:
        distinct, k = merge_duplicates(block[:: 1 + len(block) // 10_000]), self.n_components_
        floor, seen, sketch = (
            find_floor(distinct).variances,
            getattr(self, "n_rows_", 100.0 * k),
            None,
        )
        free = not any(
            getattr(self, name) is not None
            for name in ("fixed_weights", "fixed_means", "fixed_covariances", "means_init")
        )
        if sketched and free and k > 1 and seen < _SETTLED * k / 2:
            fine = type(self)(
                min(3 * k, len(distinct)), covariance_type=self._free_type(), n_init=1, max_iter=0
            )
            sketch = online.begin(
                fine.fit(distinct.rows, None, distinct.weights).fitted_.params, seen
            )
        return Online(floor, online.begin(self.fitted_.params, seen).sums, seen, sketch)

    def _free_type(self) -> str:
        return "VVI" if structure(self.covariance_type_).diagonal else "VVV"

    def _advance(self, block: Block, half_life: float | None) -> None:
        state, shape, (k, d) = self._online, structure(self.covariance_type_), self.means_.shape
        floor = state.floor
        if (unknown := floor[0] == CONSTANT_VARIANCE).any() and len(block) > 1:
            floor = np.where(unknown, find_floor(merge_duplicates(block[:10_000])).variances, floor)
        part = Gaussian(
            self.covariance_type_,
            floor,
            options.ridge("reg_covar", self.reg_covar),
            knowledge.fixed_means(self, k, d),
            knowledge.fixed_covariances(self, shape, k, d),
        )
        gate = Weights(fixed=knowledge.fixed_weights(self, k), equal=bool(self.equal_weights))
        model = Model(k, (part,), gate, hard=self.assignment == "hard")
        now = online.advance(
            model, Running(self.fitted_.params, state.sums, state.seen), block, half_life
        )
        if sketch := state.sketch:
            fine = Model(len(sketch.sums), (Gaussian(self._free_type(), floor),))
            sketch = online.advance(fine, sketch, block, half_life)
            if int(math.log2(now.seen)) > int(math.log2(state.seen)):
                now = self._reconsidered(now, sketch)
                sketch = sketch if now.seen < _SETTLED * k else None
        self.adopt(replace(self.fitted_, params=now.params))
        self._online, self.n_rows_, self.alternatives_ = (
            Online(floor, now.sums, now.seen, sketch),
            now.seen,
            [],
        )

    def _reconsidered(self, now: Running, sketch: Running) -> Running:
        """The model, or a clearly better optimum for rows drawn from the sketch."""
        source = Fitted.of(sketch.params.gate, Gaussian(self._free_type()), sketch.params.parts[0])
        rows = source.draw(_SKETCH_ROWS, np.random.default_rng(0))[0]
        options = {"n_components": self.n_components_, "covariance_type": self.covariance_type_}
        options |= {"equal_weights": self.equal_weights, "n_jobs": self.n_jobs}
        rival, own = type(self)(**options).fit(rows), type(self)(**options, warm_start=True)
        own.adopt(replace(self.fitted_.untransformed, params=now.params))
        if rival.log_likelihood_ < own.fit(rows).log_likelihood_ + 0.002 * len(rows):
            return now
        overlap = own.predict_proba(rows).T @ rival.predict_proba(rows)
        return online.begin(rival.fitted_.params.take(linear_sum_assignment(-overlap)[1]), now.seen)

    def to_state(self) -> dict[str, Any]:
        fields = super().to_state()
        if state := vars(self).get("_online"):
            sketch = state.sketch and {
                "sums": state.sketch.sums,
                "weights": state.sketch.params.gate,
                "means": state.sketch.params.means,
                "covariances": state.sketch.params.parts[0].covariances,
            }
            fields["online"] = {
                "floor": state.floor,
                "sums": state.sums,
                "seen": state.seen,
                "sketch": sketch,
            }
        return fields

    def restore(self, state: State) -> Self:
        super().restore(state)
        if not state.has("online"):
            return self
        saved, (k, d), one = (
            state.group("online"),
            self.means_.shape,
            self.fitted_.summary.covariances[0],
        )
        seen, width, sketch = saved.number("seen"), FIRST + d + one.size, None
        if seen <= 0:
            raise ValueError("seen must be positive")
        if saved.has("sketch"):
            fine = saved.group("sketch")
            m = len(weights := fine.array("weights", None))
            covariances = check_positive_definite(
                "covariances", fine.array("covariances", m, *one.shape)
            )
            params = Params(
                check_proportions("weights", weights, m),
                (Ellipsoids(fine.array("means", m, d), covariances),),
            )
            sketch = Running(params, fine.array("sums", m, width), seen)
        self._online = Online(
            saved.array("floor", 2, d), saved.array("sums", k, width), seen, sketch
        )
        return self
