"""Columns that add no information are set aside for the fit, and put back afterwards."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.arrays import like, local_spread
from gaussmix.data.block import Block, Data
from gaussmix.data.sample import Sample, weighty
from gaussmix.model.floor import CONSTANT_VARIANCE
from gaussmix.model.model import Model, Params
from gaussmix.model.noise import Noise
from gaussmix.model.parts.elliptical import Elliptical
from gaussmix.model.parts.structures import variances
from gaussmix.model.transform import Transform


@dataclass(frozen=True, eq=False)
class SetAside(Transform):
    """Each column that is not kept equals `origin + (kept - their origin) @ slopes`.

    It concerns the first part's columns, which come first. Any others pass through.
    """

    kept: Array
    aside: Array
    origin: Array  # (d,)
    slopes: Array  # (kept, aside); zero for a constant column
    noise: Array  # (aside,): the variance that is left
    spreads: Array = field(default_factory=lambda: np.empty(0))  # (kept,), if there are slopes

    def residuals(self, rows: Array) -> Array:
        centred = rows[:, : len(self.origin)] - like(rows, self.origin)
        return centred[:, self.aside] - centred[:, self.kept] @ like(rows, self.slopes)

    def forward(self, block: Block) -> Block:
        """The kept columns, with any missing cell that a set-aside column gives away."""
        others = np.arange(len(self.origin), block.rows.shape[1])
        if not (block.gaps and self.slopes.any()):
            return block.with_columns(np.r_[self.kept, others])
        block = block.on_host()
        rows = block.rows[:, self.kept].astype(float)
        sizes = np.abs(self.slopes) * self.spreads[:, None]
        for j, slopes, size in zip(self.aside, self.slopes.T, sizes.T, strict=True):
            unknown = np.isnan(rows) & (size > 1e-3 * size.max())
            some = np.flatnonzero(unknown.sum(axis=1) == 1)
            which = unknown[some].argmax(axis=1)
            known = np.nan_to_num(rows[some] - self.origin[self.kept])
            left = block.rows[some, j] - self.origin[j] - known @ slopes
            rows[some, which] = self.origin[self.kept][which] + left / slopes[which]
        return replace(block, rows=np.hstack([rows, block.rows[:, others]]))

    def backward(self, rows: Array, rng: np.random.Generator | None = None) -> Array:
        whole = np.empty((len(rows), len(self.origin)))
        whole[:, self.kept] = rows
        shifts = (rows - self.origin[self.kept]) @ self.slopes
        whole[:, self.aside] = self.origin[self.aside] + shifts
        return whole

    def widen(self, means: Array, given: Array, spherical: bool = False) -> tuple[Array, Array]:
        """Means and covariances for all columns, whose posteriors are those of the kept ones."""
        k, d = len(means), len(self.origin)
        if given.ndim == 2:
            covariances = np.empty((k, d))
            covariances[:, self.kept] = given
            covariances[:, self.aside] = given[:, :1] if spherical else self.noise
        else:
            lift = np.zeros((len(self.kept), d))
            lift[np.arange(len(self.kept)), self.kept], lift[:, self.aside] = 1.0, self.slopes
            covariances = lift.T @ given @ lift
            covariances = (covariances + covariances.mT) / 2
            # The same in every component, and always large enough for the matrix to factorise.
            sizes = np.sqrt(variances(given)) @ np.abs(self.slopes)
            noise = np.maximum(self.noise, 1e-14 * sizes.max(axis=0) ** 2)
            covariances[:, self.aside, self.aside] += noise
        return self.backward(means), covariances

    def restore(self, model: Model[Any], params: Params[Any]) -> tuple[Model[Any], Params[Any]]:
        """The model takes the columns in, so that it can still judge and complete them."""
        (part, *parts), (own, *others), gate = model.parts, params.parts, model.gate
        assert isinstance(part, Elliptical)
        widen = partial(self.widen, spherical=part.structure.spherical)
        means, covariances = widen(own.means, own.covariances)
        if gate.noise:
            gate = replace(gate, noise=self._wider_noise(gate.noise, covariances[0]))
        params = Params(params.gate, (own._replace(means=means, covariances=covariances), *others))
        later = (at + len(self.aside) for at in model.columns[1:])
        columns = (np.arange(len(self.origin)), *later) if parts else ()
        parts.insert(0, part.widened(widen))
        return replace(model, parts=tuple(parts), gate=gate, columns=columns), params

    def _wider_noise(self, noise: Noise, covariance: Array) -> Noise:
        """In a set-aside column, the noise is as dense as the components are."""
        order, widths = np.r_[self.kept, self.aside], np.empty(len(self.origin))
        m = len(self.kept)
        if covariance.ndim == 1:
            left = np.sqrt(covariance[order])
        else:
            left = np.linalg.cholesky(covariance[order][:, order]).diagonal()
        widths[order] = np.r_[noise.widths[:m], np.sqrt(2 * np.pi) * left[m:]]
        return replace(noise, widths=np.r_[widths, noise.widths[m:]], floor=0.0)

    def reduce(self, params: Params[Any]) -> Params[Any]:
        (own, *others), kept = params.parts, self.kept
        covariances = own.covariances[:, kept]
        covariances = covariances if covariances.ndim == 2 else covariances[:, :, kept]
        own = own._replace(means=own.means[:, kept], covariances=covariances)
        return Params(params.gate, (own, *others))


def varying(low: Array, high: Array) -> Array:
    """Whether each column's range is more than rounding error."""
    return high - low > 4e-16 * np.abs(high)


