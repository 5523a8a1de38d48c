"""Draw what the classic one-layer autoencoder learns from scikit-learn's digits.

Usage: python examples/digits.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from seqpress import DenseAutoencoder

digits = load_digits().data
train = digits[:1500]
test = digits[1500:1512]
model = DenseAutoencoder.classic(dim=24, noise=0.2, verbose=False).fit(train)

# The weights apply to raw pixels; times each pixel's deviation, they show what drives a unit.
filters = model.to_torch()[0].weight.detach().numpy() * train.std(0)
rows = {
    "Filters": filters[:12],
    "": filters[12:],
    "Unseen digits": test,
    "Reconstructed": model.reconstruct(test),
}

figure = Figure(figsize=(11, 4), layout="constrained")
for line, (title, images) in zip(figure.subplots(4, 12), rows.items(), strict=True):
    line[0].set_ylabel(title, fontsize=9)
    for axes, image in zip(line, images, strict=True):
        limit = np.abs(image).max()
        signed = image.min() < -1e-3
        colours = {"cmap": "RdBu", "vmin": -limit} if signed else {"cmap": "gray_r", "vmin": 0}
        axes.imshow(image.reshape(8, 8), vmax=limit, **colours)
        axes.set(xticks=[], yticks=[])
figure.savefig(sys.argv[1] if sys.argv[1:] else "digits.png", dpi=100)
