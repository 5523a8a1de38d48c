"""From vectors back to sequences: a decoder, and the maps that prepare its context."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.latest import LatestEvents
from seqpress.kernels.interpolation import resample
from seqpress.nn.config import SequenceConfig
from seqpress.nn.decoder import DECODERS, Decoder
from seqpress.nn.layers import Affine, device_of, stored_linear, to_device
from seqpress.ragged import Layout, Ragged, batch_slices, concatenate, offsets_of


class SequenceNetwork(nn.Module):
    """The decoder and the bridge may sit on a GPU. The solved maps stay on the CPU."""

    length_range: Tensor
    usual_score: Tensor  # the centre and the unit of its scores, where several tables add up

    def __init__(self, layout: Layout, config: SequenceConfig) -> None:
        super().__init__()
        self.layout = layout
        self.config = config
        self.decoder: Decoder = DECODERS[config.decoder](layout, config)
        self.whitening = Affine(config.dim, config.dim)
        self.bridge = nn.Linear(config.dim, config.context_size)
        self.to_length = Affine(config.dim, 1)
        self.latest = None
        if config.latest_events is not None:
            self.latest = LatestEvents.of(layout, config.latest_events)
        # What is linear in the vector: a series' shape, or an event log's latest events.
        shape = self.latest.width if self.latest else config.grid * layout.values
        self.to_shape = Affine(config.dim, shape)
        self.register_buffer("length_range", torch.ones(2, dtype=torch.int64))
        self.register_buffer("usual_score", torch.arange(2.0))
        # A whole vector is wide enough to give most oddities back, and its leading part is not.
        self.to_leading = Affine(config.dim, config.dim)
        self.to_leading.weight.fill_diagonal_(1.0)

    def stored(self) -> dict[str, Any]:
        return {
            "decoder": self.decoder.stored(),
            "whitening": stored_linear(self.whitening),
            "bridge": stored_linear(self.bridge),
            "to_length": stored_linear(self.to_length),
            "to_shape": stored_linear(self.to_shape),
            "to_leading": stored_linear(self.to_leading),
            "length_range": self.length_range,
            "usual_score": self.usual_score,
        }

    def place(self, device: torch.device) -> None:
        self.decoder.to(device)
        self.bridge.to(device)

    def whiten(self, vectors: Tensor) -> Tensor:
        """Decorrelated and compressed: gradient descent copes badly with the vector as it is."""
        return (self.whitening(vectors) / 2).asinh()

    def context(self, vectors: Tensor) -> Tensor:
        return self.bridge(to_device(self.whiten(vectors), device_of(self.bridge)))

    @property
    def longest(self) -> int:
        """The length of the longest fitted sequence."""
        return int(self.length_range[1])

    def predict_lengths(self, vectors: np.ndarray) -> np.ndarray:
        """Within the range seen in fitting."""
        logarithms = self.to_length(torch.from_numpy(vectors))[:, 0].double()
        lengths = logarithms.expm1().round().nan_to_num(0.0)
        return lengths.clamp(*self.length_range.tolist()).long().numpy()

    def _outline(self, vectors: Tensor, lengths: np.ndarray) -> np.ndarray | float:
        """The part of a series that is linear in its vector; the decoder adds the rest."""
        if not self.config.grid:
            return 0.0
        shapes = self.to_shape(vectors).view(-1, self.layout.values).numpy()
        grid = np.arange(len(vectors) + 1) * self.config.grid
        return resample(shapes, grid, offsets_of(lengths))

    def residuals(self, batch: Ragged, vectors: Tensor) -> Ragged:
        """What is left for the decoder to produce."""
        numbers = batch.numbers[:, : self.layout.decoded].copy()
        numbers[:, : self.layout.values] -= self._outline(vectors, batch.lengths)
        return replace(batch, numbers=numbers)

    def _decode(self, vectors: Tensor, lengths: np.ndarray) -> Ragged:
        context = self.context(vectors)
        if self.latest:
            latest = self.latest.read(self.to_shape(vectors).numpy())
            return latest.written_into(self.decoder.generate(context, lengths, latest.commonest))
        decoded = self.decoder.generate(context, lengths)
        decoded.numbers[:, : self.layout.values] += self._outline(vectors, lengths)
        return decoded

    @torch.no_grad()
    def decode(self, vectors: np.ndarray, lengths: np.ndarray) -> Ragged:
        batches = batch_slices(lengths)
        return concatenate(
            [self._decode(torch.from_numpy(vectors[x]), lengths[x]) for x in batches]
        )

    def reconstruct(self, batch: Ragged, vectors: np.ndarray) -> Ragged:
        return self.decode(vectors, self.decoder.reconstruction_lengths(batch, self.longest))

    def _teacher_forced_loss(self, batch: Ragged, vectors: Tensor) -> tuple[Ragged, Tensor, Tensor]:
        """The events to decode from these vectors, the decoder's states, and each field's loss."""
        decoder = self.decoder
        target = decoder.full_target(self.residuals(batch, vectors))
        hidden = self.config.decoder_dropout == 1
        states = decoder.states(self.context(vectors), target, hidden, decoder.reads_numbers)
        return target.events, states, decoder.heads.loss(states, target.events, None).cpu()

    @torch.no_grad()
    def event_losses(self, batch: Ragged, vectors: np.ndarray) -> np.ndarray:
        """Of decoding each event from the given vectors."""
        return self._teacher_forced_loss(batch, torch.from_numpy(vectors))[2].sum(1).numpy()

    @torch.no_grad()
    def anomaly_score(self, batch: Ragged, vectors: np.ndarray) -> np.ndarray:
        """Each sequence's mean loss per event, decoded from the leading part of its vector."""
        leading = self.to_leading(torch.from_numpy(vectors))
        events, _, losses = self._teacher_forced_loss(batch, leading)
        totals = np.bincount(events.owners, losses.sum(1).numpy(), len(batch))
        centre, unit = self.usual_score.tolist()
        scores = (totals / np.maximum(events.lengths, 1) - centre) / unit
        return np.where(events.lengths > 0, scores, 0).astype(np.float32)

    @torch.no_grad()
    def field_losses(self, batch: Ragged, vectors: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """What `anomaly_score` expected, and by how much each loss exceeds its field's usual."""
        heads = self.decoder.heads
        leading = self.to_leading(torch.from_numpy(vectors))
        events, states, losses = self._teacher_forced_loss(batch, leading)
        codes, _, numbers = heads.predict(states)
        numbers[:, : self.layout.values] += self._outline(leading, batch.lengths)
        excess = (losses - heads.usual_losses()) / self.usual_score[1]
        return Ragged(codes, numbers, events.offsets), excess.numpy()
