"""Fit a dense autoencoder: layer by layer if asked, then as a whole."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqpress.embedding.block import Batch
from seqpress.embedding.dense_block import DenseCode
from seqpress.embedding.embedder import Embedder
from seqpress.nn.config import DenseConfig
from seqpress.nn.dense import DenseNetwork
from seqpress.nn.layers import torch_generator
from seqpress.nn.stored import StoredDenseNetwork
from seqpress.nn.weights import restore, to_arrays
from seqpress.ragged import ONLY_TABLE
from seqpress.training.fit import Fitted, TrainingData, arrays_of
from seqpress.training.loop import Callback, TrainConfig, train_on_split

GREEDY_SHARE = 0.4  # of the budget, for all the layers together
STANDARDISED = 10_000  # rows that set the scale of the code
UNKNOWN_RATE = 0.02  # of the categories are shown as unknown, so that unknown is trained


class Regularisation(NamedTuple):
    noise: float = 0.0
    gaussian: bool = False  # else the noise masks inputs
    sparsity: float = 0.0
    greedy: bool = False


class DenseFit:
    """Each row is a sequence of one event. Create it under `seeded`."""

    def __init__(
        self,
        data: TrainingData,
        config: DenseConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
        regularisation: Regularisation,
    ) -> None:
        self.data = data
        self.config = config
        self.rng = rng
        self.earlier = earlier
        self.regularisation = regularisation
        self.network = DenseNetwork(config)
        if earlier:
            restore(self.network.stored(), earlier.networks[ONLY_TABLE].weights)

    def arrays(self) -> list[np.ndarray]:
        return arrays_of(self.data.sequences)

    def run(self, config: TrainConfig, device: torch.device, callback: Callback) -> None:
        split = self.data.split
        layers = len(self.config.widths)
        self.network.place(device)
        self.network.prepare(self.data.sequences.numbers[:split])
        stages = []
        if self.regularisation.greedy:
            early, config = config.split(GREEDY_SHARE, split)
            for layer in range(layers):
                own, early = early.split(1 / (layers - layer), split)
                stages.append((f"layer {layer + 1}", layer, layer + 1, own))
        for name, start, stop, budget in [*stages, ("autoencoder", 0, layers, config)]:
            train_on_split(
                stage=name,
                module=self.network,
                loss=partial(self._loss, start, stop),
                split=split,
                examples=len(self.data.sequences),
                config=budget,
                rng=self.rng,
                callback=callback,
            )

    def export(self) -> Fitted:
        weights = to_arrays(self.network.stored())
        dim = self.config.widths[-1]
        weights["code_mean"] = np.zeros(dim, np.float32)
        weights["code_unit"] = np.ones(dim, np.float32)
        if self.config.code_activation == "linear":  # its columns get one scale
            sample = self.data.sequences.take(slice(min(self.data.split, STANDARDISED)))
            code = self._block(weights).compute(Batch(sample))
            deviation = code.std(0)
            weights["code_mean"] = code.mean(0)
            weights["code_unit"] = deviation.clip(min=max(0.1 * float(deviation.mean()), 1e-3))
        embedder = Embedder([self._block(weights)], None, [str(i) for i in range(dim)])
        network = StoredDenseNetwork(self.data.layout, self.config, weights)
        return Fitted(embedder, {ONLY_TABLE: network})

    def _block(self, weights: dict[str, Any]) -> DenseCode:
        layers = zip(weights["weights"], weights["biases"], self.config.activations, strict=True)
        return DenseCode(
            categories=self.config.categories,
            optional=self.config.optional,
            layers=[{"weight": x, "bias": bias, "activation": name} for x, bias, name in layers],
            mean=weights["code_mean"],
            unit=weights["code_unit"],
        )

    def _corrupt(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        noise = self.regularisation.noise
        if noise == 0:
            return x
        generator = torch_generator(rng, x.device)
        source: dict[str, Any] = {"generator": generator, "device": x.device, "dtype": x.dtype}
        if self.regularisation.gaussian:
            return x + noise * torch.randn(x.shape, **source)
        # Rows lose from none to twice the share, so that complete rows are familiar too.
        reach = min(noise, 1 - noise)
        shares = noise + reach * (2 * torch.rand((len(x), 1), **source) - 1)
        return x * torch.rand(x.shape, **source).ge_(shares)

    def _loss(
        self, start: int, stop: int, rows: np.ndarray, rng: np.random.Generator, _: bool
    ) -> Tensor:
        """Of layers start:stop as an autoencoder of what the layers below them give."""
        network = self.network
        codes = self.data.sequences.codes[rows]
        numbers = self.data.sequences.numbers[rows]
        shown = codes
        if self.config.categories:
            is_hidden = rng.random(codes.shape) < UNKNOWN_RATE
            shown = np.where(is_hidden, self.data.layout.unknown, codes)
        with torch.no_grad():
            clean = network.encode(network.inputs(shown, numbers), 0, start)
        code = network.encode(self._corrupt(clean, rng), start, stop)
        output = network.decode_layers(code, start, stop)
        if start:
            loss = (output - clean).square().mean()
        else:
            loss = network.loss(output, *network.tensors(codes, numbers)).mean()
        if self.regularisation.sparsity and stop == len(self.config.widths):
            loss = loss + self.regularisation.sparsity * code.abs().mean()
        return loss
