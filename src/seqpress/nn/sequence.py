"""The whole sequence model: ragged batches to vectors, and back."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.features import Block, Features
from seqpress.embedding.filters import FilterBank, Responses, complete
from seqpress.embedding.profile import Profile
from seqpress.kernels.filters import THRESHOLDS
from seqpress.kernels.interpolation import resample
from seqpress.kernels.runtime import aligned
from seqpress.nn.architecture import Architecture
from seqpress.nn.decoder import Decoder
from seqpress.nn.encoder import Encoder
from seqpress.nn.layers import Affine, device_of, to_device
from seqpress.ragged import Layout, Ragged, chunks, offsets_of
from seqpress.training.pca import Bottleneck

# the pooled states' weight among the blocks
EVENT_STATES = 1.3
SERIES_STATES = 0.3
SHAPE_VALUES = 2048  # the most numbers in a series' shape
CHUNK_EVENTS = 2**18
CHUNK_SEQUENCES = 2048
CHUNK_SERIES = 384


def batch_slices(lengths: np.ndarray, series: bool = False) -> list[slice]:
    """Runs of sequences that are worth one call each, and bound its memory.

    A series has many features, and a large array of them would be fresh memory for every call.
    """
    return chunks(lengths, CHUNK_EVENTS, CHUNK_SERIES if series else CHUNK_SEQUENCES)


class SequenceModel(nn.Module):
    """The encoder and decoder may sit on a GPU; the rest stays on the CPU."""

    length_range: Tensor

    def __init__(self, layout: Layout, shape: Architecture) -> None:
        super().__init__()
        self.layout = layout
        self.shape = shape
        self.bank = FilterBank(layout, shape.filters) if layout.series and shape.filters else None
        self.encoder = Encoder(layout, shape, self.bank.count if self.bank else 0)
        self.decoder = Decoder(layout, shape)
        self.whiten = Affine(shape.dim, shape.dim)
        self.bridge = nn.Linear(shape.dim, self.decoder.context)
        self.to_length = Affine(shape.dim, 1)
        self.register_buffer("length_range", torch.ones(2, dtype=torch.int64))
        # A whole vector is wide enough to give most oddities back, and its common part is not.
        self.common = Affine(shape.dim, shape.dim)
        self.common.weight.fill_diagonal_(1.0)
        self._add_profile()
        self.grid = 0
        if layout.series and shape.profile:
            self.grid = min(layout.length, max(SHAPE_VALUES // layout.values, 1))
        self.bottleneck = None
        if not shape.cell:
            nothing = np.zeros((0, len(layout.categories)), np.int32), np.zeros((0, layout.numbers))
            blank = Ragged(nothing[0], nothing[1].astype(np.float32), np.zeros(2, np.int64))
            self.sample = self.features(blank)[0]
            width = sum(self.sample.widths)
            self.bottleneck = Bottleneck(width, shape.dim, self.grid * layout.values)

    def place(self, device: torch.device) -> None:
        for network in (self.encoder, self.decoder, self.bridge):
            network.to(device)

    @property
    def home(self) -> torch.device:
        """Where the vectors are made."""
        return self.whiten.bias.device

    def column_names(self, numbers: list[str]) -> list[str]:
        """Names for the summary columns, given those of the number fields; the rest are counted."""
        chosen = [] if self.bottleneck is None else self.bottleneck.summary.tolist()
        names = [list(self.sample.summary)[i].format(*numbers) for i in chosen if i >= 0]
        return names + [str(i) for i in range(self.shape.dim - len(names))]

    def _add_profile(self) -> None:
        self.profile = None
        if self.shape.profile:
            self.profile = Profile(self.layout, self.shape.grouping_fields)

    def _describe(self, batch: Ragged, pooled: Tensor) -> tuple[list[Block], dict[str, np.ndarray]]:
        """The pooled states and the profile as weighted blocks, and the summary's candidates."""
        blocks, summary = self.profile(batch) if self.profile else ([], {})
        return [
            Block(pooled, SERIES_STATES if self.layout.series else EVENT_STATES),
            *blocks,
        ], summary

    def responses(self, batch: Ragged, pool: bool = False) -> Responses | None:
        mixing = self.encoder.filters
        return self.bank(batch, mixing.weight, pool) if self.bank and mixing else None

    @torch.no_grad()
    def features(self, batch: Ragged) -> tuple[Features, Tensor]:
        """What the bottleneck reads, and the encoder's output."""
        responses = self.responses(batch, pool=self.shape.profile)
        output = self.encoder(batch, responses).pooled
        blocks, summary = self._describe(batch, self.encoder.pooled(output).to(self.home))
        if self.bank and responses and self.shape.profile:
            shares, extremes = responses.pooled.split(2 * THRESHOLDS * self.bank.count, 1)
            blocks += [Block(shares, 1.0), Block(extremes, 0.7)]
        shapes = torch.empty(len(batch), 0).float()
        if self.grid:
            grid = np.arange(len(batch) + 1) * self.grid
            resampled = resample(complete(batch, self.layout.values), batch.offsets, grid)
            shapes = torch.from_numpy(resampled).view(len(batch), self.grid * self.layout.values)
        return Features(blocks, summary, shapes), output

    def encode(self, batch: Ragged) -> Tensor:
        """-> (sequences, dim)"""
        features, output = self.features(batch)
        if self.bottleneck is None:
            return self.final_cell(output)
        return self.bottleneck(features)

    def encode_all(self, batches: Iterable[Ragged], count: int) -> Tensor:
        # One array from the start: small results left between large temporaries fragment the heap.
        vectors = torch.from_numpy(aligned(count, self.shape.dim))
        start = 0
        for batch in batches:
            vectors[start : start + len(batch)] = self.encode(batch)
            start += len(batch)
        return vectors

    def final_cell(self, output: Tensor) -> Tensor:
        return self.encoder.final(output)[:, -1, 1].cpu()

    def readable(self, vectors: Tensor) -> Tensor:
        """Decorrelated, and tamed: gradient descent copes badly with the vector as it is."""
        return (self.whiten(vectors) / 2).asinh()

    def context(self, vectors: Tensor) -> Tensor:
        return self.bridge(to_device(self.readable(vectors), device_of(self.bridge)))

    def lengths(self, vectors: Tensor) -> np.ndarray:
        """The predicted lengths, within the range seen in fitting."""
        lengths = self.to_length(vectors)[:, 0].double().expm1().round().nan_to_num(0.0)
        return lengths.clamp(*self.length_range.tolist()).long().numpy()

    def _outline(self, vectors: Tensor, lengths: np.ndarray) -> np.ndarray | float:
        """The part of a series that is linear in its vector; the decoder adds the rest."""
        if self.bottleneck is None or not self.grid:
            return 0.0
        shapes = self.bottleneck.to_shape(vectors).view(-1, self.layout.values).numpy()
        return resample(shapes, np.arange(len(vectors) + 1) * self.grid, offsets_of(lengths))

    def remainder(self, batch: Ragged, vectors: Tensor) -> Ragged:
        """What is left for the decoder to produce."""
        numbers = batch.numbers[:, : self.layout.decoded].copy()
        numbers[:, : self.layout.values] -= self._outline(vectors, batch.lengths)
        return replace(batch, numbers=numbers)

    @torch.no_grad()
    def decode(self, vectors: Tensor, lengths: np.ndarray) -> Ragged:
        out = self.decoder.generate(self.context(vectors), lengths)
        out.numbers[:, : self.layout.values] += self._outline(vectors, lengths)
        return out

    def _told(self, batch: Ragged, vectors: Tensor) -> tuple[Ragged, Tensor, Tensor]:
        """The events to decode from these vectors, the decoder's states, and each field's loss."""
        decoder = self.decoder
        unread = self.shape.decoder_dropout == 1
        target = decoder.whole(self.remainder(batch, vectors))
        states = decoder.states(self.context(vectors), target, unread, decoder.reads_numbers)
        return target.events, states, decoder.heads.loss(states, target.events, None).cpu()

    @torch.no_grad()
    def mean_loss(self, batch: Ragged, vectors: Tensor) -> float:
        parts = [
            self._told(batch.take(x), vectors[x])[2].sum(1) for x in batch_slices(batch.lengths)
        ]
        return torch.cat(parts).mean().item()

    @torch.no_grad()
    def anomaly_score(self, batch: Ragged) -> np.ndarray:
        """Each sequence's mean loss per event, decoded from the common part of its vector."""
        events, _, losses = self._told(batch, self.common(self.encode(batch)))
        totals = np.bincount(events.owners, losses.sum(1).numpy(), len(batch))
        return (totals / np.maximum(events.lengths, 1)).astype(np.float32)

    @torch.no_grad()
    def surprises(self, batch: Ragged) -> tuple[Ragged, np.ndarray]:
        """What `strangeness` expected, and by how much each loss exceeds its field's usual one."""
        vectors = self.common(self.encode(batch))
        heads = self.decoder.heads
        events, states, losses = self._told(batch, vectors)
        codes, _, numbers = heads.predict(states)
        numbers[:, : self.layout.values] += self._outline(vectors, batch.lengths)
        return Ragged(codes, numbers, events.offsets), (losses - heads.usual_losses()).numpy()
