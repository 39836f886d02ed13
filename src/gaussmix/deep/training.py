"""Fits the networks and their mixture prior in turns, as in VaDE (Jiang et al., 2017).

The networks climb the evidence lower bound, plus a term that asks each row's code to lie in the
components of its neighbours. Between rounds, EM refits the mixture to the codes.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.data.arrays import to_host
from gaussmix.data.block import Block
from gaussmix.extras import needing
from gaussmix.fitting.dataset import by_columns
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.transforms.autoencoder import Layers

with needing("deep"):
    import torch

_HIDDEN, _BATCH, _RATE = 256, 256, 2e-3
_FEWEST_STEPS, _MOST_ROUNDS, _HALVINGS = 40, 80, 4  # steps in a round; halvings of the rate
_GAIN = 0.3  # in nats a row: a round that gains less halves the rate
_TOGETHER = 400.0  # the weight of the neighbours' term, in nats
_JITTER = 0.35  # the noise on the encoder's inputs, in their typical spreads
_VOTES, _SETTLING = 5, 4  # passes over the graph in a vote; votes before the first round
_SURE = 0.9  # the share of a row's vote from which the row teaches the encoder
_TAUGHT = 8  # rounds that follow the first vote, before the codes have a say in it
_APART = 5.0  # the first components' distance from the origin, in their spreads


@dataclass(frozen=True)
class Trained:
    encoder: Layers
    decoder: Layers
    noise: float  # the variance about the decoder's mean
    resp: Array
    spreads: Array  # of a code about its mean
    bounds: list[float]  # each round's mean lower bound, on the scaled columns


def _network(widths: list[int], rng: np.random.Generator, device: str) -> list[Any]:
    layers = [np.vstack([rng.normal(0, a**-0.5, (a, b)), np.zeros(b)]) for a, b in pairwise(widths)]
    return [torch.tensor(w, dtype=torch.float32, device=device, requires_grad=True) for w in layers]


def _through(layers: list[Any], values: Any) -> Any:
    for layer in layers[:-1]:
        values = torch.addmm(layer[-1], values, layer[:-1]).relu()
    return torch.addmm(layers[-1][-1], values, layers[-1][:-1])


def _vote(graph: sparse.csr_array, resp: Array) -> Array:
    """Each row's share of each component among the rows near it, sharpened."""
    voted = resp
    for _ in range(_VOTES):
        voted = graph @ voted
    # A group that is smaller than a neighbourhood must not be voted away.
    voted *= resp.sum(axis=0) / voted.sum(axis=0).clip(1e-12)
    voted **= 2
    return voted / voted.sum(axis=1, keepdims=True)


def _sure(resp: Array) -> Array:
    """Without the votes of rows between groups. Each group keeps at least its surer half."""
    labels, shares, kept = resp.argmax(axis=1), resp.max(axis=1), np.zeros(resp.shape)
    for own in (labels == label for label in np.unique(labels)):
        sure = own & (shares >= min(_SURE, float(np.median(shares[own]))))
        kept[sure] = resp[sure]
    return kept


@dataclass(frozen=True)
class _Prior:
    """The mixture, as tensors."""

    means: Any
    whiteners: Any
    offsets: Any

    @staticmethod
    def of(weights: Array, means: Array, covariances: Array, device: str) -> "_Prior":
        whiteners = np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1)
        logs = np.log(whiteners.diagonal(0, 1, 2) / math.sqrt(2 * math.pi)).sum(axis=1)
        each = means, whiteners, np.log(weights.clip(1e-12)) + logs
        return _Prior(*(torch.tensor(a, dtype=torch.float32, device=device) for a in each))

    def log_joint(self, codes: Any) -> Any:
        white = (codes - self.means[:, None]) @ self.whiteners
        return self.offsets - 0.5 * white.square().sum(-1).T


