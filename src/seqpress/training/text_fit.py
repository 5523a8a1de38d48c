"""The objective and blocks of texts."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.embedder import Embedder
from seqpress.embedding.statistics import Summary
from seqpress.embedding.text_blocks import TextContent, Topics
from seqpress.nn.config import SequenceConfig
from seqpress.nn.weights import seeded, to_arrays
from seqpress.ragged import ONLY_TABLE, RaggedDict
from seqpress.training import noise
from seqpress.training.default_blocks import COUNT
from seqpress.training.fit import Fitted, TrainingData
from seqpress.training.joint_fit import SOLVED_SEQUENCES, JointFit, Solved
from seqpress.training.loop import Loss
from seqpress.training.pca import Group
from seqpress.training.sequence_fit import SequenceFit
from seqpress.training.table_fit import DECODED_STEPS
from seqpress.training.text_features import fit_topics

TABLE_SCALE = 0.3  # the deviation of a token table's entries at the start
STATE_WEIGHT = 0.5  # unless the LSTM reads pretrained vectors, and so knows more
TOPIC_WEIGHT = 1.8
REWORDED = 0.15


class TextFit(SequenceFit):
    """Call `start` before `run`."""

    ENCODER_SHARE = 0.35
    CROPPED = 3
    BREADTH = 0.0
    VALIDATED_CODES = math.inf

    content: TextContent

    def __init__(
        self,
        data: TrainingData,
        config: SequenceConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
    ) -> None:
        super().__init__(ONLY_TABLE, data, config, rng, earlier)
        self.table = self.encoder.events.tables[0].requires_grad_(not config.frozen_table)
        if not earlier:
            self.table.data.mul_(TABLE_SCALE)
            self.decoder.events.tables[0].data.mul_(TABLE_SCALE)
        if config.shared_table:
            self.decoder.events.tables[0] = self.table
            self.decoder.heads.categories.by_field[0].weight = self.table

    @torch.no_grad()
    def start(self, content: TextContent, pretrained: np.ndarray | None) -> None:
        """`pretrained` holds rows for the first codes; a row of NaN keeps its random start."""
        self.content = content
        if pretrained is not None:
            given = torch.from_numpy(pretrained)
            given = given * TABLE_SCALE / given.square().nanmean().sqrt().clamp(min=1e-12)
            self.table[: len(given)] = torch.where(given.isnan(), self.table[: len(given)], given)
            self.content = content.replaced(word_vectors=to_arrays(self.table))
        with seeded(int(self.rng.integers(2**63))):
            self.add_code_layer()

    def new_blocks(self) -> list[Block]:
        count = Summary(columns=[COUNT | {"meaning": "tokens"}])
        return [self.lstm_block(), self.content, count]

    def with_encoder(self, block: Block, weights: dict[str, Any]) -> Block:
        if isinstance(block, TextContent) and block.parameters["word_vectors"] is not None:
            (table,) = weights["events"]["embeddings"]
            return block.replaced(word_vectors=table)
        return super().with_encoder(block, weights)

    def groups_of(self, block: Block) -> list[Group]:
        if isinstance(block, Summary):
            return []
        if isinstance(block, Topics):
            return [Group(block.width, TOPIC_WEIGHT, evenness=0.0)]
        is_pretrained = self.content.parameters["word_vectors"] is not None
        if isinstance(block, TextContent):
            return [Group(block.width, 1.0, evenness=0.0 if is_pretrained else 0.5)]
        return [Group(block.width, 1.0 if is_pretrained else STATE_WEIGHT)]

    def encoder_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        crops = self.crops(rows, rng)
        dropout_rng = rng if training else None
        context = self.context_of(self.encoder(crops.noisy, None, dropout_rng).pooled, dropout_rng)
        target = self.target(crops.clean, np.arange(len(rows)), DECODED_STEPS, rng)
        return self.reconstruction_loss(context, target, True, rng, training)

    def blocks_to_solve(self, rng: np.random.Generator) -> list[Block]:
        """Without pretrained vectors, topics only blur what the words already tell."""
        lstm, content, *_, count = self.current_blocks(self.blocks)
        if content.parameters["word_vectors"] is None:
            return [lstm, content, count]
        sample = self.data.fitted.take(slice(SOLVED_SEQUENCES))
        return [lstm, content, fit_topics(content.compute(Batch(sample)), rng), count]

    def solve_leading(self, vectors: Tensor, rng: np.random.Generator) -> None:
        """A text is odd where its whole vector cannot spell it, so nothing is left out."""

    def decoder_objective(self, embedder: Embedder, vectors: Tensor) -> Loss:
        """Texts are cheap to embed, so the decoder practises on ones that it cannot memorise."""
        data = self.data.sequences
        table_learns = self.config.shared_table and not self.config.frozen_table

        def loss(rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
            lengths = data.lengths[rows].clip(max=2 * self.longest_crop)
            texts = data.crop(rows, np.zeros_like(rows), lengths)
            if training:
                texts = noise.reword(texts, data, REWORDED, rng)
            current = embedder
            if table_learns:
                current = replace(embedder, blocks=self.current_blocks(embedder.blocks))
            vectors = torch.from_numpy(current.embed(RaggedDict.of(texts)))
            return self.vector_loss(texts, np.arange(len(rows)), vectors, rng, training)

        return loss


class JointTextFit(JointFit):
    def all_vectors(self, solved: Solved) -> Tensor:
        """None is needed, since the decoder embeds its own texts."""
        return torch.zeros(len(self.data.inputs), 0)
