"""The whole sequence model: ragged batches to vectors, and back."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.kernels.filters import THRESHOLDS
from seqpress.kernels.interpolation import resample
from seqpress.model.architecture import Architecture
from seqpress.model.bottleneck import Block, Bottleneck, Features
from seqpress.model.decoder import Decoder
from seqpress.model.encoder import Encoder
from seqpress.model.filters import FilterBank, complete
from seqpress.model.layers import Affine, device_of
from seqpress.model.profile import Profile
from seqpress.ragged import Layout, Ragged, chunks, offsets_of

SHAPE_VALUES = 2048  # the most numbers in a series' shape
CHUNK_EVENTS, CHUNK_SEQUENCES = 2**18, 1024


def passes(lengths: np.ndarray) -> list[slice]:
    """Runs of sequences that are worth one call each, and bound its memory."""
    return chunks(lengths, CHUNK_EVENTS, CHUNK_SEQUENCES)


class SequenceModel(nn.Module):
    """The encoder and decoder may sit on a GPU; the rest stays on the CPU."""

    length_range: Tensor

    def __init__(self, layout: Layout, shape: Architecture) -> None:
        super().__init__()
        self.layout, self.shape = layout, shape
        self.bank = FilterBank(layout, shape.filters) if layout.series and shape.filters else None
        self.encoder = Encoder(layout, shape, self.bank.count if self.bank else 0)
        self.decoder = Decoder(layout, shape)
        self.whiten = Affine(shape.dim, shape.dim)
        self.bridge = nn.Linear(shape.dim, self.decoder.context)
        self.to_length = Affine(shape.dim, 1)
        self.register_buffer("length_range", torch.ones(2, dtype=torch.int64))
        self._add_profile()
        self.grid = 0
        if layout.series and shape.profile:
            self.grid = min(layout.length, max(SHAPE_VALUES // layout.values, 1))
        self.bottleneck = None
        if not shape.cell:
            nothing = np.zeros((0, len(layout.categories)), np.int32), np.zeros((0, layout.numbers))
            empty = Ragged(nothing[0], nothing[1].astype(np.float32), np.zeros(2, np.int64))
            self.sample = self.features(empty)[0]
            width = self.sample.table().shape[1]
            self.bottleneck = Bottleneck(width, shape.dim, self.grid * layout.values)

    def place(self, device: torch.device) -> None:
        for network in (self.encoder, self.decoder, self.bridge):
            network.to(device)

    def column_names(self, numbers: list[str]) -> list[str]:
        """Names for the summary columns, given those of the number fields; the rest are counted."""
        chosen = [] if self.bottleneck is None else self.bottleneck.summary.tolist()
        names = [list(self.sample.summary)[i].format(*numbers) for i in chosen if i >= 0]
        return names + [str(i) for i in range(self.shape.dim - len(names))]

    def _add_profile(self) -> None:
        self.profile = Profile(self.layout) if self.shape.profile else None

    def _describe(self, batch: Ragged, pooled: Tensor) -> tuple[list[Block], dict[str, Tensor]]:
        """The pooled states and the profile as weighted blocks, and the summary's candidates."""
        blocks, summary = self.profile(batch) if self.profile else ([], {})
        return [Block(pooled, 0.3 if self.layout.series else 1.0), *blocks], summary

    @torch.no_grad()
    def features(self, batch: Ragged) -> tuple[Features, Tensor]:
        """What the bottleneck reads, and the encoder's output."""
        responses = self.bank(batch, pool=self.shape.profile) if self.bank else None
        output = self.encoder(batch, responses)
        blocks, summary = self._describe(batch, self.encoder.pooled(output).cpu())
        if self.bank and responses and self.shape.profile:
            shares, extremes = responses.pooled.split(2 * THRESHOLDS * self.bank.count, 1)
            blocks += [Block(shares, 1.0), Block(extremes, 0.7)]
        shapes = torch.empty(len(batch), 0)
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
        return self.bottleneck(features.table())

    def encode_all(self, batches: Iterable[Ragged], count: int) -> Tensor:
        # One array from the start: small results left between large temporaries fragment the heap.
        vectors, start = torch.empty(count, self.shape.dim), 0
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
        return self.bridge(self.readable(vectors).to(device_of(self.bridge)))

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

    @torch.no_grad()
    def strangeness(self, batch: Ragged) -> np.ndarray:
        """Each sequence's mean loss per event, decoded from its own vector."""
        vectors = self.encode(batch)
        target = self.decoder.whole(self.remainder(batch, vectors))
        unread = self.shape.decoder_dropout == 1
        loss = self.decoder.loss(self.context(vectors), target, unread, self.decoder.reads_numbers)
        totals = np.bincount(target.events.owners, loss.cpu().numpy(), len(batch))
        return (totals / np.maximum(target.events.lengths, 1)).astype(np.float32)
