"""The sequence model as it serves text: one token table, a bag of words, and an end symbol."""

import copy
import sys
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.bag import WIDTH, Bag, weighted_sum
from seqpress.embedding.features import Block
from seqpress.embedding.topics import Topics
from seqpress.nn.architecture import Architecture
from seqpress.nn.layers import device_of, to_device
from seqpress.nn.sequence import SequenceModel
from seqpress.ragged import Layout, Ragged
from seqpress.training import noise
from seqpress.training.fitting import DECODED_STEPS, SOLVED_SEQUENCES, Fitting
from seqpress.training.loop import Loss

TABLE_SCALE = 0.3  # the deviation of a token table's entries at the start
MEAN_WEIGHT = 1.5
TOPIC_WEIGHT = 1.8
REWORDED = 0.15


@dataclass(frozen=True)
class TextArchitecture(Architecture):
    shared: bool = True  # the encoder, the decoder and its softmax use one token table
    pretrained: bool = False
    frozen: bool = False


class TextModel(SequenceModel):
    shape: TextArchitecture

    def __init__(self, layout: Layout, shape: TextArchitecture) -> None:
        super().__init__(layout, shape)
        with torch.no_grad():
            self.table.mul_(TABLE_SCALE).requires_grad_(not shape.frozen)
            self.decoder.events.tables[0].mul_(TABLE_SCALE)
        if shape.shared:
            self.decoder.events.tables[0] = self.decoder.heads.categories[0].weight = self.table

    @property
    def table(self) -> nn.Parameter:
        return self.encoder.events.tables[0]

    @torch.no_grad()
    def start_from(self, vectors: np.ndarray) -> None:
        """Pretrained rows for the first codes; a row of NaN keeps its random start."""
        given = torch.from_numpy(vectors)
        given = given * TABLE_SCALE / given.square().nanmean().sqrt().clamp(min=1e-12)
        self.table[: len(given)] = torch.where(given.isnan(), self.table[: len(given)], given)

    def _add_profile(self) -> None:
        self.bag = Bag(self.layout.categories[0])
        # Without pretrained vectors, topics only blur what the words already tell.
        self.topics = Topics(WIDTH + self.table.shape[1]) if self.shape.pretrained else None

    def content(self, batch: Ragged) -> Tensor:
        """What a text is about: its bag, and the mean of its pretrained vectors."""
        bag = to_device(self.bag(batch), self.home)
        if not self.shape.pretrained:
            return bag
        mean = weighted_sum(self.table, batch.codes[:, 0], batch.offsets, self.bag.rarity.sqrt())
        return torch.cat([bag, mean.to(self.home) * MEAN_WEIGHT], 1)

    def all_on(self, device: torch.device) -> Self:
        """With these same networks, and copies there of what would make a GPU's vectors wait."""
        if device == self.home:
            return self
        shared = self.encoder, self.decoder, self.bridge, self.bag
        twin = copy.deepcopy(self, {id(part): part for part in shared})
        for part in filter(None, (twin.topics, twin.bottleneck, twin.whiten)):
            part.to(device)
        return twin

    def _describe(self, batch: Ragged, pooled: Tensor) -> tuple[list[Block], dict[str, np.ndarray]]:
        content = self.content(batch)
        blocks = [Block(pooled, 1.0), Block(content, 1.0, evenness=0)]
        if self.topics:
            blocks.append(Block(self.topics(content), TOPIC_WEIGHT, evenness=0))
        return blocks, {"count": np.log1p(batch.lengths, dtype=np.float32)}


class TextFitting(Fitting):
    ENCODER_SHARE = 0.35
    CROPPED = 3
    RETOLD_STEPS = DECODED_STEPS
    BREADTH = 0.0
    VALIDATED_CODES = sys.maxsize
    model: TextModel

    @torch.no_grad()
    def _solve(self, own: Ragged) -> None:
        if self.model.topics:
            self.model.topics.fit(self.model.content(own.take(slice(SOLVED_SEQUENCES))), self.rng)
        super()._solve(own)

    def _decoding(self) -> Loss:
        """Texts are cheap to encode, so the decoder practises on ones that it cannot memorise."""
        model = self.model.all_on(device_of(self.model.bridge))

        def loss(rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
            texts = self.data.crop(
                rows, np.zeros_like(rows), self.data.lengths[rows].clip(max=2 * self.longest)
            )
            if training:
                texts = noise.reword(texts, self.data, REWORDED, rng)
            context = model.context(model.encode(texts))
            return self._decoding_loss(texts, np.arange(len(rows)), context, rng, training)

        return loss