def without_constants(sample: Sample) -> SetAside:
    varies = varying(sample.low, sample.high)
    varies[0] |= not varies.any()
    kept, aside = np.flatnonzero(varies), np.flatnonzero(~varies)
    slopes, noise = np.zeros((len(kept), len(aside))), np.full(len(aside), CONSTANT_VARIANCE)
    return SetAside(kept, aside, sample.low, slopes, noise)


def _negligible(rows: Array) -> Array:
    """For each column, a residual too small to be a measurement.

    That is rounding error, or a millionth of the column's local spread. Its whole spread would
    not do: between distant groups, every column looks like a copy of every other.
    """
    with np.errstate(over="ignore"):
        single = (rows.astype(np.float32) == rows).all(axis=0) & (rows % 1 != 0).any(axis=0)
    rounding = np.where(single, 1.2e-7, 2e-15) * np.sqrt(np.mean(rows**2, axis=0))
    return np.maximum(rounding, 1e-6 * local_spread(rows))


def without_collinear(sample: Sample, data: Data) -> SetAside:
    """Set aside constant columns, and those that are linear in the columns before them."""
    columns, rows = without_constants(sample), sample.block.rows
    rows = rows[~np.isnan(rows[:, columns.kept]).any(axis=1)]
    n, live = len(rows), columns.kept
    if n < 2 * len(live) + 2 or len(live) < 2:
        return columns
    origin = sample.low.copy()
    origin[live] = rows[:, live].mean(axis=0)
    centred = rows[:, live] - origin[live]
    products = centred.T @ centred
    with suppress(np.linalg.LinAlgError):  # this test is far quicker than QR, and less exact
        if (np.linalg.cholesky(products).diagonal() ** 2 > 1e-4 * products.diagonal()).all():
            return columns
    triangle = np.linalg.qr(centred, mode="r") / np.sqrt(n)
    negligible, chosen, collinear = _negligible(rows[:, live]), [0], {}
    for j in range(1, len(live)):
        reduced = np.asarray(np.linalg.qr(triangle[:, [*chosen, j]], mode="r"))
        if not reduced.diagonal()[:-1].all():
            return columns
        slopes, left = np.linalg.solve(reduced[:-1, :-1], reduced[:-1, -1]), abs(reduced[-1, -1])
        limit = negligible[j] + np.abs(slopes) @ negligible[chosen]
        if slopes.any() and left <= min(limit, 1e-2 * np.linalg.norm(triangle[:, j])):
            # A ten-thousandth of the spread: set by the data, so that it favours no model.
            spread = np.linalg.norm(triangle[:, [*chosen, j]], axis=0) @ np.abs([*slopes, 1.0])
            collinear[j] = slopes, max(left, min(1e-4 * spread, 1e4 * limit)), limit
        else:
            chosen.append(j)
    all_slopes = np.zeros((len(chosen), len(collinear)))
    for place, (slopes, _, _) in enumerate(collinear.values()):
        all_slopes[: len(slopes), place] = slopes
    found = SetAside(
        live[chosen],
        np.r_[columns.aside, live[list(collinear)]],
        origin,
        np.hstack([columns.slopes[chosen], all_slopes]),
        np.r_[columns.noise, [left**2 for _, left, _ in collinear.values()]],
        np.linalg.norm(triangle[:, chosen], axis=0),
    )
    limits = np.r_[columns.noise + np.inf, [30 * limit for _, _, limit in collinear.values()]]
    unseen = sample.block.gaps or not sample.whole  # rows that had no say in the relations
    if collinear and unseen and data.map(partial(_exceptions, found, limits)):
        return columns
    return found


def _exceptions(columns: SetAside, limits: Array, block: Block) -> int:
    """How many cells break a relation that held in the sample."""
    residuals = columns.residuals(weighty(block, may_stay=True).rows)
    return int((abs(residuals) > like(residuals, limits)).sum())
