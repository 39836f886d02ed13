"""Cluster handwritten digits with an autoencoder, and draw new ones from each group."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from gaussmix import AutoencoderMixture

model = AutoencoderMixture(10, verbose=True).fit(load_digits().data)
figure, axes = plt.subplots(1, 10, figsize=(8, 4), layout="constrained")
for group, ax in enumerate(axes):
    digits = model.sample(5, component=group)[0].reshape(5, 8, 8)
    ax.imshow(np.vstack(np.pad(digits, [(0, 0), (1, 1), (1, 1)])), cmap="gray_r", vmax=16)
    ax.set_title(f"group {group}", fontsize=10)
    ax.set_axis_off()
figure.savefig("generated_digits.png", dpi=100)
