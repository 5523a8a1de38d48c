"""Fit a sequence model: train the autoencoder, solve the bottleneck, then finish the decoder."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.profile import Profile
from seqpress.kernels.runtime import aligned
from seqpress.nn.decoder import Target
from seqpress.nn.layers import dropout, least_squares, principal_axes, to_device, whitening
from seqpress.nn.sequence import SequenceModel, batch_slices
from seqpress.ragged import Ragged, ranges
from seqpress.training import noise
from seqpress.training.contrast import Contrast
from seqpress.training.forecast import Forecaster
from seqpress.training.loop import Callback, Loss, TrainConfig, train_on_split
from seqpress.training.pca import PCAConfig
from seqpress.training.screening import screen

# A step reads no more of a sequence than this, so that its cost is bounded whatever the data.
ENCODED_STEPS = 96
DECODED_STEPS = 48
PLAIN_STEPS = 256
# bounds on the bottleneck's sample
SOLVED_SEQUENCES = 16_384
SOLVED_VALUES = 2**27
COMMON = 32  # the leading directions of the vectors, from which an anomaly score decodes
SCREENED = 2048  # sequences


class Targets(NamedTuple):
    values: np.ndarray  # (sequences, outputs): one-hot classes or one number; NaN where unknown
    weight: float


def _set(layer: nn.Module, weight: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": weight, "bias": bias})


class Fitting:
    """`data` is the training sequences, then from `split` on the validation ones; none is empty.

    A model that is `warm` has been fitted before, and goes on from there.
    """

    ENCODER_SHARE = 0.7  # of the budget; the rest finishes the decoder
    CROPPED = 4  # the most that a crop loses, in multiples of the noise
    RETOLD_STEPS = 24  # that are decoded while the encoder trains
    BREADTH = 0.6
    VALIDATED_CODES = 4096  # the largest vocabulary that validates on the full softmax

    def __init__(
        self,
        model: SequenceModel,
        data: Ragged,
        split: int,
        learn_from: int,
        rng: np.random.Generator,
        labels: Targets | None = None,
        warm: bool = False,
    ) -> None:
        self.model = model
        self.data = data
        self.split = split
        self.learn_from = learn_from
        self.rng = rng
        self.shape = model.shape
        self.solved = torch.empty(0)
        self.labels = labels
        self.earlier = copy.deepcopy(model) if warm else None
        stride = model.bank.stride if model.bank else 1
        self.longest = PLAIN_STEPS if self.shape.cell else ENCODED_STEPS * stride
        # Trained with the encoder, and then replaced by the bottleneck and the bridge.
        self.to_code = nn.Linear(model.encoder.width, model.decoder.context)
        self.to_length = nn.Linear(model.decoder.context, 1)
        self.auxiliary_head: Contrast | Forecaster | None = None
        if not (self.shape.cell or model.layout.text):
            series = model.layout.series
            self.auxiliary_head = Contrast(model.encoder.width) if series else self._forecaster()

    def _forecaster(self) -> Forecaster:
        model = self.model
        own = self.data.take(slice(self.learn_from))
        rows = np.arange(min(len(own), SCREENED))
        sample = own.crop(rows, *noise.stretches(own.lengths[rows], 4 * self.longest, self.rng))
        informative_fields, ordered = screen(sample, Profile(model.layout), self.rng)
        if model.profile:
            model.profile.informative_fields = informative_fields
        if not self.earlier:
            model.encoder.start_for_events(model.layout.length, informative_fields)
        forecaster = Forecaster(self.data, model.layout, self.shape.hidden, informative_fields)
        forecaster.prepare(own, sample, ordered, self.rng)
        return forecaster

    def run(self, plan: TrainConfig, device: torch.device, callback: Callback) -> None:
        model = self.model
        own = self.data.take(slice(self.learn_from))
        if model.bank and not self.earlier:
            model.bank.fit(own, self.rng)
        model.decoder.heads.prepare(model.decoder.whole(own).events)
        model.place(device)
        heads = [x.to(device) for x in (self.to_code, self.to_length, self.auxiliary_head) if x]
        first, second = plan.split(self.ENCODER_SHARE, self.split)
        networks: list[nn.Module] = [model.encoder, model.decoder, *heads]
        self._train("autoencoder", networks, self._encoder_loss, first, callback)
        self._solve(own)
        self._train("decoder", [model.decoder, model.bridge], self._decoding(), second, callback)

    @property
    def arrays(self) -> list[np.ndarray]:
        labels = [self.labels.values] if self.labels else []
        earlier = (
            [x.cpu().numpy() for x in self.earlier.state_dict().values()] if self.earlier else []
        )
        return [self.data.codes, self.data.numbers, self.data.offsets, *labels, *earlier]

    def snapshot(self) -> SequenceModel:
        """A model that is complete as training stands, while training goes on."""
        if len(self.solved):
            return self.model
        twin = copy.copy(self)
        twin.model = copy.deepcopy(self.model)
        twin.rng = np.random.default_rng(0)
        twin._solve(self.data.take(slice(self.learn_from)))
        return twin.model

    def _train(
        self,
        stage: str,
        networks: list[nn.Module],
        loss: Loss,
        plan: TrainConfig,
        callback: Callback,
    ) -> None:
        module = nn.ModuleList(networks)
        examples = len(self.data)
        train_on_split(stage, module, loss, self.split, examples, plan, self.rng, callback)

    def _context(self, output: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        encoder = self.model.encoder
        if self.shape.cell:
            return encoder.final(output).flatten(1)
        return self.to_code(dropout(encoder.pooled(output), self.shape.dropout, rng))

    def _target(
        self, data: Ragged, rows: np.ndarray, most: int, rng: np.random.Generator
    ) -> Target:
        lengths = data.lengths[rows]
        if self.model.decoder.knows_length:
            starts, kept = noise.stretches(lengths, most, rng)
        else:  # it is told no position, so it must start at the start
            starts = np.zeros_like(lengths)
            kept = np.minimum(lengths, self.longest)
        return self.model.decoder.target(data, rows, starts, kept)

    def _mean_loss(
        self, states: Tensor, target: Target, rng: np.random.Generator, training: bool
    ) -> Tensor:
        exact = (
            not training and max(self.model.layout.categories, default=0) <= self.VALIDATED_CODES
        )
        return (
            self.model.decoder.heads.loss(states, target.events, None if exact else rng)
            .sum(1)
            .mean()
        )

    def _encoder_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        """The encoder reads a corrupted crop of each sequence; for a contrast, two."""
        model = self.model
        auxiliary_head = self.auxiliary_head
        drop = rng if training else None
        read = np.tile(rows, 2 if isinstance(auxiliary_head, Contrast) else 1)
        least = max(1 - self.CROPPED * self.shape.noise, 0.1)
        starts, kept = noise.stretches(self.data.lengths[read], self.longest, rng, least)
        clean = self.data.crop(read, starts, kept)
        noisy, left = noise.corrupt(clean, model.layout, self.shape.noise, rng)
        responses = model.responses(noisy)
        states, output = model.encoder(
            noisy, responses, drop, isinstance(auxiliary_head, Forecaster)
        )
        loss = self._denoising_loss(clean, output[: len(rows)], rng, drop)
        if isinstance(auxiliary_head, Forecaster):
            events = ranges(self.data.offsets[rows] + starts, kept)[left]
            return loss + auxiliary_head.loss(states, events, rng, training)
        return loss + auxiliary_head.loss(model.encoder.pooled(output)) if auxiliary_head else loss

    def _denoising_loss(
        self,
        clean: Ragged,
        output: Tensor,
        rng: np.random.Generator,
        drop: np.random.Generator | None,
    ) -> Tensor:
        model = self.model
        context = self._context(output, drop)
        target = self._target(clean, np.arange(len(output)), self.RETOLD_STEPS, rng)
        hidden = noise.hide(target.events, self.shape.decoder_dropout, rng)
        states = model.decoder.states(context, target, hidden, True, drop)
        loss = self._mean_loss(states, target, rng, drop is not None)
        if not model.decoder.knows_length:
            return loss
        relative = np.log(target.lengths / min(model.layout.length, self.longest), dtype=np.float32)
        miss = self.to_length(context)[:, 0] - to_device(relative, context.device)
        return loss + 0.1 * miss.square().mean()

    def _aims(self, sample: Ragged) -> PCAConfig:
        forecasts = torch.zeros(0, 0).float()
        labels = None
        earlier = None
        if isinstance(self.auxiliary_head, Forecaster):
            forecasts = self.auxiliary_head.directions()
        if self.labels:
            labels = torch.from_numpy(self.labels.values[: len(sample)])
        if self.earlier:
            earlier = self.earlier.encode_all(
                map(sample.take, batch_slices(sample.lengths)), len(sample)
            )
        weight = self.labels.weight if self.labels else 0.0
        return PCAConfig(self.BREADTH, forecasts, labels, weight, earlier)

    @torch.no_grad()
    def _solve(self, own: Ragged) -> None:
        """Solve all that has a closed form."""
        model = self.model
        bottleneck = self.model.bottleneck
        width = len(bottleneck.mean) if bottleneck else self.shape.dim
        count = min(len(own), SOLVED_SEQUENCES, SOLVED_VALUES // width)
        solved = torch.from_numpy(aligned(count, width))
        contexts = []
        for part in batch_slices(own.lengths[:count]):
            features, output = model.features(own.take(part))
            if bottleneck:
                features.write_to(solved[part])
            else:
                solved[part] = model.final_cell(output)
            contexts.append(self._context(output).cpu())
        if bottleneck:
            solved = bottleneck.fit(solved, features, self._aims(own.take(slice(count))), self.rng)

        _set(model.whiten, *whitening(solved, 0.1))
        _set(model.bridge, *least_squares(model.readable(solved), torch.cat(contexts), 1e-2))
        lengths = torch.from_numpy(own.lengths)
        _set(model.to_length, *least_squares(solved, lengths[:count, None].float().log1p(), 1e-7))
        model.length_range[:] = torch.stack(lengths.aminmax())
        if not model.layout.text:  # a text is odd where its own vector cannot spell it
            mean = solved.mean(0)
            kept = min(COMMON, self.shape.dim // 2, count // 8)
            axes, _ = principal_axes(solved - mean, max(kept, 1), self.rng)
            _set(model.common, axes @ axes.T, mean - axes @ (axes.T @ mean))
        self.solved = solved

    def _decoding(self) -> Loss:
        model = self.model
        rest = self.data.take(slice(len(self.solved), None))
        later = model.encode_all(map(rest.take, batch_slices(rest.lengths)), len(rest))
        vectors = torch.cat([self.solved, later])
        remainder = model.remainder(self.data, vectors)
        if model.grid:
            model.decoder.heads.silence_values()
        return lambda rows, *rest: self._decoding_loss(
            remainder, rows, model.context(vectors[rows]), *rest
        )

    def _decoding_loss(
        self,
        data: Ragged,
        rows: np.ndarray,
        context: Tensor,
        rng: np.random.Generator,
        training: bool,
    ) -> Tensor:
        target = self._target(data, rows, DECODED_STEPS, rng)
        decoder = self.model.decoder
        hidden = noise.hide(target.events, self.shape.decoder_dropout, rng)
        drop = rng if training else None
        states = decoder.states(context, target, hidden, decoder.reads_numbers, drop)
        return self._mean_loss(states, target, rng, training)
