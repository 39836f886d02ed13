"""The hidden Markov family: its parameters, what they say of sequences, and its EM step."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.sequences import Sequences, lengths_of
from gaussmix.fitting.view import one_hot
from gaussmix.kernels.em_pass import JOINTS
from gaussmix.model import passes
from gaussmix.model.parts.moments import Moments, given_sums, moments, partition_moments, squared
from gaussmix.model.parts.structures import Structure, structure, variances
from gaussmix.model.stats import Stats
from gaussmix.sequences.glitches import REFUND, with_glitch_density
from gaussmix.sequences.kernels import markov

_TAIL = 12.0  # the power by which such tails fall
_UNVISITED = 1e-9  # the count below which a state or component keeps its parameters


class Shape(NamedTuple):
    """A model's sizes and structure."""

    states: int
    n_mix: int
    columns: int
    covariance_type: str  # "auto" until a fit has chosen
    left_to_right: bool

    def allowed_moves(self) -> Array:
        """A chain of ones and zeros."""
        s = self.states
        onward = np.vstack([np.eye(s) + np.eye(s, k=1), np.eye(1, s)])
        return onward if self.left_to_right else np.ones((s + 1, s))

    def n_parameters(self, fields: Collection[str]) -> int:
        """The free numbers in these fields of `ChainParams`."""
        s, m, d, covariance_type, _ = self
        choices = self.allowed_moves().sum(axis=1) - 1
        covariances = s * structure(covariance_type).n_parameters(m, d)
        counts = choices[-1], choices[:-1].sum(), s * (m - 1), s * m * d, covariances
        return int(np.isin(ChainParams._fields, list(fields)) @ np.array(counts))


class ChainParams(NamedTuple):
    first: Array  # (S,): the probabilities of a sequence's first state
    transitions: Array  # (S, S)
    weights: Array  # (S, M)
    means: Array  # (S x M, d), state by state
    covariances: Array  # (S x M, d) or (S x M, d, d)

    @property
    def chain(self) -> Array:
        """The transitions with `first` as one more row, which is how the kernels take them."""
        return np.vstack([self.transitions, self.first])

    def in_order(self) -> "ChainParams":
        """The same model, with its states sorted by their means."""
        components = np.arange(len(self.means)).reshape(self.weights.shape)
        order = np.lexsort(np.einsum("sm,smd->ds", self.weights, self.means[components])[::-1])
        own = components[order].ravel()
        states = self.first[order], self.transitions[order][:, order], self.weights[order]
        return ChainParams(*states, self.means[own], self.covariances[own])

    def stationary(self) -> Array:
        """Each state's share of a very long sequence."""
        # Staying put half of the time keeps the shares, and breaks any cycle.
        lazy = (self.transitions + np.eye(len(self.first))) / 2
        for _ in range(64):
            lazy = lazy @ lazy
            lazy /= lazy.sum(axis=1, keepdims=True)
        return self.first @ lazy

    def walk(self, n: int, rng: np.random.Generator) -> Array:
        """A random path of n states."""
        cumulative, path = self.chain.cumsum(axis=1), np.empty(n, np.intp)
        markov.walk(cumulative / cumulative[:, -1:], rng.random(n), path)
        return path

    def cost(self) -> float:
        """About how many multiply-adds a pass spends on a frame."""
        (k, d), s = self.means.shape, len(self.first)
        return 2 * passes.row_cost(k, d, self.covariances.ndim == 2) + s * (600 + 40 * s)


@dataclass(frozen=True)
class ChainStats:
    frames: Stats
    moves: Array  # expected counts, laid out as a chain

    def __add__(self, other: "ChainStats") -> "ChainStats":
        return ChainStats(self.frames + other.frames, self.moves + other.moves)


class Smoothed(NamedTuple):
    log_likelihood: float
    posteriors: Array  # (n, S)
    resp: Array  # (n, S x M)
    moves: Array


