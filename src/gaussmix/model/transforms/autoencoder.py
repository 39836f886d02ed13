"""A trained variational autoencoder, as a projection. Using one needs no PyTorch."""

from dataclasses import dataclass

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.model.transforms.projection import Projection

Layers = tuple[Array, ...]  # each is (inputs + 1, outputs), with the biases last


def through(layers: Layers, values: Array) -> Array:
    for layer in layers[:-1]:
        values = np.maximum(values @ layer[:-1] + layer[-1], 0)
    return values @ layers[-1][:-1] + layers[-1][-1]


@dataclass(frozen=True, eq=False)
class Autoencoder(Projection):
    """The encoder reads the principal axes, and gives each code's mean and log spread.

    The decoder gives the mean of every scaled column, and `noise` is the variance about it.
    """

    encoder: Layers
    decoder: Layers

    @property
    def n_axes(self) -> int:
        return len(self.decoder[0]) - 1

    def _encoded(self, values: Array, seen: Array | None) -> list[Array]:
        return np.hsplit(through(self.encoder, np.nan_to_num(super()._axes(values, seen))), 2)

    def _axes(self, values: Array, seen: Array | None) -> Array:
        return self._encoded(values, seen)[0]

    def _values(self, axes: Array, rng: np.random.Generator | None) -> Array:
        """The decoder's noise is mostly what it failed to learn, so none is drawn."""
        return through(self.decoder, axes)

    def draws(self, block: Block, noise: Array, wide: Array) -> list[tuple[Array, Array]]:
        """For each line of standard `noise`: every row's drawn code z, and log p(x|z) / q(z|x).

        The encoder can be too sure, so q takes turns between its spreads and the `wide` ones.
        """
        values, seen = self._standard(block.rows)
        means, logs = self._encoded(values, seen)
        spreads, found = (np.exp(logs.clip(-20, 20)), wide), []
        for turn, line in enumerate(noise):
            codes = means + spreads[turn % 2] * line
            own = self._log_residuals(block.rows, values - through(self.decoder, codes), seen)
            each = [
                -(((codes - means) / s) ** 2 + np.log(2 * np.pi * s**2)).sum(axis=1) / 2
                for s in spreads
            ]
            found.append((codes, own - np.logaddexp(*each) + np.log(2)))
        return found

    def log_jacobian(self, block: Block) -> Array:
        """The bound's terms at the code's mean."""
        return self.draws(block.on_host(), np.zeros((1, self.n_axes)), np.ones(self.n_axes))[0][1]

    @property
    def n_parameters(self) -> int:
        return sum(layer.size for layer in self.decoder) + len(self.noise)
