"""`partial_fit`, for Gaussian and Student-t mixtures."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from gaussmix.checks import check_number
from gaussmix.data.block import Block
from gaussmix.data.sample import merge_duplicates
from gaussmix.estimators import knowledge, options
from gaussmix.estimators.states import read_gaussians
from gaussmix.estimators.structured import StructuredMixture
from gaussmix.estimators.validation import check_rows
from gaussmix.fitting import online
from gaussmix.fitting.em import expect
from gaussmix.fitting.online import Running
from gaussmix.fitting.sketch import Sketch
from gaussmix.kernels.compile import Array
from gaussmix.model.fitted import Fitted
from gaussmix.model.floor import CONSTANT_VARIANCE, find_floor
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.structures import structure
from gaussmix.model.state import State

_DRAWS = 8000  # that stand for rows which were fitted without a sketch


class OnlineMixture(StructuredMixture):
    _online: tuple[Running[Ellipsoids], Array] | None = None  # with the floor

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
            fitted = self.fitted_
            block = fitted.model.forward(check_rows(self, X, False, sample_weight))
            state, floor = self._online or (
                None,
                np.full((2, self.n_features_in_), CONSTANT_VARIANCE),
            )
            # A column that has been constant so far gets its floor when it first varies.
            if (unknown := floor[0] == CONSTANT_VARIANCE).any() and len(block) > 1:
                some = merge_duplicates(block[:: 1 + len(block) // 10_000])
                floor = np.where(unknown, find_floor(some).variances, floor)
            model = self._online_model(floor)
            if first:
                seen, sums = self.n_rows_, expect(model, block, fitted.params).sums
                state = Running(fitted.params, sums / seen, seen, _sketch(fitted, block))
            else:
                if state is None or state.params is not fitted.params:  # fitted or edited since
                    seen = vars(self).get("n_rows_", 100.0 * model.n_components)
                    sums = model.parts[0].typical_stats(fitted.params.parts[0])
                    sketch = _sketch(fitted, _draws(fitted, seen))
                    state = Running(fitted.params, fitted.weights[:, None] * sums, seen, sketch)
                state = online.advance(model, state, block, half_life)
                self.adopt(replace(fitted, params=state.params))
                self.n_rows_, self.alternatives_ = state.seen, []
            self._online = state, floor
        return self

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
        if self._online and (state := self._online[0]).params is self.fitted_.params:
            own = {"sums": state.sums, "seen": state.seen, "clouds": state.sketch._asdict()}
            fields["online"] = {"floor": self._online[1]} | own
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
        self._online = Running(fitted.params, sums, seen, sketch), saved.array("floor", 2, d)
        self.n_rows_ = seen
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
    counts, reviewed, means = (
        state.array("counts", m),
        state.array("reviewed", m),
        state.array("means", m, shape[0]),
    )
    return Sketch(counts, reviewed, owners, means, state.array("scatter", m, *shape))