class Decoder:
    """Fixed parameters, and what they say of a block of sequences. Raises `LinAlgError`.

    A glitch leans toward the state that fits it best. At one nat, a lone glitch moves no lasting
    state, and a long run of far frames goes to the nearest.
    """

    def __init__(self, params: ChainParams, lean: float = 1.0) -> None:
        self.chain, self.cost, self.lean = np.ascontiguousarray(params.chain), params.cost(), lean
        if not min(self.chain.min(), params.weights.min()) >= 0:
            raise np.linalg.LinAlgError("A probability is negative.")
        with np.errstate(divide="ignore"):
            self.log_chain, log_weights = np.log(self.chain), np.log(params.weights.ravel())
        self.mix = passes.gaussians(params.means, params.covariances, log_weights)
        spreads = np.log(self.mix.sharpness).mean(axis=1).reshape(params.weights.shape)
        self.widths = -(params.weights * spreads).sum(axis=1)  # the log of each state's spread

    def each(self, task: Callable[..., Any], data: Sequences, usual: Array | None) -> list[Any]:
        """One of the methods below on each chunk, with glitches outside any `usual` range."""
        return data.each(lambda block: task(self, with_glitch_density(block, usual)), self.cost)

    def _emissions(self, block: Block, tail: float = 0.0) -> tuple[Array, Array]:
        resp = passes.evaluate(self.mix, block, JOINTS)
        logs = np.empty((len(block), self.chain.shape[1]))
        markov.pool_components(resp, logs)
        if "glitch" in block.extras:
            markov.admit_glitches(block.extras["glitch"], self.lean, tail * self.widths, logs, resp)
        return logs, resp

    def _forward(self, logs: Array, block: Block) -> tuple[Array, Array]:
        lengths = lengths_of(block)
        plain, scores = np.empty_like(logs), np.empty(len(lengths))
        markov.forward(logs, lengths, self.chain, self.log_chain, plain, scores)
        return plain, scores

    def scores(self, block: Block) -> Array:
        """Each sequence's log-likelihood."""
        return self._forward(self._emissions(block)[0], block)[1]

    def filtered(self, block: Block) -> Array:
        """The states' probabilities given each frame and those before it.

        With no later frame to tell a glitch from a crash, a far frame counts for a wider state, as
        it would under heavy tails.
        """
        plain = self._forward(self._emissions(block, _TAIL)[0], block)[0]
        return plain / plain.sum(axis=1, keepdims=True)

    def smoothed(self, block: Block) -> Smoothed:
        logs, resp = self._emissions(block)
        plain, scores = self._forward(logs, block)
        moves, scratch = np.zeros(self.chain.shape), np.empty(logs.shape[1])
        chains = self.chain, self.log_chain
        markov.backward(logs, lengths_of(block), *chains, plain, resp, moves, scratch)
        return Smoothed(float(scores.sum()), plain, resp, moves)

    def path(self, block: Block) -> tuple[float, Array]:
        logs, path = self._emissions(block)[0], np.empty(len(block), np.intp)
        return markov.viterbi(logs, lengths_of(block), self.log_chain, path), path


def _normalised(counts: Array, imagined: Array | float, otherwise: Array) -> Array:
    """Each row's shares, with some imagined counts. A row with no real count is `otherwise`."""
    visited, counts = counts.sum(axis=1, keepdims=True) > _UNVISITED, counts + imagined
    return np.divide(counts, counts.sum(axis=1, keepdims=True), out=otherwise.copy(), where=visited)


