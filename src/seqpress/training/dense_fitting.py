"""Fit a dense autoencoder: layer by layer if asked, then as a whole."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqpress.nn.dense import DenseModel
from seqpress.nn.layers import device_of, to_device, torch_generator
from seqpress.training.loop import Callback, TrainConfig, train_on_split

GREEDY_SHARE = 0.4  # of the budget, for all the layers together
UNKNOWN_RATE = 0.02  # of the categories are shown as unknown, so that unknown is trained


@dataclass(frozen=True)
class DenseFitting:
    """The training rows come first, and from `split` on the validation rows."""

    model: DenseModel
    codes: np.ndarray
    numbers: np.ndarray
    split: int
    noise: float
    gaussian: bool
    sparsity: float
    greedy: bool
    rng: np.random.Generator

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.codes, self.numbers]

    def run(self, plan: TrainConfig, device: torch.device, callback: Callback) -> None:
        model = self.model.to(device)
        layers = len(self.model.weights)
        rng = self.rng
        model.prepare(self.numbers[: self.split])
        stages = [("autoencoder", 0, layers, plan)]
        if self.greedy:
            early, late = plan.split(GREEDY_SHARE, self.split)
            stages = [("autoencoder", 0, layers, late)]
            for layer in range(layers):
                own, early = early.split(1 / (layers - layer), self.split)
                stages.insert(layer, (f"layer {layer + 1}", layer, layer + 1, own))
        for name, start, stop, budget in stages:
            loss = partial(self._loss, start, stop)
            train_on_split(name, model, loss, self.split, len(self.numbers), budget, rng, callback)
        self._standardise(model)

    def snapshot(self) -> DenseModel:
        """A model that is complete as training stands, while training goes on."""
        self._standardise(twin := copy.deepcopy(self.model))
        return twin

    def _standardise(self, model: DenseModel) -> None:
        if model.shape.code_activation == "linear":
            sample = slice(min(self.split, 10_000))
            model.code_mean[:] = 0
            model.code_unit[:] = 1
            code = model.vectors(self.codes[sample], self.numbers[sample])
            deviation = code.std(0, correction=0)
            model.code_mean[:] = code.mean(0)
            model.code_unit[:] = deviation.clamp(min=max(0.1 * deviation.mean().item(), 1e-3))

    def _corrupt(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        if self.noise == 0:
            return x
        generator = torch_generator(rng, x.device)
        source: dict[str, Any] = {"generator": generator, "device": x.device, "dtype": x.dtype}
        if self.gaussian:
            return x + self.noise * torch.randn(x.shape, **source)
        # Rows lose from none to twice the share, so that complete rows are familiar too.
        reach = min(self.noise, 1 - self.noise)
        shares = self.noise + reach * (2 * torch.rand((len(x), 1), **source) - 1)
        return x * torch.rand(x.shape, **source).ge_(shares)

    def _loss(
        self, start: int, stop: int, rows: np.ndarray, rng: np.random.Generator, _: bool
    ) -> Tensor:
        """Of layers start:stop as an autoencoder of what the layers below them give."""
        model = self.model
        shape = self.model.shape
        codes, numbers = model.tensors(self.codes[rows], self.numbers[rows])
        shown = codes
        if shape.categories:
            unknown = np.array(shape.categories) - 2
            hidden = np.where(rng.random(codes.shape) < UNKNOWN_RATE, unknown, self.codes[rows])
            shown = to_device(hidden, device_of(model))
        with torch.no_grad():
            clean = model.encode(model.inputs(shown, numbers), 0, start)
        code = model.encode(self._corrupt(clean, rng), start, stop)
        output = model.decode(code, start, stop)
        loss = (
            (output - clean).square().mean() if start else model.loss(output, codes, numbers).mean()
        )
        if self.sparsity and stop == len(shape.widths):
            loss = loss + self.sparsity * code.abs().mean()
        return loss
