"""A dense autoencoder. With tied weights, the decoder uses the encoder's matrices, transposed."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, linear

from seqpress.embedding.dense_block import dense_inputs
from seqpress.nn.config import DenseConfig
from seqpress.nn.layers import device_of, to_device
from seqpress.ragged import Ragged

ACTIVATIONS = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "linear": nn.Identity,
}
PILED = 0.01  # of a column's values at its minimum or maximum make that a wall, as black is


class DenseNetwork(nn.Module):
    low: Tensor  # each number's range, or its walls under squared error
    high: Tensor
    code_mean: Tensor  # these two give a linear code's columns one scale
    code_unit: Tensor

    def __init__(self, config: DenseConfig) -> None:
        super().__init__()
        self.config = config
        sizes = list(pairwise([config.inputs, *config.widths]))
        self.activations = nn.ModuleList(ACTIVATIONS[name]() for name in config.activations)

        def matrices() -> nn.ParameterList:
            return nn.ParameterList(nn.init.orthogonal_(torch.empty(b, a)) for a, b in sizes)

        self.weights = matrices()
        self.untied = None if config.tied else matrices()
        self.biases = nn.ParameterList(torch.zeros(b) for _, b in sizes)
        self.decoder_biases = nn.ParameterList(torch.zeros(a) for a, _ in sizes)
        for name, size in (
            ("low", config.numbers),
            ("high", config.numbers),
            ("code_mean", sizes[-1][1]),
        ):
            self.register_buffer(name, torch.zeros(size))
        self.register_buffer("code_unit", torch.ones(sizes[-1][1]))

    def stored(self) -> dict[str, Any]:
        return {
            "weights": list(self.weights),
            "untied_weights": self.untied and list(self.untied),
            "biases": list(self.biases),
            "decoder_biases": list(self.decoder_biases),
            "low": self.low,
            "high": self.high,
            "code_mean": self.code_mean,
            "code_unit": self.code_unit,
        }

    def place(self, device: torch.device) -> None:
        self.to(device)

    def prepare(self, numbers: np.ndarray) -> None:
        linear_only = {self.config.activation, self.config.code_activation} == {"linear"}
        for bound, reduce, open_end in ((self.low, np.fmin, -1e30), (self.high, np.fmax, 1e30)):
            extreme = np.nan_to_num(reduce.reduce(numbers))
            piled = (numbers == extreme).sum(0) > max(PILED * len(numbers), 1)
            walls = self.config.cross_entropy | (piled & (not linear_only))
            bound[:] = torch.from_numpy(np.where(walls, extreme, open_end))

    def tensors(self, codes: np.ndarray, numbers: np.ndarray) -> tuple[Tensor, Tensor]:
        device = device_of(self)
        return to_device(codes, device).long(), to_device(numbers, device)

    def _absent(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """The columns that may be missing, and a flag for each of their cells."""
        at = to_device(np.array(self.config.optional), numbers.device)
        return at, numbers[:, at].isnan().float()

    def inputs(self, codes: np.ndarray, numbers: np.ndarray) -> Tensor:
        """-> (rows, inputs)"""
        inputs = dense_inputs(codes, numbers, self.config.categories, self.config.optional)
        return to_device(inputs, device_of(self))

    def encode(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """Through layers start:stop."""
        for layer in range(len(self.weights))[start:stop]:
            x = self.activations[layer](linear(x, self.weights[layer], self.biases[layer]))
        return x

    def decode_layers(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """Back through layers start:stop. The inputs come out as numbers and logits."""
        for layer in reversed(range(len(self.weights))[start:stop]):
            x = torch.addmm(self.decoder_biases[layer], x, (self.untied or self.weights)[layer])
            x = self.activations[layer - 1](x) if layer else x
        return x

    def _parts(self, output: Tensor) -> tuple[Tensor, ...]:
        config = self.config
        if config.inputs == config.numbers:
            return output, output[:, :0].detach()
        return output.split([config.numbers, len(config.optional), *config.categories], 1)

    def _losses(self, output: Tensor, codes: Tensor, numbers: Tensor) -> Tensor:
        """(rows, numbers + categories). A missing number costs nothing but its flag."""
        values, flags, *logits = self._parts(output)
        if self.config.cross_entropy:
            shares = ((numbers - self.low) / (self.high - self.low).clamp(min=1e-6)).clamp(0, 1)
            each = binary_cross_entropy_with_logits(
                values, shares.nan_to_num(0.0), reduction="none"
            )
            each = each * ~numbers.isnan()
        else:
            # Decoding stops at a wall, so going past one is no error for a value that lies on it.
            seen = values.detach().clamp(self.low, self.high)
            counts = (seen - numbers).nan_to_num_(0.0).sign_().abs_()
            each = ((values - numbers.nan_to_num(0.0)) * counts).square()
        if self.config.optional:
            at, absent = self._absent(numbers)
            each = each.index_add(
                1, at, binary_cross_entropy_with_logits(flags, absent, reduction="none")
            )
        choices = [cross_entropy(x, codes[:, i], reduction="none") for i, x in enumerate(logits)]
        return torch.column_stack([each, *choices]) if choices else each

    def loss(self, output: Tensor, codes: Tensor, numbers: Tensor) -> Tensor:
        """Each row's mean loss per field: (rows,)."""
        return self._losses(output, codes, numbers).mean(1)

    def _output(self, vectors: np.ndarray) -> Tensor:
        code = to_device(vectors, device_of(self)) * self.code_unit + self.code_mean
        return self.decode_layers(code)

    @torch.no_grad()
    def decode(self, vectors: np.ndarray) -> Ragged:
        """The likeliest codes, and the numbers; NaN where one is likely missing."""
        values, flags, *logits = self._parts(self._output(vectors))
        if self.config.cross_entropy:
            values = self.low + values.sigmoid() * (self.high - self.low)
        values = values.clamp(self.low, self.high)
        values[:, self.config.optional] += torch.where(flags > 0, torch.nan, 0.0).float()
        codes = np.array([part.argmax(1).cpu().numpy() for part in logits], np.int32)
        codes = codes.reshape(len(logits), len(values)).T
        return Ragged(codes, values.cpu().numpy(), np.arange(len(values) + 1))

    def reconstruct(self, batch: Ragged, vectors: np.ndarray) -> Ragged:
        return self.decode(vectors)

    @torch.no_grad()
    def _field_losses(self, batch: Ragged, vectors: np.ndarray) -> np.ndarray:
        truth = self.tensors(batch.codes, batch.numbers)
        return self._losses(self._output(vectors), *truth).cpu().numpy()

    def anomaly_score(self, batch: Ragged, vectors: np.ndarray) -> np.ndarray:
        return self._field_losses(batch, vectors).mean(1)

    def event_losses(self, batch: Ragged, vectors: np.ndarray) -> np.ndarray:
        return self.anomaly_score(batch, vectors)

    def field_losses(self, batch: Ragged, vectors: np.ndarray) -> tuple[Ragged, np.ndarray]:
        return self.decode(vectors), self._field_losses(batch, vectors)

    def encoder(self) -> nn.Sequential:
        """A copy of the encoder, of torch's own layers, on the CPU."""
        layers: list[nn.Module] = []
        for weight, bias, activation in zip(
            self.weights, self.biases, self.activations, strict=True
        ):
            layer = nn.utils.skip_init(nn.Linear, weight.shape[1], len(weight), dtype=weight.dtype)
            layer.load_state_dict({"weight": weight, "bias": bias})
            layers += [layer, type(activation)()]
        return nn.Sequential(*layers)

    @torch.no_grad()
    def standalone_encoder(self, centre: np.ndarray, unit: np.ndarray) -> nn.Sequential:
        """`encoder`, with the scaling of the numbers and of the code folded into its layers."""
        encoder = self.encoder()
        first: Any = encoder[0]
        last: Any = encoder[-2]
        first.weight[:, : len(unit)] /= torch.from_numpy(unit).float()
        first.bias -= first.weight[:, : len(unit)] @ torch.from_numpy(centre).float()
        last.weight /= self.code_unit[:, None]
        last.bias[:] = (last.bias - self.code_mean) / self.code_unit
        return encoder
