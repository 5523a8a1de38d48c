"""The curve experiment: can unlabelled vectors tell three noisy, half-erased curves apart?"""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifierCV

from seqpress.analysis.plots import plot_history
from seqpress.errors import SeqpressError, listing
from seqpress.estimators.documentation import documented
from seqpress.scratch import replacing

X = np.arange(-1.5 * np.pi, 1.5 * np.pi, 0.25)
CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sin(0.5x)": lambda x: np.sin(0.5 * x),
    "tanh(x)": np.tanh,
    "sin(2x)": lambda x: np.sin(2 * x),
}
PICTURES = (".png", ".svg", ".pdf", ".jpg")


def make_curves(each: int, noise: float, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Shuffled noisy copies that have lost half their points and their x, and each one's curve."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(len(CURVES)).repeat(each))
    clean = np.array([curve(X) for curve in CURVES.values()])[labels]
    noisy = clean + noise * rng.standard_normal(clean.shape)
    kept = rng.permutation(clean.size).reshape(clean.shape) < clean.size / 2
    return np.split(noisy[kept], kept.sum(1).cumsum()[:-1]), labels


def _scatter(axes: Axes, points: np.ndarray, labels: np.ndarray) -> None:
    colours = [f"C{label}" for label in labels]
    axes.scatter(points[:, 0], points[:, 1], c=colours, s=8, alpha=0.6, linewidths=0)


def _draw_components(
    axes: Axes, points: np.ndarray, labels: np.ndarray, pair: list[int], title: str
) -> None:
    _scatter(axes, points[:, pair], labels)
    axes.set(title=title, xlabel=f"component {pair[0] + 1}", ylabel=f"component {pair[1] + 1}")


@documented(
    model="An unfitted `SequenceAutoencoder`.",
    picture="The file to draw: PNG, SVG, PDF or JPEG.",
    noise="The standard deviation of the noise on each point.",
    seed="Of the curves.",
)
def curve_experiment(
    model: Any, picture: str | os.PathLike[str], noise: float = 0.5, seed: int = 0
) -> float:
    """Fit `model` on 2,000 curves, draw the result, and return a probe's accuracy on 1,000 more."""
    if (suffix := Path(picture).suffix.lower()) not in PICTURES:
        raise SeqpressError(
            f"Cannot draw {picture}: expected a name ending in {listing(PICTURES)}."
        )
    if not math.isfinite(noise):
        raise SeqpressError(f"noise must be a finite number; got {noise}.")
    series, labels = make_curves(1000, noise, seed)
    fitted = len(series) * 2 // 3
    vectors = np.asarray(model.fit(series[:fitted]).transform(series))
    probe = RidgeClassifierCV(alphas=np.logspace(-3, 4, 15)).fit(vectors[:fitted], labels[:fitted])
    accuracy = float(probe.score(vectors[fitted:], labels[fitted:]))

    figure = Figure(figsize=(14, 8), layout="constrained")
    (clean, noisy, losses), (leading, telling, scores) = figure.subplots(2, 3)
    for label, (name, curve) in enumerate(CURVES.items()):
        clean.plot(X, curve(X), color=f"C{label}", label=name)
        for index in np.flatnonzero(labels == label)[:3]:
            noisy.plot(series[index], ".-", color=f"C{label}", alpha=0.7, linewidth=1)
    clean.set(title="Three curves", xlabel="x")
    clean.legend()
    noisy.set(title=f"The input: noise of sd {noise:g}, half the points gone", xlabel="step")
    noisy.locator_params("x", integer=True)
    plot_history(model, losses).set_title("Losses")

    points = PCA(8, random_state=0).fit_transform(vectors)
    alike = labels < 2
    _draw_components(leading, points, labels, [0, 1], "PCA of the vectors")
    apart = abs(points[labels == 0].mean(0) - points[labels == 1].mean(0)) / points[alike].std(0)
    title = "Where sin(0.5x) and tanh(x) differ most"
    _draw_components(telling, points[alike], labels[alike], sorted(apart.argsort()[-2:]), title)
    _scatter(scores, probe.decision_function(vectors[fitted:]), labels[fitted:])
    title = f"A linear probe on held-out series: {accuracy:.1%} right"
    scores.set(title=title, xlabel="score for sin(0.5x)", ylabel="score for tanh(x)")
    with replacing(picture) as file:
        figure.savefig(file, format=suffix[1:], dpi=100)
    return accuracy
