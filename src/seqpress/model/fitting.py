"""Fit a sequence model: train the autoencoder, solve the bottleneck, then finish the decoder."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.model import noise
from seqpress.model.decoder import Target
from seqpress.model.layers import dropout, least_squares, whitening
from seqpress.model.lstm_kernel import tapes
from seqpress.model.sequence import SequenceModel, passes
from seqpress.model.training import Loss, Observer, Plan, train_on_split
from seqpress.ragged import Ragged

# A step reads no more of a sequence than this, so that its cost is bounded whatever the data.
ENCODED_STEPS, DECODED_STEPS, PLAIN_STEPS = 96, 48, 256
SOLVED_SEQUENCES, SOLVED_VALUES = 16_384, 2**27  # bounds on the bottleneck's sample


def _set(layer: nn.Module, weight: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": weight, "bias": bias})


class Fitting:
    """`data` is the training sequences, then from `split` on the validation ones; none is empty."""

    ENCODER_SHARE = 0.6  # of the budget; the rest finishes the decoder

    def __init__(
        self, model: SequenceModel, data: Ragged, split: int, learn_from: int,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.model, self.data, self.split, self.learn_from = model, data, split, learn_from
        self.rng, self.shape, self.solved = rng, model.shape, torch.empty(0)
        stride = model.bank.stride if model.bank else 1
        self.longest = PLAIN_STEPS if self.shape.cell else ENCODED_STEPS * stride
        # Trained with the encoder, and then replaced by the bottleneck and the bridge.
        self.to_code = nn.Linear(model.encoder.width, model.decoder.context)
        self.to_length = nn.Linear(model.decoder.context, 1)

    def run(self, plan: Plan, device: torch.device, observer: Observer) -> None:
        model, own = self.model, self.data.take(slice(self.learn_from))
        if model.bank:
            model.bank.fit(own, self.rng)
        model.decoder.heads.prepare(model.decoder.whole(own).events)
        model.place(device)
        self.to_code.to(device)
        self.to_length.to(device)
        first, second = plan.split(self.ENCODER_SHARE, self.split)
        try:
            networks = [model.encoder, model.decoder, self.to_code, self.to_length]
            self._train("autoencoder", networks, self._denoising_loss, first, observer)
            self._solve(own)
            self._train(
                "decoder", [model.decoder, model.bridge], self._decoding(), second, observer
            )
        finally:
            tapes.clear()

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.data.codes, self.data.numbers, self.data.offsets]

    def snapshot(self) -> SequenceModel:
        """A model that is complete as training stands, while training goes on."""
        if len(self.solved):
            return self.model
        twin = copy.copy(self)
        twin.model, twin.rng = copy.deepcopy(self.model), np.random.default_rng(0)
        twin._solve(self.data.take(slice(self.learn_from)))
        return twin.model

    def _train(
        self, stage: str, networks: list[nn.Module], loss: Loss, plan: Plan, observer: Observer
    ) -> None:
        module, examples = nn.ModuleList(networks), len(self.data)
        train_on_split(stage, module, loss, self.split, examples, plan, self.rng, observer)

    def _context(self, output: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        encoder = self.model.encoder
        if self.shape.cell:
            return encoder.final(output).flatten(1)
        return self.to_code(dropout(encoder.pooled(output), self.shape.dropout, rng))

    def _target(self, data: Ragged, rows: np.ndarray, rng: np.random.Generator) -> Target:
        lengths = data.lengths[rows]
        if self.model.decoder.knows_length:
            starts, kept = noise.stretches(lengths, DECODED_STEPS, rng)
        else:  # it is told no position, so it must start at the start
            starts, kept = np.zeros_like(lengths), np.minimum(lengths, self.longest)
        return self.model.decoder.target(data, rows, starts, kept)

    def _clean(self, rows: np.ndarray, rng: np.random.Generator) -> Ragged:
        """What the autoencoder is to give back: a crop of each sequence."""
        least = max(1 - 3 * self.shape.noise, 0.1)
        return self.data.crop(
            rows, *noise.stretches(self.data.lengths[rows], self.longest, rng, least)
        )

    def _denoising_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        model, shape, drop = self.model, self.shape, rng if training else None
        clean = self._clean(rows, rng)
        noisy = noise.corrupt(clean, model.layout, shape.noise, rng)
        output = model.encoder(noisy, model.bank(noisy) if model.bank else None, drop)
        context = self._context(output, drop)
        target = self._target(clean, np.arange(len(rows)), rng)
        hidden = noise.hide(target.events, shape.decoder_dropout, rng)
        loss = model.decoder.loss(context, target, hidden, True, drop).mean()
        if not model.decoder.knows_length:
            return loss
        relative = np.log(clean.lengths / min(model.layout.length, self.longest), dtype=np.float32)
        miss = self.to_length(context)[:, 0] - torch.as_tensor(relative, device=context.device)
        return loss + 0.1 * miss.square().mean()

    @torch.no_grad()
    def _solve(self, own: Ragged) -> None:
        """Solve all that has a closed form."""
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
        self.solved = solved

    def _decoding(self) -> Loss:
        model, rest = self.model, self.data.take(slice(len(self.solved), None))
        later = model.encode_all(map(rest.take, passes(rest.lengths)), len(rest))
        vectors = torch.cat([self.solved, later])
        remainder = model.remainder(self.data, vectors)
        if model.grid:
            model.decoder.heads.silence_values()
        return lambda rows, *rest: self._decoding_loss(remainder, rows, vectors[rows], *rest)

    def _decoding_loss(
        self,
        data: Ragged,
        rows: np.ndarray,
        vectors: Tensor,
        rng: np.random.Generator,
        training: bool,
    ) -> Tensor:
        target, decoder = self._target(data, rows, rng), self.model.decoder
        hidden = noise.hide(target.events, self.shape.decoder_dropout, rng)
        context, drop = self.model.context(vectors), rng if training else None
        return decoder.loss(context, target, hidden, decoder.reads_numbers, drop).mean()