@dataclass(frozen=True)
class HiddenMarkov:
    """The model as `fitting.em` climbs it."""

    structure: Structure
    tied: bool  # whether a state's components share a covariance
    floor: Array
    ridge: float
    learned: Collection[str]  # the fields of `ChainParams` that a step may change
    has_prior: bool

    prepare = staticmethod(partial(Decoder, lean=0.0))  # With a lean, a step could go downhill.
    cost = staticmethod(ChainParams.cost)

    def _imagined_moves(self, chain: Array) -> Array:
        """The chain's Dirichlet prior, which keeps possible whatever training did not see.

        It is one start in each state, and one move out of each state that is shared among all.
        A probability that is already zero gets none, and so stays zero.
        """
        imagined = (chain > 0) * float(self.has_prior)
        imagined[:-1] /= chain.shape[1]
        return imagined

    def expect(self, prepared: Decoder, block: Block) -> ChainStats:
        found = prepared.smoothed(block)
        sums = given_sums(prepared.mix, block, found.resp)
        return ChainStats(Stats(found.log_likelihood, sums), found.moves)

    def maximize(self, params: ChainParams, stats: ChainStats) -> ChainParams:
        return self._estimate(params, stats)[0]

    def penalty(self, params: ChainParams, stats: ChainStats) -> float:
        glitches = stats.moves.sum() - stats.frames.counts.sum()  # No component counts a glitch.
        return self._estimate(params, stats)[1] - REFUND * glitches

    def _estimate(self, params: ChainParams, stats: ChainStats) -> tuple[ChainParams, float]:
        counts, moves = stats.frames.counts.reshape(params.weights.shape), stats.moves.copy()
        moves[:-1][counts.sum(axis=1) <= _UNVISITED] = 0.0  # Glitches alone are no visit.
        chain = _normalised(moves, self._imagined_moves(params.chain), params.chain)
        weights = _normalised(counts, 0.0, params.weights)
        live = np.flatnonzero(stats.frames.counts > _UNVISITED)
        means, covariances = params.means.copy(), params.covariances.copy()
        found = moments(means[live], stats.frames.sums[live], self.structure.diagonal)
        if "means" in self.learned:
            means[live] = found.means
        else:
            square = squared(found.means - means[live], self.structure.diagonal)
            found = found._replace(scatter=found.scatter + square)
        penalty = self._spread(found, live, weights.shape[1], covariances)
        new = ChainParams(chain[-1], chain[:-1], weights, means, covariances)
        return params._replace(**{field: getattr(new, field) for field in self.learned}), penalty

    def _spread(self, found: Moments, live: Array, m: int, covariances: Array) -> float:
        """Write the covariances of the `live` components, and return their penalty.

        All states are regularised together, so that a rare one can borrow from the others.
        """
        counts, _, scatter = found
        if self.tied:
            states, firsts = np.unique(live // m, return_index=True)
            totals = np.add.reduceat(counts, firsts)
            scatter = np.add.reduceat(counts[:, None, None] * scatter, firsts)
            counts, scatter = totals, scatter / totals[:, None, None]
        penalty = self.structure.maximize(scatter, counts, None, self.floor, self.ridge)
        if self.tied:
            covariances.reshape(-1, m, *scatter.shape[1:])[states] = scatter[:, None]
        else:
            covariances[live] = scatter
        return penalty

    def objective(self, params: ChainParams, stats: ChainStats) -> float:
        prior = xlogy(self._imagined_moves(params.chain), params.chain).sum()
        return stats.frames.log_likelihood + prior

    def units(self, params: ChainParams) -> ChainParams:
        widths = np.sqrt(np.abs(variances(params.covariances))) + 1e-150
        areas = squared(widths, self.structure.diagonal)
        return ChainParams._make([*(shares + 0.01 for shares in params[:3]), widths, areas])

    def start(self, block: Block, labels: Array, chain: Array, m: int) -> ChainParams:
        """Parameters from a component for each frame, numbered state by state."""
        k = chain.shape[1] * m
        found = partition_moments(block, one_hot(labels, k), self.structure.diagonal)
        covariances, counts = np.empty(found.scatter.shape), found.counts.reshape(-1, m)
        self._spread(found, np.arange(k), m, covariances)
        weights = counts / counts.sum(axis=1, keepdims=True)
        return ChainParams(chain[-1], chain[:-1], weights, found.means, covariances)