def _refitted(codes: Array, variances: Array, resp: Array, device: str) -> _Prior:
    """EM's M-step, from the neighbours' votes. The codes' own uncertainty adds to the spread."""
    block = by_columns(Block(codes))
    model = Model(resp.shape[1], (Gaussian("VVV", floor=np.full((2, codes.shape[1]), 1e-4)),))
    weights, (own,) = model.start(block, resp)
    return _Prior.of(weights, own.means, own.covariances + np.diag(variances), device)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def train(
    axes: Array,
    values: Array,
    graph: sparse.csr_array,
    resp: Array,
    n_latent: int,
    seed: int,
    device: str | None,
) -> Trained:
    """From the encoder's inputs, the columns to decode (NaN if missing), each row's shares of its
    neighbours, and the first groups. Every random number comes from the seed."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    rng, (n, k), unit = np.random.default_rng(seed), resp.shape, float(axes.std()) or 1.0
    inputs = torch.tensor(axes / unit, dtype=torch.float32, device=device)
    wanted = torch.as_tensor(values, dtype=torch.float32, device=device)
    gaps, cells = bool(np.isnan(values).any()), float((~np.isnan(values)).sum()) / n
    encoder = _network([axes.shape[1], 2 * _HIDDEN, _HIDDEN, 2 * n_latent], rng, device)
    decoder = _network([n_latent, _HIDDEN, _HIDDEN, values.shape[1]], rng, device)
    optimiser = torch.optim.Adam([*encoder, *decoder], _RATE)
    for _ in range(_SETTLING):
        resp = _vote(graph, resp)
    places = np.eye(k, n_latent) if k <= n_latent else rng.normal(0, n_latent**-0.5, (k, n_latent))
    spheres = np.tile(np.eye(n_latent), (k, 1, 1))
    prior = _Prior.of(resp.mean(axis=0), _APART * places, spheres, device)

    def normal(like: Any) -> Any:
        return torch.as_tensor(rng.standard_normal(like.shape, np.float32), device=device)

    def step(rows: Any, votes: Any) -> tuple[float, float]:
        given = inputs[rows]
        means, logs = _through(encoder, given + _JITTER * normal(given)).chunk(2, dim=1)
        codes = means + logs.clamp(-20, 5).exp() * normal(means)
        errors = _through(decoder, codes) - wanted[rows]
        noise = (errors.nan_to_num() if gaps else errors).square().sum() / (cells * len(rows))
        joint = prior.log_joint(codes)
        fit = -cells / 2 * (2 * math.pi * math.e * (noise + 1e-6)).log()
        entropy = logs.sum(1).mean() + n_latent / 2 * math.log(2 * math.pi * math.e)
        bound = fit + joint.logsumexp(1).mean() + entropy
        together = (votes[rows] * joint.log_softmax(1)).sum(1).mean()
        optimiser.zero_grad()
        (-bound - _TOGETHER * together).backward()
        optimiser.step()
        return bound.item(), noise.item()

    bounds, halvings, size = [-math.inf], 0, min(_BATCH, n)
    steps = max(n // size, _FEWEST_STEPS)
    with progress.track("Training the autoencoder") as advance:
        while halvings < _HALVINGS and len(bounds) <= _MOST_ROUNDS:
            votes = torch.tensor(_sure(resp), dtype=torch.float32, device=device)
            order = np.concatenate([rng.permutation(n) for _ in range(-(-steps * size // n))])
            batches = torch.as_tensor(order[: steps * size].reshape(steps, size), device=device)
            bound, noise = np.mean([step(rows, votes) for rows in batches], axis=0)
            with torch.no_grad():
                means, logs = _through(encoder, inputs).chunk(2, dim=1)
                own = to_host(prior.log_joint(means).softmax(1)).astype(float)
                variances = to_host((2 * logs).exp().mean(0)).astype(float)
            if len(bounds) > _TAUGHT:
                resp = (own + graph @ own) ** 2
                resp /= resp.sum(axis=1, keepdims=True)
            prior = _refitted(to_host(means).astype(float), variances, resp, device)
            if bound < max(bounds) + _GAIN and len(bounds) > _TAUGHT:
                halvings += 1
                optimiser.param_groups[0]["lr"] /= 2
            bounds.append(float(bound))
            advance(1)
    first, second = (tuple(to_host(w).astype(float) for w in own) for own in (encoder, decoder))
    first[0][:-1] /= unit
    return Trained(first, second, float(noise) + 1e-6, resp, variances**0.5, bounds[1:])
