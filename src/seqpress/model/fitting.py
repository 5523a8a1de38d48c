"""Fit a sequence model: train the autoencoder, solve the bottleneck, then finish the decoder."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.model import noise
from seqpress.model.decoder import CODE, Target
from seqpress.model.layers import dropout, least_squares, whitening
from seqpress.model.lstm_kernel import tapes
from seqpress.model.sequence import SequenceModel, passes
from seqpress.model.training import Observer, Plan, train
from seqpress.ragged import Ragged

ENCODER_SHARE = 0.6  # of the budget; the rest finishes the decoder
# A step reads no more of a sequence than this, so that its cost is bounded whatever the data.
ENCODED_STEPS, DECODED_STEPS, PLAIN_STEPS = 96, 48, 256
SOLVED_SEQUENCES, SOLVED_VALUES = 16_384, 2**27  # bounds on the bottleneck's sample

# The loss of some examples. The generator draws their noise; dropout applies if `training`.
Loss = Callable[[np.ndarray, np.random.Generator, bool], Tensor]


def _set(layer: nn.Module, weight: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": weight, "bias": bias})


class Fitting:
    """`data` is the training sequences, then from `split` on the validation ones; none is empty."""

    def __init__(
        self, model: SequenceModel, data: Ragged, split: int, learn_from: int,
        rng: np.random.Generator, observer: Observer,
    ) -> None:  # fmt: skip
        self.model, self.data, self.split, self.learn_from = model, data, split, learn_from
        self.rng, self.observer = rng, observer
        self.shape = model.shape
        # Trained with the encoder, and then replaced by the bottleneck and the bridge.
        self.to_code = nn.Linear(model.encoder.width, CODE)
        self.to_length = nn.Linear(CODE, 1)

    def run(self, plan: Plan, device: torch.device) -> None:
        model, own = self.model, self.data.take(slice(self.learn_from))
        if model.bank:
            model.bank.fit(own, self.rng)
        model.decoder.heads.prepare(own)
        model.place(device)
        self.to_code.to(device)
        self.to_length.to(device)
        first, second = plan.split(ENCODER_SHARE, self.split)
        try:
            networks = [model.encoder, model.decoder, self.to_code, self.to_length]
            self._train("autoencoder", networks, self._denoising_loss, first)
            vectors = self._solve(own)
            self._train("decoder", [model.decoder, model.bridge], self._decoding(vectors), second)
        finally:
            tapes.clear()

    def _train(self, stage: str, networks: list[nn.Module], loss: Loss, plan: Plan) -> None:
        # With too few sequences to spare any, the training ones stand in.
        held_out = np.arange(self.split if self.split < len(self.data) else 0, len(self.data))
        parts = np.array_split(held_out, -(-len(held_out) // 256))

        def validation_loss() -> Tensor:
            same_noise = np.random.default_rng(0)
            return torch.stack([loss(part, same_noise, False) for part in parts]).mean()

        train(
            stage, nn.ModuleList(networks), lambda rows: loss(rows, self.rng, True),
            validation_loss, self.split, plan, self.rng, self.observer,
        )  # fmt: skip

    def _context(self, output: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        encoder = self.model.encoder
        if self.shape.cell:
            return encoder.final(output).flatten(1)
        return self.to_code(dropout(encoder.pooled(output), self.shape.dropout, rng))

    def _target(self, data: Ragged, rows: np.ndarray, rng: np.random.Generator) -> Target:
        lengths = data.lengths[rows]
        if self.shape.cell:  # its decoder is told no position, so it starts at the start
            starts, kept = np.zeros_like(lengths), np.minimum(lengths, PLAIN_STEPS)
        else:
            starts, kept = noise.stretches(lengths, DECODED_STEPS, rng)
        return Target(data.crop(rows, starts, kept), starts, lengths)

    def _denoising_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        model, shape, drop = self.model, self.shape, rng if training else None
        longest = PLAIN_STEPS if shape.cell else ENCODED_STEPS * getattr(model.bank, "stride", 1)
        least = max(1 - 3 * shape.noise, 0.1)
        clean = self.data.crop(rows, *noise.stretches(self.data.lengths[rows], longest, rng, least))
        noisy = noise.corrupt(clean, model.layout, shape.noise, rng)
        output = model.encoder(noisy, model.bank(noisy) if model.bank else None, drop)
        context, target = (
            self._context(output, drop),
            self._target(clean, np.arange(len(rows)), rng),
        )
        hidden = noise.hide(target.events, shape.decoder_dropout, rng)
        loss = model.decoder.loss(context, target, hidden, True, drop).mean()
        if shape.cell:
            return loss
        relative = np.log(clean.lengths / min(model.layout.length, longest), dtype=np.float32)
        miss = self.to_length(context)[:, 0] - torch.as_tensor(relative, device=context.device)
        return loss + 0.1 * miss.square().mean()

    @torch.no_grad()
    def _solve(self, own: Ragged) -> Tensor:
        """Solve all that has a closed form, and return the vectors of all the data."""
        model, bottleneck = self.model, self.model.bottleneck
        width = len(bottleneck.mean) if bottleneck else self.shape.dim
        count = min(len(own), SOLVED_SEQUENCES, SOLVED_VALUES // width)
        table, contexts = torch.empty(count, width), []
        for part in passes(own.lengths[:count]):
            features, output = model.features(own.take(part))
            table[part] = features.table() if bottleneck else model.final_cell(output)
            contexts.append(self._context(output).cpu())
        if bottleneck:
            bottleneck.fit(table.clone(), model.sample, self.rng)
        solved = bottleneck(table) if bottleneck else table

        _set(model.whiten, *whitening(solved, 0.1))
        _set(model.bridge, *least_squares(model.readable(solved), torch.cat(contexts), 1e-2))
        lengths = torch.from_numpy(own.lengths)
        _set(model.to_length, *least_squares(solved, lengths[:count, None].log1p(), 1e-7))
        model.length_range[:] = torch.stack(lengths.aminmax())
        rest = self.data.take(slice(count, None))
        return torch.cat(
            [solved, *(model.encode(rest.take(part)) for part in passes(rest.lengths))]
        )

    def _decoding(self, vectors: Tensor) -> Loss:
        model, remainder = self.model, self.model.remainder(self.data, vectors)
        if model.grid:
            model.decoder.heads.silence_values()

        def loss(rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
            target, decoder = self._target(remainder, rows, rng), model.decoder
            hidden = noise.hide(target.events, self.shape.decoder_dropout, rng)
            context, drop = model.context(vectors[rows]), rng if training else None
            return decoder.loss(context, target, hidden, decoder.reads_numbers, drop).mean()

        return loss
