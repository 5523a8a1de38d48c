"""A dense autoencoder. With tied weights, the decoder uses the encoder's matrices, transposed."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, linear

from seqpress.nn.layers import device_of, to_device

ACTIVATIONS = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "linear": nn.Identity,
}
CHUNK_VALUES = 2**21
PILED = 0.01  # of a column's values at its minimum or maximum make that a wall, as black is


@dataclass(frozen=True)
class DenseArchitecture:
    categories: list[int]  # codes per field; the last two mean unknown and missing
    numbers: int
    optional: list[int]  # the numbers that were ever missing, and so have a flag
    widths: list[int]  # of the hidden layers, then of the code
    tied: bool
    activation: str
    code_activation: str
    cross_entropy: bool

    @property
    def inputs(self) -> int:
        """Numbers, their missing flags, then one indicator per code."""
        return self.numbers + len(self.optional) + sum(self.categories)


class DenseModel(nn.Module):
    low: Tensor  # each number's range, or its walls under squared error
    high: Tensor
    code_mean: Tensor  # these two give a linear code's columns one scale
    code_unit: Tensor

    def __init__(self, shape: DenseArchitecture) -> None:
        super().__init__()
        self.shape = shape
        sizes = list(pairwise([shape.inputs, *shape.widths]))
        names = [shape.activation] * (len(sizes) - 1) + [shape.code_activation]
        self.activations = nn.ModuleList(ACTIVATIONS[name]() for name in names)

        def matrices() -> nn.ParameterList:
            return nn.ParameterList(nn.init.orthogonal_(torch.empty(b, a)) for a, b in sizes)

        self.weights = matrices()
        self.untied = None if shape.tied else matrices()
        self.biases = nn.ParameterList(torch.zeros(b) for _, b in sizes)
        self.decoder_biases = nn.ParameterList(torch.zeros(a) for a, _ in sizes)
        for name, size in (
            ("low", shape.numbers),
            ("high", shape.numbers),
            ("code_mean", sizes[-1][1]),
        ):
            self.register_buffer(name, torch.zeros(size))
        self.register_buffer("code_unit", torch.ones(sizes[-1][1]))

    def place(self, device: torch.device) -> None:
        self.to(device)

    def prepare(self, numbers: np.ndarray) -> None:
        linear_only = {self.shape.activation, self.shape.code_activation} == {"linear"}
        for bound, reduce, open_end in ((self.low, np.fmin, -1e30), (self.high, np.fmax, 1e30)):
            extreme = np.nan_to_num(reduce.reduce(numbers))
            piled = (numbers == extreme).sum(0) > max(PILED * len(numbers), 1)
            walls = self.shape.cross_entropy | (piled & (not linear_only))
            bound[:] = torch.from_numpy(np.where(walls, extreme, open_end))

    def tensors(self, codes: np.ndarray, numbers: np.ndarray) -> tuple[Tensor, Tensor]:
        device = device_of(self)
        return to_device(codes, device).long(), to_device(numbers, device)

    def _absent(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """The columns that may be missing, and a flag for each of their cells."""
        at = to_device(np.array(self.shape.optional), numbers.device)
        return at, numbers[:, at].isnan().float()

    def inputs(self, codes: Tensor, numbers: Tensor) -> Tensor:
        """-> (rows, inputs)"""
        parts = [numbers.nan_to_num(0.0)]
        if self.shape.optional:
            parts.append(self._absent(numbers)[1])
        for field, size in enumerate(self.shape.categories):
            parts.append(
                numbers.new_zeros(len(codes), size).scatter_(1, codes[:, field, None], 1.0)
            )
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def encode(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """Through layers start:stop."""
        for layer in range(len(self.weights))[start:stop]:
            x = self.activations[layer](linear(x, self.weights[layer], self.biases[layer]))
        return x

    def decode(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """Back through layers start:stop. The inputs come out as numbers and logits."""
        for layer in reversed(range(len(self.weights))[start:stop]):
            x = torch.addmm(self.decoder_biases[layer], x, (self.untied or self.weights)[layer])
            x = self.activations[layer - 1](x) if layer else x
        return x

    def _parts(self, output: Tensor) -> tuple[Tensor, ...]:
        shape = self.shape
        if shape.inputs == shape.numbers:
            return output, output[:, :0].detach()
        return output.split([shape.numbers, len(shape.optional), *shape.categories], 1)

    def _losses(self, output: Tensor, codes: Tensor, numbers: Tensor) -> Tensor:
        """(rows, numbers + categories). A missing number costs nothing but its flag."""
        values, flags, *logits = self._parts(output)
        if self.shape.cross_entropy:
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
        if self.shape.optional:
            at, absent = self._absent(numbers)
            each = each.index_add(
                1, at, binary_cross_entropy_with_logits(flags, absent, reduction="none")
            )
        choices = [cross_entropy(x, codes[:, i], reduction="none") for i, x in enumerate(logits)]
        return torch.column_stack([each, *choices]) if choices else each

    def loss(self, output: Tensor, codes: Tensor, numbers: Tensor) -> Tensor:
        """Each row's mean loss per field: (rows,)."""
        return self._losses(output, codes, numbers).mean(1)

    @property
    def chunk(self) -> int:
        """Rows that are worth one call, and bound its memory."""
        return max(CHUNK_VALUES // max(self.shape.inputs, *self.shape.widths), 1)

    @torch.no_grad()
    def output(self, vectors: Tensor) -> Tensor:
        return self.decode(vectors.to(device_of(self)) * self.code_unit + self.code_mean)

    @torch.no_grad()
    def vectors(self, codes: np.ndarray, numbers: np.ndarray) -> Tensor:
        code = self.encode(self.inputs(*self.tensors(codes, numbers)))
        return ((code - self.code_mean) / self.code_unit).cpu()

    @torch.no_grad()
    def rows(self, vectors: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest codes, and the numbers; NaN where one is likely missing."""
        values, flags, *logits = self._parts(self.output(vectors))
        if self.shape.cross_entropy:
            values = self.low + values.sigmoid() * (self.high - self.low)
        values = values.clamp(self.low, self.high)
        values[:, self.shape.optional] += torch.where(flags > 0, torch.nan, 0.0).float()
        codes = np.array([part.argmax(1).cpu().numpy() for part in logits], np.int32)
        return codes.reshape(len(logits), len(values)).T, values.cpu().numpy()

    @torch.no_grad()
    def surprises(self, codes: np.ndarray, numbers: np.ndarray) -> Tensor:
        truth = self.tensors(codes, numbers)
        return self._losses(self.decode(self.encode(self.inputs(*truth))), *truth).cpu()

    def anomaly_score(self, codes: np.ndarray, numbers: np.ndarray) -> Tensor:
        return self.surprises(codes, numbers).mean(1)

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
