"""The hidden Markov family: forward-backward between the two halves of the pass."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaussmix.data.block import Block
from gaussmix.data.sequences import lengths_of
from gaussmix.fitting.starts import one_hot
from gaussmix.kernels.compile import Array
from gaussmix.kernels.em_pass import JOINTS
from gaussmix.model import passes
from gaussmix.model.parts.moments import Moments, given_sums, moments, partition_moments, squared
from gaussmix.model.parts.structures import Structure, variances
from gaussmix.model.stats import Stats
from gaussmix.sequences.kernels import markov

_UNVISITED = 1e-9  # the count below which a state or component keeps its parameters


class ChainParams(NamedTuple):
    chain: Array  # (S + 1, S): the transition matrix, then the first state's probabilities
    weights: Array  # (S, M)
    means: Array  # (S x M, d), state by state
    covariances: Array  # (S x M, d) or (S x M, d, d)


@dataclass(frozen=True)
class ChainStats:
    frames: Stats
    moves: Array  # expected counts, laid out as a chain

    @property
    def log_likelihood(self) -> float:
        return self.frames.log_likelihood

    def __add__(self, other: "ChainStats") -> "ChainStats":
        return ChainStats(self.frames + other.frames, self.moves + other.moves)


class Smoothed(NamedTuple):
    log_likelihood: float
    posteriors: Array  # (n, S)
    resp: Array  # (n, S x M)
    moves: Array


class Decoder:
    """Fixed parameters, and what they say of a block of sequences. Raises `LinAlgError`."""

    def __init__(self, params: ChainParams) -> None:
        if not min(params.chain.min(), params.weights.min()) >= 0:
            raise np.linalg.LinAlgError("A probability is negative.")
        self.chain = np.array(params.chain, order="C")
        with np.errstate(divide="ignore"):
            self.log_chain, log_weights = np.log(self.chain), np.log(params.weights.ravel())
        self.mix = passes.gaussians(params.means, params.covariances, log_weights)

    def _emissions(self, block: Block) -> tuple[Array, Array]:
        resp = passes.evaluate(self.mix, block, JOINTS)
        logs = np.empty((len(block), self.chain.shape[1]))
        markov.pool_components(resp, logs)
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
        """The states' probabilities given each frame and those before it."""
        plain = self._forward(self._emissions(block)[0], block)[0]
        return plain / plain.sum(axis=1, keepdims=True)

    def smoothed(self, block: Block) -> Smoothed:
        logs, resp = self._emissions(block)
        plain, scores = self._forward(logs, block)
        moves, scratch = np.zeros(self.chain.shape), np.empty(logs.shape[1])
        chains = self.chain, self.log_chain
        markov.backward(logs, lengths_of(block), *chains, plain, resp, moves, scratch)
        return Smoothed(float(scores.sum()), plain, resp, moves)

    def path(self, block: Block) -> tuple[float, Array]:
        path = np.empty(len(block), np.intp)
        return markov.viterbi(
            self._emissions(block)[0], lengths_of(block), self.log_chain, path
        ), path


def frame_cost(params: ChainParams) -> float:
    """About how many multiply-adds a pass spends on a frame."""
    (k, d), states = params.means.shape, len(params.weights)
    return 2 * passes.row_cost(k, d, params.covariances.ndim == 2) + states * (600 + 40 * states)


def _normalised(counts: Array, otherwise: Array) -> Array:
    totals = counts.sum(axis=1, keepdims=True)
    return np.divide(counts, totals, out=otherwise.copy(), where=totals > _UNVISITED)


@dataclass(frozen=True)
class HiddenMarkov:
    structure: Structure
    tied: bool  # whether a state's components share a covariance
    floor: Array
    ridge: float = math.nan
    learned: str = "stmcw"  # start, transitions, means, covariances, weights

    prepare = staticmethod(Decoder)
    cost = staticmethod(frame_cost)

    def expect(self, prepared: Decoder, block: Block) -> ChainStats:
        found = prepared.smoothed(block)
        sums = given_sums(prepared.mix, block, found.resp)
        return ChainStats(Stats(found.log_likelihood, sums), found.moves)

    def maximize(self, params: ChainParams, stats: ChainStats) -> ChainParams:
        return self._estimate(params, stats)[0]

    def penalty(self, params: ChainParams, stats: ChainStats) -> float:
        return self._estimate(params, stats)[1]

    def _estimate(self, params: ChainParams, stats: ChainStats) -> tuple[ChainParams, float]:
        chain, weights = _normalised(stats.moves, params.chain), params.weights
        for letter, rows in (("t", slice(-1)), ("s", slice(-1, None))):
            if letter not in self.learned:
                chain[rows] = params.chain[rows]
        if "w" in self.learned:
            weights = _normalised(stats.frames.counts.reshape(weights.shape), weights)
        live = np.flatnonzero(stats.frames.counts > _UNVISITED)
        means, covariances = params.means.copy(), params.covariances.copy()
        found = moments(means[live], stats.frames.sums[live], self.structure.diagonal)
        if "m" in self.learned:
            means[live] = found.means
        else:
            square = squared(found.means - means[live], self.structure.diagonal)
            found = found._replace(scatter=found.scatter + square)
        penalty = self._spread(found, live, weights.shape[1], covariances)
        kept = covariances if "c" in self.learned else params.covariances
        return ChainParams(chain, weights, means, kept), penalty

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
        return stats.log_likelihood

    def units(self, params: ChainParams) -> ChainParams:
        widths = np.sqrt(np.abs(variances(params.covariances))) + 1e-150
        areas = widths**2 if self.structure.diagonal else widths[:, :, None] * widths[:, None]
        return ChainParams(params.chain + 0.01, params.weights + 0.01, widths, areas)

    def start(self, block: Block, labels: Array, chain: Array, m: int) -> ChainParams:
        """Parameters from a component for each frame, numbered state by state."""
        k = chain.shape[1] * m
        found = partition_moments(block, one_hot(labels, k), self.structure.diagonal)
        covariances, counts = np.empty(found.scatter.shape), found.counts.reshape(-1, m)
        self._spread(found, np.arange(k), m, covariances)
        weights = counts / counts.sum(axis=1, keepdims=True)
        return ChainParams(chain, weights, found.means, covariances)
